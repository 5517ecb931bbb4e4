// Package printable escapes untrusted text, so that it cannot control a terminal.
package printable

import (
	"strconv"
	"strings"
	"unicode"
)

// Line writes each control character, line ends and tabs too, as its Go escape.
func Line(text string) string {
	var shown strings.Builder
	for _, char := range text {
		if unicode.IsGraphic(char) {
			shown.WriteRune(char)
		} else {
			shown.WriteString(strings.Trim(strconv.QuoteRune(char), "'"))
		}
	}
	return shown.String()
}

// Text is Line for a message that may have several lines.
func Text(text string) string {
	lines := strings.Split(text, "\n")
	for i, line := range lines {
		lines[i] = Line(line)
	}
	return strings.Join(lines, "\n")
}

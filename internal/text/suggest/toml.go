package suggest

import (
	"strings"
	"unicode/utf8"
)

// TOMLFix says what to do about a syntax error that a TOML library found on a line of the text.
// It looks at the line first, since the libraries name an unseen character only by its code.
func TOMLFix(cause, text string, line int) string {
	lines := strings.Split(text, "\n")
	written := strings.TrimSuffix(lines[min(max(line, 1), len(lines))-1], "\r")
	statement, _, _ := strings.Cut(written, "#")
	_, value, _ := strings.Cut(statement, "=")
	value = strings.TrimSpace(value)
	switch {
	case strings.Contains(cause, "already"):
		return "write each key and each [table] once"
	case !utf8.ValidString(written) || strings.Contains(written, "\x00"):
		return "save the file as UTF-8"
	case strings.Contains(written, "\r"):
		return "end lines with LF or CRLF"
	case strings.Contains(statement, "\u00a0"):
		return "the line has a no-break space: put a plain one in its place"
	case value != strings.ToLower(value) && (strings.EqualFold(value, "true") || strings.EqualFold(value, "false")):
		return "write true or false, in lower case"
	}
	return `write key = value, with text in "quotes"`
}

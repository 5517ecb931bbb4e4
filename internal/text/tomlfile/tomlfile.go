// Package tomlfile parses TOML that people write, and finds the lines that the TOML library does not report.
package tomlfile

import (
	"errors"
	"fmt"
	"iter"
	"sort"
	"strings"
	"unicode/utf8"

	"github.com/BurntSushi/toml"

	"accelgate/internal/text/printable"
	"accelgate/internal/text/textfile"
)

const maxNesting = 32

// File is the text of a TOML file. Path is for messages only.
type File struct{ Path, Text string }

// Decode is toml.Decode with a limit on nesting. A syntax error is a *textfile.Error that
// names the fix. An error about a value that does not suit its field is returned as it is.
func (f File) Decode(into any) (toml.MetaData, error) {
	if err := f.checkNesting(); err != nil {
		return toml.MetaData{}, err
	}
	meta, err := toml.Decode(f.Text, into)
	if err == nil {
		return meta, nil
	}
	if syntax, ok := errors.AsType[toml.ParseError](checkSyntax(f.Text)); ok {
		// The library's own line number is off by one when the error is at the end of a line.
		line := f.lineAt(syntax.Position.Start)
		cause := printable.Line(fmt.Sprintf("%.160s", strings.TrimSuffix(syntax.Message, ".")))
		err = f.ErrorOn(line, fmt.Errorf("%s; %s", cause, f.syntaxFix(line)))
	}
	return meta, err
}

// ErrorOn puts the file and the line before an error.
func (f File) ErrorOn(line int, cause error) error {
	return &textfile.Error{Path: f.Path, Line: line, Err: cause}
}

// Keys yields each key and table of a valid file, in order, with the line on which its statement starts.
func (f File) Keys() iter.Seq2[toml.Key, int] {
	return func(yield func(toml.Key, int) bool) {
		var table toml.Key
		next := 1
		for _, statement := range f.Statements() {
			line := next
			next += strings.Count(statement, "\n")
			if statement = strings.TrimLeft(statement, " \t\r\n\ufeff"); statement == "" || statement[0] == '#' {
				continue
			}
			if statement[0] == '[' {
				table = nil
			}
			meta, _ := toml.Decode(statement, &struct{}{}) // a statement of a valid file is valid by itself
			for _, key := range meta.Keys() {
				if !yield(append(table[:len(table):len(table)], key...), line) {
					return
				}
				if statement[0] == '[' {
					table = key
				}
			}
		}
	}
}

// FirstLine bisects for the shortest prefix of whole statements that fails, and returns the line of its last statement.
func (f File) FirstLine(fails func(prefix string) bool) int {
	var spans [][2]int
	for start, statement := range f.Statements() {
		spans = append(spans, [2]int{start, start + len(statement)})
	}
	at := sort.Search(len(spans), func(n int) bool { return fails(f.Text[:spans[n][1]]) })
	return f.lineAt(spans[min(at, len(spans)-1)][0])
}

func (f File) lineAt(offset int) int {
	return 1 + strings.Count(f.Text[:min(max(offset, 0), len(f.Text))], "\n")
}

func checkSyntax(text string) error {
	_, err := toml.Decode(text, &struct{}{})
	return err
}

// syntaxFix looks at the line itself, because the library names an invisible character only by its code.
func (f File) syntaxFix(line int) string {
	written := strings.TrimSuffix(strings.Split(f.Text, "\n")[line-1], "\r")
	code, _, _ := strings.Cut(written, "#")
	_, value, _ := strings.Cut(code, "=")
	value = strings.TrimSpace(value)
	switch {
	case !utf8.ValidString(written) || strings.Contains(written, "\x00"):
		return "save the file as UTF-8"
	case strings.Contains(written, "\r"):
		return "end lines with LF or CRLF"
	case strings.Contains(code, "\u00a0"):
		return "the line has a no-break space: put a plain one in its place"
	case value != strings.ToLower(value) && (strings.EqualFold(value, "true") || strings.EqualFold(value, "false")):
		return "write true or false, in lower case"
	}
	next := 1
	for _, statement := range f.Statements() {
		if next > line {
			break
		}
		next += strings.Count(statement, "\n")
		if checkSyntax(statement) != nil {
			return `write key = value, with text in "quotes"`
		}
	}
	return "write each key and each [table] once" // every statement so far is valid by itself, so two of them conflict
}

package tomlfile

import (
	"fmt"
	"iter"
	"strings"
)

// Statements yields the offset and text of each statement. That is a line, or several if a value spans them.
func (f File) Statements() iter.Seq2[int, string] {
	return func(yield func(int, string) bool) {
		start := 0
		for mark := range marks(f.Text) {
			if f.Text[mark.offset] == '\n' && mark.open == 0 {
				if !yield(start, f.Text[start:mark.offset+1]) {
					return
				}
				start = mark.offset + 1
			}
		}
		yield(start, f.Text[start:])
	}
}

// checkNesting runs before the TOML library, whose time and memory grow with the square of a key's depth.
func (f File) checkNesting() error {
	dots := 0
	for mark := range marks(f.Text) {
		switch f.Text[mark.offset] {
		case '.':
			dots++
		case '\n', ',':
			dots = 0
		}
		if mark.open+dots > maxNesting {
			return f.ErrorOn(f.lineAt(mark.offset),
				fmt.Errorf("nested deeper than the limit of %d; no setting needs more than 3 levels", maxNesting))
		}
	}
	return nil
}

// A mark is a byte outside strings and comments, and how many brackets are open after it.
type mark struct{ offset, open int }

func marks(text string) iter.Seq[mark] {
	return func(yield func(mark) bool) {
		for at, open := 0, 0; at < len(text); {
			switch text[at] {
			case '#':
				comment, _, _ := strings.Cut(text[at:], "\n")
				at += len(comment)
				continue
			case '"', '\'':
				at += stringLength(text[at:])
				continue
			case '[', '{':
				open++
			case ']', '}':
				open = max(open-1, 0)
			}
			if !yield(mark{at, open}) {
				return
			}
			at++
		}
	}
}

// stringLength measures the TOML string that the text starts with.
func stringLength(text string) int {
	quote := text[:1]
	if triple := strings.Repeat(quote, 3); strings.HasPrefix(text, triple) {
		quote = triple
	}
	for at := len(quote); at < len(text); at++ {
		if text[at] == '\\' && text[0] == '"' {
			at++
		} else if strings.HasPrefix(text[at:], quote) {
			if len(quote) == 1 {
				return at + 1
			}
			return len(text) - len(strings.TrimLeft(text[at:], quote[:1]))
		}
	}
	return len(text)
}

package setup

import (
	"bytes"
	"regexp"
)

// In a file that has no syntax of its own here, accelgate's lines stand between these two.
const (
	blockStart = "# accelgate setup: start"
	blockEnd   = "# accelgate setup: end"
)

func withoutBlock(content []byte) []byte {
	return regexp.MustCompile(`(?s)(\r?\n)?`+blockStart+`.*?`+blockEnd+`(\r?\n)?`).ReplaceAllLiteral(content, nil)
}

// withBlock adds lines at the end, in such a way that withoutBlock gives the content back.
func withBlock(content []byte, lines string) []byte {
	return append(bytes.Clone(content), "\n"+blockStart+"\n"+lines+blockEnd+"\n"...)
}

// replace returns the step that gives a file new content, or removes it for nil. A file that has that content needs none.
func (f *file) replace(content []byte) []Step {
	switch {
	case content == nil && f.info != nil:
		return []Step{{Change: "remove " + f.path, Apply: f.remove}}
	case content == nil || f.info != nil && bytes.Equal(content, f.before):
		return nil
	}
	return []Step{{Change: f.diff(content), Apply: func() error { return f.write(content) }}}
}

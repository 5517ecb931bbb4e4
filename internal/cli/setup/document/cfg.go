package document

import (
	"fmt"
	"regexp"
	"slices"
	"strings"
)

// CFG is the syntax of container-executor.cfg. A key is a name, or a section and a name, in lower case.
// A raw value runs to the end of its line, so it includes any comment.
type CFG struct{}

// Quote implements Syntax. The file has no quoting.
func (CFG) Quote(text string) string { return text }

func (CFG) parse(text []byte) ([]entry, error) {
	entries := []entry{{table: true}}
	section := 0
	for _, at := range regexp.MustCompile(`([^\r\n]*)(?:\r\n|\r|\n|$)`).FindAllSubmatchIndex(text, -1) {
		line := span{at[0], at[1]}
		content, _, _ := strings.Cut(string(text[line.start:line.end]), "#")
		name, value, isPair := strings.Cut(content, "=")
		name = strings.ToLower(strings.TrimSpace(name))
		switch {
		case isPair:
			setting := entry{key: entries[section].key.Join(name), text: strings.TrimSpace(value), whole: line}
			setting.value = span{line.start + strings.Index(content, "=") + 1, at[3]}
			entries[section].tail = line.end
			// The executor takes the first line that gives the key a value.
			if !slices.ContainsFunc(entries, func(e entry) bool { return e.text != "" && slices.Equal(e.key, setting.key) }) {
				entries = append(entries, setting)
			}
		case strings.HasPrefix(name, "[") && strings.HasSuffix(name, "]"):
			section = len(entries)
			head := entry{key: Key{strings.TrimSpace(name[1 : len(name)-1])}, table: true, whole: line, tail: line.end}
			head.whole.start = withBlankLineAbove(text, line.start)
			entries = append(entries, head)
		}
	}
	return entries, nil
}

func (CFG) insert(d *Document, key Key, raw string) (int, string, error) {
	last := len(key) - 1
	line := key[last] + "=" + raw + "\n"
	if section, found := d.find(key[:last]); found && section.table {
		return section.tail, endLine(d.text[:section.tail]) + line, nil
	}
	return len(d.text), fmt.Sprintf("%s[%s]\n%s", gapAfter(d.text), key[0], line), nil
}

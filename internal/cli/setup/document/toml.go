package document

import (
	"bytes"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/pelletier/go-toml/v2"
	"github.com/pelletier/go-toml/v2/unstable"
)

// TOML is the syntax of containerd, CRI-O and podman.
type TOML struct{}

// Quote implements Syntax. Every escape that JSON writes is TOML's too.
func (TOML) Quote(text string) string {
	return strings.ReplaceAll(JSON{}.Quote(text), "\x7f", `\u007f`)
}

// List returns the strings in a list of a TOML document.
func (d *Document) List(key Key) []string {
	raw, _ := d.Raw(key)
	var holder struct{ List []string }
	if toml.Unmarshal([]byte("List = "+raw), &holder) != nil {
		return nil
	}
	return holder.List
}

// RemoveEmptyHeader takes out a TOML table's [header] if no setting follows it.
// The tables below it stay.
func (d *Document) RemoveEmptyHeader(table Key) error {
	if head, found := d.find(table); found && len(table) > 0 && d.syntax == (TOML{}) && head.tail == head.whole.end {
		return d.replace(head.whole, "")
	}
	return nil
}

func (TOML) parse(text []byte) ([]entry, error) {
	entries := []entry{{table: true}}
	section := 0
	var parser unstable.Parser
	parser.Reset(text)
	for parser.NextExpression() {
		node := parser.Expression()
		if node.Kind != unstable.KeyValue {
			key, written := tomlKey(node)
			if len(key) > maxDepth {
				return nil, errTooDeep
			}
			section = len(entries)
			entries = append(entries, tomlHead(text, key, written))
			continue
		}
		settings, err := tomlSettings(text, entries[section].key, node)
		if err != nil {
			return nil, err
		}
		start := int(node.Raw.Offset)
		settings[0].whole = span{lineStart(text, start), lineEnd(text, start+int(node.Raw.Length))}
		entries[section].tail, entries[section].indent = settings[0].whole.end, indentAt(text, start)
		entries = append(entries, settings...)
	}
	// The parser leaves keys that are defined twice to the decoder.
	err := toml.Unmarshal(text, new(struct{}))
	if decodeError, placed := errors.AsType[*toml.DecodeError](err); placed {
		line, _ := decodeError.Position()
		return nil, faultOnLine(text, line, "TOML", err)
	}
	return entries, err
}

func tomlKey(node *unstable.Node) (key Key, written span) {
	for parts := node.Key(); parts.Next(); {
		part := parts.Node()
		if key == nil {
			written.start = int(part.Raw.Offset)
		}
		key, written.end = append(key, string(part.Data)), int(part.Raw.Offset+part.Raw.Length)
	}
	return key, written
}

func tomlHead(text []byte, key Key, written span) entry {
	line := span{lineStart(text, written.start), lineEnd(text, written.end)}
	head := entry{key: key, table: true, whole: line, tail: line.end}
	head.indent = indentAt(text, line.start+bytes.IndexByte(text[line.start:], '['))
	head.whole.start = withBlankLineAbove(text, line.start)
	return head
}

// withBlankLineAbove moves the start of a line up to the line above, if that is blank.
func withBlankLineAbove(text []byte, start int) int {
	if above := lineStart(text, max(start-1, 0)); len(bytes.TrimSpace(text[above:start])) == 0 {
		return above
	}
	return start
}

// tomlSettings returns a setting and, if it is an inline table, all that is in it.
func tomlSettings(text []byte, table Key, node *unstable.Node) ([]entry, error) {
	key, written := tomlKey(node)
	self := entry{key: table.Join(key...), tail: -1}
	if len(self.key) > maxDepth {
		return nil, errTooDeep
	}
	self.value.end = int(node.Raw.Offset + node.Raw.Length)
	self.value.start = self.value.end - len(bytes.TrimLeft(text[written.end:self.value.end], " \t="))
	value := node.Value()
	if value.Kind == unstable.Array && value.Child() != nil {
		self.text = string(value.Child().Data)
	} else {
		self.text = string(value.Data)
	}
	self.table = value.Kind == unstable.InlineTable
	entries := []entry{self}
	for members := value.Children(); self.table && members.Next(); {
		below, err := tomlSettings(text, self.key, members.Node())
		if err != nil {
			return nil, err
		}
		entries = append(entries, below...)
	}
	return entries, nil
}

func (TOML) insert(d *Document, key Key, raw string) (int, string, error) {
	parent := key[:len(key)-1]
	// The setting joins its table, or the one whose dotted keys made its table.
	section := entry{}
	for _, e := range d.entries {
		if e.table && e.tail >= 0 {
			section = e
		}
		if parent.within(section.key) && e.key.within(parent) {
			line := section.indent + dotted(key[len(section.key):]) + " = " + raw + "\n"
			return section.tail, endLine(d.text[:section.tail]) + line, nil
		}
	}
	return len(d.text), fmt.Sprintf("%s[%s]\n%s = %s\n", gapAfter(d.text), dotted(parent), dotted(key[len(parent):]), raw), nil
}

// gapAfter returns what puts a blank line between text and a new table.
func gapAfter(text []byte) string {
	if len(text) == 0 {
		return ""
	}
	return endLine(text) + "\n"
}

func dotted(key Key) string {
	const bare = "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789_-"
	parts := slices.Clone(key)
	for i, part := range parts {
		if part == "" || strings.Trim(part, bare) != "" {
			parts[i] = TOML{}.Quote(part)
		}
	}
	return strings.Join(parts, ".")
}

func lineEnd(text []byte, offset int) int {
	if length := bytes.IndexByte(text[offset:], '\n'); length >= 0 {
		return offset + length + 1
	}
	return len(text)
}

// endLine returns the newline that text's last line lacks, if any.
func endLine(text []byte) string {
	if len(text) == 0 || text[len(text)-1] == '\n' {
		return ""
	}
	return "\n"
}

// Package document changes single settings in another program's JSON, TOML, Hadoop XML
// or container-executor.cfg file, and leaves every other byte as it was.
package document

import (
	"bytes"
	"errors"
	"fmt"
	"slices"
	"strings"
	"unicode/utf8"
)

// maxDepth is four times what containerd's settings need.
const maxDepth = 32

const byteOrderMark = "\ufeff"

var errTooDeep = fmt.Errorf("settings are nested more than %d deep; no engine reads those, so remove them", maxDepth)

// Key is the path to a setting or a table.
type Key []string

// SplitKey splits a dotted key that has no quoted part.
func SplitKey(dotted string) Key { return strings.Split(dotted, ".") }

// Join returns the key below k, in memory of its own.
func (k Key) Join(names ...string) Key { return slices.Concat(k, names) }

func (k Key) String() string { return dotted(k) }

func (k Key) within(table Key) bool {
	return len(k) >= len(table) && slices.Equal(k[:len(table)], table)
}

// Syntax is JSON, TOML, XML or CFG.
type Syntax interface {
	// Quote writes text as a value.
	Quote(text string) string
	parse(text []byte) ([]entry, error)
	// insert says where a setting that is absent goes, and how it is written.
	insert(d *Document, key Key, raw string) (offset int, text string, err error)
}

type span struct{ start, end int }

// entry is a setting or a table, and its place in the file.
type entry struct {
	key    Key
	table  bool
	text   string // the value; of a list, its first item
	value  span   // the value as written
	whole  span   // what to cut to remove it; empty if it cannot go alone
	tail   int    // of a table: where its next member goes
	indent string // of a table: what goes before that member
}

// Document is a parsed file. Its methods keep it valid or fail.
type Document struct {
	syntax  Syntax
	mark    string
	text    []byte
	entries []entry
}

// Parse reads a file's bytes. A blank file has no settings.
func Parse(syntax Syntax, content []byte) (*Document, error) {
	if !utf8.Valid(content) || bytes.IndexByte(content, 0) >= 0 {
		return nil, errors.New("it is not UTF-8 text; save it as UTF-8")
	}
	d := &Document{syntax: syntax}
	text, marked := bytes.CutPrefix(content, []byte(byteOrderMark))
	if marked {
		d.mark = byteOrderMark
	}
	return d, d.load(text)
}

func (d *Document) load(text []byte) error {
	entries, err := d.syntax.parse(text)
	if err != nil {
		return err
	}
	d.text, d.entries = text, entries
	return nil
}

// Bytes returns the file as it now stands.
func (d *Document) Bytes() []byte { return append([]byte(d.mark), d.text...) }

// Content returns the file without its byte order mark.
func (d *Document) Content() string { return string(d.text) }

func (d *Document) find(key Key) (entry, bool) {
	for _, e := range slices.Backward(d.entries) {
		if slices.Equal(e.key, key) {
			return e, true
		}
	}
	return entry{}, false
}

// Has reports whether key is a setting, a table, or the start of one's key.
func (d *Document) Has(key Key) bool {
	return slices.ContainsFunc(d.entries, func(e entry) bool { return e.key.within(key) })
}

// Declares reports whether key is written out itself, not just as the start of a longer one.
func (d *Document) Declares(key Key) bool {
	_, found := d.find(key)
	return found
}

// Raw returns a setting's value as it is written.
func (d *Document) Raw(key Key) (string, bool) {
	e, found := d.find(key)
	if !found || e.table {
		return "", false
	}
	return string(d.text[e.value.start:e.value.end]), true
}

// Text returns a setting's value, or the first item of a list.
func (d *Document) Text(key Key) string {
	e, _ := d.find(key)
	return e.text
}

// Names lists what is directly in a table, in the file's order.
func (d *Document) Names(table Key) []string {
	var names []string
	seen := map[string]bool{}
	for _, e := range d.entries {
		if len(e.key) > len(table) && e.key.within(table) && !seen[e.key[len(table)]] {
			names = append(names, e.key[len(table)])
			seen[e.key[len(table)]] = true
		}
	}
	return names
}

// Settings lists the settings at any depth in a table, relative to it.
func (d *Document) Settings(table Key) []Key {
	var keys []Key
	for _, e := range d.entries {
		if !e.table && e.key.within(table) {
			keys = append(keys, e.key[len(table):])
		}
	}
	return keys
}

// SetText gives key a string, unless it already has that one.
func (d *Document) SetText(key Key, text string) error {
	if d.Has(key) && d.Text(key) == text {
		return nil
	}
	return d.Set(key, d.syntax.Quote(text))
}

// Set gives key a value that is written in the file's syntax.
func (d *Document) Set(key Key, raw string) error {
	if err := d.set(key, raw); err != nil {
		return fmt.Errorf("%s = %s does not fit the way the file is written (%w); set it by hand", key, raw, err)
	}
	return nil
}

func (d *Document) set(key Key, raw string) error {
	if e, found := d.find(key); found && !e.table {
		return d.replace(e.value, raw)
	}
	offset, text, err := d.syntax.insert(d, key, raw)
	if err != nil {
		return err
	}
	if bytes.Contains(d.text, []byte("\r\n")) {
		text = strings.ReplaceAll(strings.ReplaceAll(text, "\r\n", "\n"), "\n", "\r\n")
	}
	return d.replace(span{offset, offset}, text)
}

// Remove takes out a setting, or a table and all that is in it.
func (d *Document) Remove(key Key) error {
	for d.Has(key) {
		last := -1 // from the end, so that no setting outlives its table's header
		for i, e := range d.entries {
			if e.key.within(key) && e.whole.start < e.whole.end {
				last = i
			}
		}
		if last < 0 {
			return fmt.Errorf("%s is in an inline table; remove it by hand", key)
		}
		if err := d.replace(d.entries[last].whole, ""); err != nil {
			return err
		}
	}
	return nil
}

func (d *Document) replace(old span, text string) error {
	return d.load(slices.Concat(d.text[:old.start], []byte(text), d.text[old.end:]))
}

// faultOnLine names a no-break space itself. Text pasted from a web page has them, and the parsers print only their first byte.
func faultOnLine(text []byte, line int, language string, err error) error {
	if lines := bytes.Split(text, []byte("\n")); line <= len(lines) && bytes.ContainsRune(lines[line-1], '\u00a0') {
		return fmt.Errorf("line %d is not %s, and has a no-break space (U+00A0); type a plain one", line, language)
	}
	return fmt.Errorf("line %d: %w; fix the %s", line, err, language)
}

func lineStart(text []byte, offset int) int { return bytes.LastIndexByte(text[:offset], '\n') + 1 }

func lineNumber(text []byte, offset int) int { return bytes.Count(text[:offset], []byte("\n")) + 1 }

// indentAt returns the blanks before offset.
func indentAt(text []byte, offset int) string {
	return string(text[len(bytes.TrimRight(text[:offset], " \t")):offset])
}

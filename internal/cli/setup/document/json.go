package document

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/tailscale/hujson"
)

// JSON is the syntax of Docker's daemon.json.
type JSON struct{}

// Quote implements Syntax.
func (JSON) Quote(text string) string { return string(hujson.String(text)) }

func (JSON) parse(text []byte) ([]entry, error) {
	if len(bytes.TrimSpace(text)) == 0 {
		return nil, nil
	}
	// hujson keeps offsets, but also takes comments, which dockerd does not.
	var syntaxError *json.SyntaxError
	if err := json.Unmarshal(text, new(json.RawMessage)); errors.As(err, &syntaxError) {
		return nil, faultOnLine(text, lineNumber(text, int(syntaxError.Offset)), "JSON", err)
	}
	root, err := hujson.Parse(text)
	if err != nil {
		return nil, err
	}
	if root.Value.Kind() != '{' {
		return nil, errors.New("it holds no JSON object; put the settings between { and }")
	}
	return jsonEntries(text, nil, root, span{})
}

func jsonEntries(text []byte, key Key, value hujson.Value, whole span) ([]entry, error) {
	if len(key) > maxDepth {
		return nil, errTooDeep
	}
	self := entry{key: key, whole: whole, value: span{value.StartOffset, value.EndOffset}}
	object, isObject := value.Value.(*hujson.Object)
	if !isObject {
		if literal, isLiteral := value.Value.(hujson.Literal); isLiteral {
			self.text = literal.String()
		}
		return []entry{self}, nil
	}
	self.table, self.tail = true, value.StartOffset+1
	entries := []entry{self}
	seen := map[string]bool{}
	for i, member := range object.Members {
		literal, _ := member.Name.Value.(hujson.Literal)
		name := literal.String()
		if seen[name] {
			return nil, fmt.Errorf("line %d: %q appears twice; keep one", lineNumber(text, member.Name.StartOffset), name)
		}
		seen[name] = true
		cut := span{entries[0].tail, member.Value.EndOffset}
		if len(object.Members) == 1 {
			cut.end = value.EndOffset - 1
		} else if i == 0 { // takes the comma after it
			cut = span{member.Name.StartOffset, object.Members[1].Name.StartOffset}
		}
		below, err := jsonEntries(text, key.Join(name), member.Value, cut)
		if err != nil {
			return nil, err
		}
		entries = append(entries, below...)
		entries[0].tail = member.Value.EndOffset
		entries[0].indent = strings.ReplaceAll(string(member.Name.BeforeExtra), "\r", "")
	}
	return entries, nil
}

func (j JSON) insert(d *Document, key Key, raw string) (int, string, error) {
	step := "    "
	if root, _ := d.find(nil); strings.Contains(root.indent, "\n") {
		step = strings.TrimLeft(root.indent, "\n")
	}
	for depth := range slices.Backward(key) {
		parent, found := d.find(key[:depth])
		if !found {
			continue
		}
		if !parent.table {
			return 0, "", fmt.Errorf("%s is not an object", parent.key)
		}
		if len(d.Names(parent.key)) > 0 {
			return parent.tail, "," + j.member(key[depth:], raw, parent.indent, step), nil
		}
		closing := "\n" + strings.Repeat(step, depth)
		return parent.tail, j.member(key[depth:], raw, closing+step, step) + closing, nil
	}
	return 0, "{" + j.member(key, raw, "\n"+step, step) + "\n}\n", nil
}

// member writes a setting within its objects; lead stands before its name.
func (j JSON) member(key Key, raw, lead, step string) string {
	if len(key) > 1 {
		inner := lead
		if strings.Contains(lead, "\n") {
			inner += step
		}
		raw = "{" + j.member(key[1:], raw, inner, step) + lead + "}"
	}
	return lead + j.Quote(key[0]) + ": " + raw
}

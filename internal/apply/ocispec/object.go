package ocispec

import (
	"bytes"
	"encoding/json"
	"fmt"
	"maps"
	"slices"
	"strings"
)

// object is a JSON object of which only the members that are edited get decoded.
// The first error sticks to the whole tree, and is returned by encode.
type object struct {
	members  map[string]json.RawMessage
	children map[string]*object
	err      *error
}

func decodeObject(raw json.RawMessage, err *error) *object {
	o := &object{children: map[string]*object{}, err: err}
	if len(raw) > 0 {
		o.note("an object", json.Unmarshal(raw, &o.members))
	}
	if o.members == nil {
		o.members = map[string]json.RawMessage{}
	}
	return o
}

func (o *object) note(where string, err error) {
	if err != nil && *o.err == nil {
		*o.err = fmt.Errorf("not an OCI spec: %s: %w", where, err)
	}
}

// member refuses another spelling of the name, which runc would merge with ours and crun would not.
func (o *object) member(name string) json.RawMessage {
	for other := range o.members {
		if other != name && strings.EqualFold(other, name) {
			o.note(name, fmt.Errorf("it is spelt %q; write it as the OCI standard does", other))
		}
	}
	return o.members[name]
}

// child returns the member as an object, and makes one if there is none.
func (o *object) child(name string) *object {
	if o.children[name] == nil {
		o.children[name] = decodeObject(o.member(name), o.err)
	}
	return o.children[name]
}

func (o *object) list(name string) (items []json.RawMessage) {
	if raw := o.member(name); len(raw) > 0 {
		o.note(name, json.Unmarshal(raw, &items))
	}
	return items
}

func (o *object) setList(name string, items []json.RawMessage) {
	o.members[name] = enclose('[', items, ']')
}

func (o *object) encode() (json.RawMessage, error) {
	for name, child := range o.children {
		o.members[name], _ = child.encode() // the error is shared
	}
	var members []json.RawMessage
	for _, name := range slices.Sorted(maps.Keys(o.members)) {
		members = append(members, slices.Concat(quote(name), []byte(":"), o.members[name]))
	}
	return enclose('{', members, '}'), *o.err
}

// enclose joins values that were checked when they were decoded; json.Marshal would scan each again.
func enclose(opening byte, items []json.RawMessage, closing byte) json.RawMessage {
	text := bytes.NewBuffer([]byte{opening})
	for i, item := range items {
		if i > 0 {
			text.WriteByte(',')
		}
		text.Write(item)
	}
	text.WriteByte(closing)
	return text.Bytes()
}

func quote(text string) json.RawMessage {
	quoted, _ := json.Marshal(text) // a string always encodes
	return quoted
}

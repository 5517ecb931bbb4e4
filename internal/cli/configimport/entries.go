package configimport

import (
	"fmt"
	"strings"

	"accelgate/internal/text/tomlfile"
)

// maxEntries is generous: NVIDIA's file has some thirty keys.
const maxEntries = 1000

// An entry is a key of a TOML file that holds a value, not a table.
type entry struct {
	// key is dotted, with its tables.
	key  string
	line int
	// value is as the TOML library decodes it. It is nil inside an array of tables.
	value any
}

func readEntries(path, text string) ([]entry, error) {
	file := tomlfile.File{Path: path, Text: text}
	var root map[string]any
	meta, err := file.Decode(&root)
	if err != nil {
		return nil, err
	}
	var entries []entry
	seen := 0
	for key, line := range file.Keys() {
		if seen++; seen > maxEntries {
			return nil, file.ErrorOn(line, fmt.Errorf("more than %d keys; check that it is the right file", maxEntries))
		}
		if kind := meta.Type(key...); kind == "Hash" || kind == "ArrayHash" {
			continue
		}
		var value any = root
		for _, name := range key {
			table, _ := value.(map[string]any)
			value = table[name]
		}
		entries = append(entries, entry{strings.Join(key, "."), line, value})
	}
	return entries, nil
}

// texts returns the items of an array that holds only strings.
func (e entry) texts() (list []string, ok bool) {
	items, ok := e.value.([]any)
	for _, item := range items {
		text, isText := item.(string)
		list, ok = append(list, text), ok && isText
	}
	return list, ok
}

package config

import (
	"slices"
	"strconv"
	"strings"

	"github.com/BurntSushi/toml"

	"accelgate/internal/text/tomlfile"
)

// decodePlain is a faster decode for a file whose [[device]] tables are written in the usual way: one
// lower-case key a line, no escapes, no comment after a value. The TOML library needs about 15 µs a table,
// which is a millisecond at every container start on a host with 64 devices. So those tables are read here
// and the library reads the rest. Any other file, and any mistake, gives false and is left to decode.
func decodePlain(file tomlfile.File) (*Config, bool) {
	if !strings.Contains(file.Text, "[[device]]") {
		return nil, false
	}
	var (
		rest    strings.Builder
		tables  []StaticDevice
		keys    []toml.Key // each distinct one, which is all that Defines and Line need
		inTable []string   // the keys of the current [[device]] table, and nil outside one
	)
	for _, statement := range file.Statements() {
		line := strings.Trim(strings.TrimSuffix(strings.TrimSuffix(statement, "\r\n"), "\n"), " \t")
		switch {
		case line == "[[device]]":
			tables, inTable = append(tables, StaticDevice{}), make([]string, 0, 4)
		case strings.HasPrefix(line, "["):
			inTable = nil
			fallthrough
		case inTable == nil, line == "", line[0] == '#':
			rest.WriteString(statement)
		default:
			key, value, _ := strings.Cut(line, "=")
			key = strings.TrimRight(key, " \t")
			if slices.Contains(inTable, key) || !tables[len(tables)-1].setPlain(key, strings.TrimLeft(value, " \t")) {
				return nil, false
			}
			inTable = append(inTable, key)
			if !slices.ContainsFunc(keys, func(k toml.Key) bool { return k[1] == key }) {
				keys = append(keys, toml.Key{"device", key})
			}
		}
	}
	cfg, err := decode(tomlfile.File{Text: rest.String()})
	if err != nil || tables == nil || cfg.Defines("device") {
		return nil, false
	}
	cfg.Devices, cfg.source.File = tables, file
	cfg.source.keys = slices.Concat(cfg.source.keys, []toml.Key{{"device"}}, keys)
	return cfg, true
}

func (d *StaticDevice) setPlain(key, value string) (ok bool) {
	switch key {
	case "index":
		d.Index, ok = plainNumber(value)
	case "numa_node":
		d.NUMANode, ok = plainNumber(value)
	case "nodes":
		if len(value) < 2 || value[0] != '[' || value[len(value)-1] != ']' {
			return false
		}
		for item := range strings.SplitSeq(value[1:len(value)-1], ",") {
			node, ok := plainString(strings.Trim(item, " \t"))
			if !ok {
				return false
			}
			d.Nodes = append(d.Nodes, node)
		}
		return true
	case "kind":
		*(*string)(&d.Kind), ok = plainString(value)
	case "id":
		d.ID, ok = plainString(value)
	case "name":
		d.Name, ok = plainString(value)
	case "vendor":
		d.Vendor, ok = plainString(value)
	case "model":
		d.Model, ok = plainString(value)
	case "pci":
		d.PCI, ok = plainString(value)
	}
	return ok
}

func plainNumber(value string) (*int, bool) {
	n, err := strconv.Atoi(value)
	return &n, err == nil && strconv.Itoa(n) == value
}

// plainString accepts printable ASCII in double quotes, with no quote or backslash inside.
func plainString(value string) (string, bool) {
	if len(value) < 2 || value[0] != '"' || value[len(value)-1] != '"' {
		return "", false
	}
	inner := value[1 : len(value)-1]
	return inner, !strings.ContainsFunc(inner, func(r rune) bool { return r < ' ' || r > '~' || r == '"' || r == '\\' })
}

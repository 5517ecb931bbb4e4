package config

import (
	"errors"
	"fmt"
	"maps"
	"reflect"
	"slices"
	"strings"

	"github.com/BurntSushi/toml"

	"accelgate/internal/text/suggest"
	"accelgate/internal/text/tomlfile"
)

// explainValue places an error of decode at the first value that does not suit its key.
// It looks either at the [[device]] tables or at everything else.
func (s source) explainValue(err error, inDevices bool) error {
	var failing string
	line := s.FirstLine(func(prefix string) bool {
		cfg, prefixErr := decode(tomlfile.File{Text: prefix})
		if prefixErr == nil && inDevices {
			prefixErr = cfg.devicesErr
		}
		if prefixErr != nil {
			failing, err = prefix, prefixErr // the search ends on the shortest prefix that fails
		}
		return prefixErr != nil
	})
	if refused, ok := errors.AsType[toml.ParseError](err); ok {
		return s.ErrorOn(line, fmt.Errorf("%s: %s", refused.LastKey, refused.Message))
	}
	// The library's error for a wrong type has no fields, so find the key by comparing types.
	var values map[string]any
	_, _ = toml.Decode(failing, &values) // FirstLine has parsed it
	maps.DeleteFunc(values, func(key string, _ any) bool { return strings.EqualFold(key, "device") != inDevices })
	known := knownKeys()
	if key := mistypedKey("", reflect.ValueOf(values), reflect.TypeFor[Config](), known); key != "" {
		err = fmt.Errorf("%s has the wrong type; write %s", key, example(key, known[key]))
	}
	return s.ErrorOn(line, err)
}

// mistypedKey returns the key, at or below this one, whose decoded value does not fit its field, or "".
func mistypedKey(key string, value reflect.Value, field reflect.Type, known map[string]reflect.Type) string {
	if value.Kind() == reflect.Interface {
		value = value.Elem()
	}
	if field.Kind() == reflect.Pointer {
		field = field.Elem()
	}
	switch got, want := value.Kind(), field.Kind(); {
	case field == reflect.TypeFor[Duration]():
		if got == reflect.Map || got == reflect.Slice { // UnmarshalText judges any single value
			return key
		}
	case got == reflect.Map && want == reflect.Struct:
		for name, inner := range value.Seq2() {
			if key := strings.TrimPrefix(key+"."+strings.ToLower(name.String()), "."); known[key] != nil {
				if found := mistypedKey(key, inner, known[key], known); found != "" {
					return found
				}
			}
		}
	case got == reflect.Slice && want == reflect.Slice:
		for _, item := range value.Seq2() {
			if found := mistypedKey(key, item, field.Elem(), known); found != "" {
				return found
			}
		}
	case got == reflect.Int64 && want == reflect.Int:
	case got != want || got == reflect.Struct: // a date is a struct too
		return key
	}
	return ""
}

func example(key string, kind reflect.Type) string {
	if kind == reflect.TypeFor[Duration]() {
		return `a duration, such as "10s"`
	}
	switch kind.Kind() {
	case reflect.Bool:
		return "true or false, without quotes"
	case reflect.String:
		return `text in "quotes"`
	case reflect.Struct:
		return "a table: [" + key + "]"
	case reflect.Slice:
		if kind.Elem().Kind() == reflect.Struct {
			return "a table for each: [[" + key + "]]"
		}
		return "a list in [brackets], each item " + example(key, kind.Elem())
	case reflect.Pointer:
		return example(key, kind.Elem())
	default:
		return "a whole number, without quotes"
	}
}

// checkKeys refuses unknown keys, and a key given twice in different letter case.
// Those of [[device]] tables are left to CheckDevices.
func (s source) checkKeys() error {
	for _, key := range s.unknown {
		if !isUnder(key, "device") {
			return s.unknownKey(key)
		}
	}
	spellings := map[string]string{}
	for _, key := range s.keys {
		name := strings.Join(key, ".")
		if len(key) == 1 && isUnder(key, "device") {
			for known := range spellings {
				if strings.HasPrefix(known, "device.") {
					delete(spellings, known) // each [[device]] table may spell its keys differently
				}
			}
		}
		if other, seen := spellings[strings.ToLower(name)]; seen && other != name {
			return s.ErrorOn(s.lineOf(key), fmt.Errorf("%q and %q are the same key; keep one spelling", other, name))
		}
		spellings[strings.ToLower(name)] = name
	}
	return nil
}

func (s source) unknownKey(key toml.Key) error {
	name, leaf := strings.Join(key, "."), key[len(key)-1]
	names := slices.Sorted(maps.Keys(knownKeys()))
	nearest, edits := suggest.Nearest(name, names)
	// Prefer a key of the same name in another table to a distant spelling.
	if at := slices.IndexFunc(names, func(known string) bool {
		return strings.HasSuffix("."+known, "."+strings.ToLower(leaf))
	}); at >= 0 && edits > 2 {
		nearest = names[at]
	}
	return s.ErrorOn(s.lineOf(key), fmt.Errorf("unknown key %.100q; did you mean %q?", name, nearest))
}

func knownKeys() map[string]reflect.Type {
	known := map[string]reflect.Type{}
	var walk func(prefix string, table reflect.Type)
	walk = func(prefix string, table reflect.Type) {
		for field := range table.Fields() {
			name, _, _ := strings.Cut(field.Tag.Get("toml"), ",")
			if name == "" || name == "-" {
				continue
			}
			known[prefix+name] = field.Type
			inner := field.Type
			if inner.Kind() == reflect.Slice || inner.Kind() == reflect.Pointer {
				inner = inner.Elem()
			}
			if inner.Kind() == reflect.Struct {
				walk(prefix+name+".", inner)
			}
		}
	}
	walk("", reflect.TypeFor[Config]())
	return known
}

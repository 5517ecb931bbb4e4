package config

import (
	"errors"
	"fmt"
	"iter"
	"reflect"
	"slices"
	"strings"

	"github.com/BurntSushi/toml"

	"accelgate/internal/text/printable"
	"accelgate/internal/text/suggest"
)

// checkNesting runs before the TOML library, whose time and memory grow with
// the square of a key's depth.
func (s source) checkNesting() error {
	dots := 0
	for mark := range marks(s.text) {
		switch s.text[mark.offset] {
		case '.':
			dots++
		case '\n', ',':
			dots = 0
		}
		if mark.open+dots > maxNesting {
			return s.errorOn(s.lineAt(mark.offset), fmt.Errorf("nested deeper than the limit of %d; no setting needs more than 3 levels", maxNesting))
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

// explain rewrites an error of decode, to name the line and the fix.
func (s source) explain(err error) error {
	var syntax toml.ParseError
	if _, err := toml.Decode(s.text, &struct{}{}); errors.As(err, &syntax) {
		// The library's own line is off by one when the fault is a line's end.
		line := s.lineAt(syntax.Position.Start)
		cause := fmt.Sprintf("%.160s", strings.TrimSuffix(syntax.Message, "."))
		return s.errorOn(line, fmt.Errorf("%s; %s", printable.Line(cause), suggest.TOMLFix(cause, s.text, line)))
	}
	return s.explainValue(err, func(text string) error {
		_, _, err := decode(text)
		return err
	})
}

// explainValue finds the first value that does not suit its key.
func (s source) explainValue(err error, try func(text string) error) error {
	line := s.firstLine(func(beginning string, _ []toml.Key) bool {
		earlier := try(beginning)
		if earlier != nil {
			err = earlier // the search ends on the shortest beginning that fails
		}
		return earlier != nil
	})
	var refused toml.ParseError
	if errors.As(err, &refused) {
		return s.errorOn(line, fmt.Errorf("%s: %s", refused.LastKey, refused.Message))
	}
	// The library has no type for these errors; they hold (last key "a.b").
	_, rest, _ := strings.Cut(err.Error(), `last key "`)
	key, _, _ := strings.Cut(rest, `"`)
	if kind, known := knownKeys()[strings.ToLower(key)]; known {
		err = fmt.Errorf("%s has the wrong type; write %s", key, example(key, kind))
	}
	return s.errorOn(line, err)
}

func example(key string, kind reflect.Type) string {
	if kind == reflect.TypeFor[Duration]() {
		return `a length of time, such as "10s"`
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
	for n, key := range s.keys {
		name := strings.Join(key, ".")
		if len(key) == 1 && isUnder(key, "device") {
			for known := range spellings {
				if strings.HasPrefix(known, "device.") {
					delete(spellings, known) // each table spells its own
				}
			}
		}
		if other, seen := spellings[strings.ToLower(name)]; seen && other != name {
			return s.errorOn(s.lineOfKey(n), fmt.Errorf("%q and %q are the same key; keep one spelling", other, name))
		}
		spellings[strings.ToLower(name)] = name
	}
	return nil
}

func (s source) unknownKey(key toml.Key) error {
	name, leaf := strings.Join(key, "."), key[len(key)-1]
	var names []string
	for known := range knownKeys() {
		names = append(names, known)
	}
	slices.Sort(names)
	nearest, edits := suggest.Nearest(name, names)
	// The right key in the wrong table is nearer than its spelling suggests.
	if at := slices.IndexFunc(names, func(known string) bool {
		return strings.HasSuffix("."+known, "."+strings.ToLower(leaf))
	}); at >= 0 && edits > 2 {
		nearest = names[at]
	}
	line := s.lineOfKey(slices.IndexFunc(s.keys, func(k toml.Key) bool { return slices.Equal(k, key) }))
	return s.errorOn(line, fmt.Errorf("unknown key %.100q; did you mean %q?", name, nearest))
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

package configimport

import (
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/pelletier/go-toml/v2"
	"github.com/pelletier/go-toml/v2/unstable"

	"accelgate/internal/text/suggest"
)

const (
	// NVIDIA's file has some thirty keys, three levels deep.
	maxEntries = 1000
	maxDepth   = 16
)

// An entry is a key of a TOML file that holds a value, not a table.
type entry struct {
	// key is dotted, with its tables.
	key  string
	line int
	kind unstable.Kind
	text string
	// list has an array's items, and is nil unless they are all text.
	list []string
}

// readEntries lists a file's keys with their lines, which the config's own TOML library does not tell.
func readEntries(path, text string) ([]entry, error) {
	var walker entryWalker
	walker.parser.Reset([]byte(text))
	var table []string
	for walker.parser.NextExpression() {
		expression := walker.parser.Expression()
		key, line := walker.keyOf(expression)
		var err error
		if walker.seen++; expression.Kind == unstable.KeyValue {
			err = walker.add(slices.Concat(table, key), line, expression.Value())
		} else {
			table, err = key, walker.checkLimits(key)
		}
		if err != nil {
			return nil, fmt.Errorf("%s:%d: %w", path, line, err)
		}
	}
	// Decoding also finds what parsing lets by, such as a key given twice.
	err := toml.Unmarshal([]byte(text), &struct{}{})
	if syntax, placed := errors.AsType[*toml.DecodeError](err); placed {
		line, _ := syntax.Position()
		cause := strings.TrimPrefix(syntax.Error(), "toml: ")
		return nil, fmt.Errorf("%s:%d: %.200s; %s", path, line, cause, suggest.TOMLFix(cause, text, line))
	} else if err != nil {
		return nil, fmt.Errorf("%s: %w", path, err)
	}
	return walker.entries, nil
}

type entryWalker struct {
	parser  unstable.Parser
	seen    int
	entries []entry
}

func (w *entryWalker) keyOf(node *unstable.Node) (key []string, line int) {
	for parts := node.Key(); parts.Next(); {
		if key = append(key, string(parts.Node().Data)); line == 0 {
			line = w.parser.Shape(parts.Node().Raw).Start.Line
		}
	}
	return key, line
}

func (w *entryWalker) checkLimits(key []string) error {
	if w.seen > maxEntries || len(key) > maxDepth {
		return fmt.Errorf("more than %d keys, or tables nested more than %d deep; check that it is the right file", maxEntries, maxDepth)
	}
	return nil
}

func (w *entryWalker) add(key []string, line int, value *unstable.Node) error {
	if err := w.checkLimits(key); err != nil {
		return err
	}
	if value.Kind != unstable.InlineTable {
		w.entries = append(w.entries, entry{strings.Join(key, "."), line, value.Kind, string(value.Data), texts(value)})
		return nil
	}
	for pairs := value.Children(); pairs.Next(); {
		w.seen++
		inner, line := w.keyOf(pairs.Node())
		if err := w.add(slices.Concat(key, inner), line, pairs.Node().Value()); err != nil {
			return err
		}
	}
	return nil
}

func texts(value *unstable.Node) []string {
	if value.Kind != unstable.Array {
		return nil
	}
	list := []string{}
	for items := value.Children(); items.Next(); {
		if items.Node().Kind != unstable.String {
			return nil
		}
		list = append(list, string(items.Node().Data))
	}
	return list
}

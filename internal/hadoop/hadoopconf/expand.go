package hadoopconf

import (
	"fmt"
	"strings"
)

const (
	// maxSubstitutions is Hadoop's own bound: it gives up on reaching it.
	maxSubstitutions = 20
	maxExpandedBytes = 64 << 10
)

// expand replaces variables from left to right. Like Hadoop, it stops at the
// first that is not set, and leaves a value that refers to itself untouched.
func (c Config) expand(written string) (string, error) {
	text := written
	for range maxSubstitutions {
		start, end, found := firstVariable(text)
		if !found {
			return text, nil
		}
		value, set := c.variable(text[start+len("${") : end-len("}")])
		if !set {
			return text, nil
		}
		if len(text)+len(value) > maxExpandedBytes {
			return "", fmt.Errorf("grows past %d KiB when its ${…} are replaced; shorten it", maxExpandedBytes>>10)
		}
		if strings.Contains(value, text[start:end]) {
			return written, nil
		}
		text = text[:start] + value + text[end:]
	}
	return "", fmt.Errorf("needs %d or more replacements of ${…}, where Hadoop gives up; "+
		"look for properties that refer to each other", maxSubstitutions)
}

// firstVariable finds the innermost, leftmost ${name}. A name holds no space or dollar.
func firstVariable(text string) (start, end int, found bool) {
	for from := 0; ; {
		opening := strings.Index(text[from:], "${")
		if opening < 0 {
			return 0, 0, false
		}
		start = from + opening
		name := start + len("${")
		length := strings.IndexAny(text[name:], "} $")
		if length < 0 {
			return 0, 0, false
		}
		if length > 0 && text[name+length] == '}' {
			return start, name + length + 1, true
		}
		from = name + length
	}
}

func (c Config) variable(name string) (string, bool) {
	if reference, isEnv := strings.CutPrefix(name, "env."); isEnv && reference != "" {
		if value, set := c.environment(reference); set {
			return value, true
		}
	}
	property, set := c.values[name]
	return property.Value, set
}

// environment answers NAME, NAME-default and NAME:-default as a shell does.
func (c Config) environment(reference string) (string, bool) {
	name, fallback, hasFallback := strings.Cut(reference, "-")
	if !hasFallback {
		return c.lookupEnv(name)
	}
	name, emptyIsUnset := strings.CutSuffix(name, ":")
	if value, set := c.lookupEnv(name); set && (value != "" || !emptyIsUnset) {
		return value, true
	}
	return fallback, true
}

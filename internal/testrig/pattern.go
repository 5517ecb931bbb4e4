package testrig

import (
	"regexp"
	"slices"
	"strings"
)

// narrowPattern returns the -run pattern that selects only the named test, and those of its
// subtests that the user's pattern selects. For "TestA/v1" and "TestA/v1/hook|TestB" it is
// "^TestA$/^v1$/hook".
func narrowPattern(asked, test string) string {
	names := strings.Split(test, "/")
	var exact []string
	for _, name := range names {
		exact = append(exact, "^"+regexp.QuoteMeta(name)+"$")
	}
	var narrowed []string
	for _, alternative := range splitPattern(asked, '|') {
		if levels := splitPattern(alternative, '/'); selects(levels, names) {
			below := levels[min(len(names), len(levels)):]
			narrowed = append(narrowed, strings.Join(slices.Concat(exact, below), "/"))
		}
	}
	if len(narrowed) == 0 { // an empty pattern would run every test
		return strings.Join(exact, "/")
	}
	return strings.Join(narrowed, "|")
}

func selects(levels, names []string) bool {
	for i, level := range levels[:min(len(names), len(levels))] {
		// A test's name has an underscore for each space. The testing package has checked the pattern.
		if matched, _ := regexp.MatchString(strings.ReplaceAll(level, " ", "_"), names[i]); !matched {
			return false
		}
	}
	return true
}

// splitPattern splits as `go test` does: not inside brackets or parentheses, nor after a backslash.
func splitPattern(pattern string, separator byte) []string {
	var parts []string
	var start, brackets, parentheses int
	for i := 0; i < len(pattern); i++ {
		switch c := pattern[i]; {
		case c == '\\':
			i++
		case c == '[':
			brackets++
		case c == ']':
			brackets = max(brackets-1, 0)
		case brackets > 0:
		case c == '(':
			parentheses++
		case c == ')':
			parentheses--
		case c == separator && parentheses == 0:
			parts, start = append(parts, pattern[start:i]), i+1
		}
	}
	return append(parts, pattern[start:])
}

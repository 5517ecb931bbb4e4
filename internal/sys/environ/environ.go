// Package environ reads and edits lists of NAME=VALUE environment variables.
// Where a name is repeated the last value counts, as in container runtimes.
package environ

import (
	"slices"
	"strings"
)

// Lookup returns a variable's value, and whether it is set.
func Lookup(env []string, name string) (value string, set bool) {
	for _, variable := range slices.Backward(env) {
		if value, ok := strings.CutPrefix(variable, name+"="); ok {
			return value, true
		}
	}
	return "", false
}

// Get returns a variable's value, or "" if it is not set.
func Get(env []string, name string) string {
	value, _ := Lookup(env, name)
	return value
}

// Set returns a new list with the variables added, in which each name appears once.
func Set(env []string, variables ...string) []string {
	kept := []string{}
	seen := map[string]bool{}
	for _, variable := range slices.Backward(slices.Concat(env, variables)) {
		if name, _, _ := strings.Cut(variable, "="); !seen[name] {
			seen[name] = true
			kept = append(kept, variable)
		}
	}
	slices.Reverse(kept)
	return kept
}

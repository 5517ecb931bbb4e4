// Package suggest finds the known name that is closest to a typo.
package suggest

import (
	"strings"

	"github.com/agnivade/levenshtein"
)

// Beyond this length nothing is a typo, and comparing would be slow.
const longestName = 256

// Nearest returns the known name that is the fewest edits away, ignoring
// letter case, and that number of edits.
func Nearest(name string, known []string) (nearest string, edits int) {
	name = strings.ToLower(name[:min(len(name), longestName)])
	for i, candidate := range known {
		if distance := levenshtein.ComputeDistance(name, strings.ToLower(candidate)); i == 0 || distance < edits {
			nearest, edits = candidate, distance
		}
	}
	return nearest, edits
}

package testrig

import (
	"os"
	"path/filepath"
	"slices"
)

// AnyProcess reports whether a process matches, given its directory in /proc and its program's path.
func AnyProcess(matches func(dir, program string) bool) bool {
	dirs, _ := filepath.Glob("/proc/[0-9]*") // the pattern is well formed
	return slices.ContainsFunc(dirs, func(dir string) bool {
		program, _ := os.Readlink(dir + "/exe") // processes vanish at any time
		return matches(dir, program)
	})
}

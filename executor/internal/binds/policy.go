// Package binds decides which of the host's files a YARN container may mount,
// and keeps a checked source from being swapped before the runtime mounts it.
package binds

import (
	"fmt"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"accelgate/executor/internal/account"
	"accelgate/internal/sys/safefs"
)

// Policy is one section's lists of what may be mounted.
type Policy struct {
	Section  string // "docker" or "runc", to name the key in a refusal
	ReadOnly []string
	Writable []string
	// ConfigFile holds this policy, so no writable mount may contain it.
	ConfigFile string
	// User is the job's. Sources are opened with its rights.
	User account.Identity
	// ManagerUID is the NodeManager's.
	ManagerUID int
}

func (p Policy) checkPath(asked, path string, writable bool) error {
	shown := strconv.Quote(asked)
	if path != asked {
		shown += fmt.Sprintf(" (really %q)", path)
	}
	// Entries often lie in the NodeManager's directories, where a link to / would otherwise allow everything.
	covers := func(entry string) bool { return filepath.IsAbs(entry) && within(path, safefs.Resolve(entry)) }
	if !slices.ContainsFunc(p.entries(writable), covers) {
		return p.refusal(shown, writable)
	}
	if writable && p.ConfigFile != "" && within(safefs.Resolve(p.ConfigFile), path) {
		return fmt.Errorf("mount source %s contains the policy file %s; mount it read-only, and narrow %s.allowed.rw-mounts",
			shown, p.ConfigFile, p.Section)
	}
	return nil
}

// CheckVolume checks a volume of Docker's, which is named rather than found by path.
func (p Policy) CheckVolume(name string, writable bool) error {
	if !Listed(p.entries(writable), name) {
		return p.refusal(strconv.Quote(name), writable)
	}
	return nil
}

// Listed reports whether an entry is the name or, written as regex:PATTERN, matches all of it.
func Listed(entries []string, name string) bool {
	return slices.ContainsFunc(entries, func(entry string) bool {
		pattern, isPattern := strings.CutPrefix(entry, "regex:")
		if !isPattern {
			return entry == name
		}
		matched, err := regexp.MatchString(`^(?:`+pattern+`)$`, name)
		return err == nil && matched
	})
}

func (p Policy) entries(writable bool) []string {
	if writable {
		return p.Writable
	}
	return slices.Concat(p.ReadOnly, p.Writable)
}

func (p Policy) refusal(shown string, writable bool) error {
	return fmt.Errorf("mount source %s is not allowed; add it to %s", shown, p.key(writable))
}

func (p Policy) key(writable bool) string {
	mode := "ro"
	if writable {
		mode = "rw"
	}
	return fmt.Sprintf("%[1]s.allowed.%[2]s-mounts (TOML: executor.%[1]s.allowed_%[2]s_mounts)", p.Section, mode)
}

func within(path, top string) bool {
	return path == top || strings.HasPrefix(path, strings.TrimSuffix(top, "/")+"/")
}

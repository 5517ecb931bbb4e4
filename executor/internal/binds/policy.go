// Package binds decides which of the host's files a YARN container may mount,
// and keeps a checked source from being swapped before the runtime mounts it.
package binds

import (
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"accelgate/internal/sys/safefs"

	"golang.org/x/sys/unix"
)

// Policy is one section's lists of what may be mounted.
type Policy struct {
	Section  string // "docker" or "runc", to name the key in a refusal
	ReadOnly []string
	Writable []string
	// ConfigFile holds this policy, so no writable mount may contain it.
	ConfigFile string
}

// Source is a file or directory that the policy allows, as an open descriptor.
type Source struct {
	*os.File
	Path string // without links
}

// Open resolves a mount's source and then checks what it found.
func (p Policy) Open(unsafePath string, writable bool) (Source, error) {
	if !filepath.IsAbs(unsafePath) {
		return Source{}, fmt.Errorf("mount source %q is relative; give an absolute path", unsafePath)
	}
	file, err := os.OpenFile(unsafePath, unix.O_PATH, 0)
	if err != nil {
		return Source{}, fmt.Errorf("mount source: %w; create it, or leave the mount out", err)
	}
	path, err := os.Readlink(safefs.FDPath(file.Fd()))
	if err == nil {
		err = p.checkPath(unsafePath, path, writable)
	}
	if err != nil {
		_ = file.Close()
		return Source{}, err
	}
	return Source{File: file, Path: path}, nil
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
	mode := "ro"
	if writable {
		mode = "rw"
	}
	return fmt.Errorf("mount source %[1]s is not allowed; add it to %[2]s.allowed.%[3]s-mounts "+
		"(TOML: executor.%[2]s.allowed_%[3]s_mounts)",
		shown, p.Section, mode)
}

func within(path, top string) bool {
	return path == top || strings.HasPrefix(path, strings.TrimSuffix(top, "/")+"/")
}

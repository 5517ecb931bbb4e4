// Package setup configures container engines and YARN to use accelgate, undoes that,
// and reports how they are configured.
package setup

import (
	"os"
	"path/filepath"
	"slices"
	"strings"
	"unicode"

	"accelgate/internal/sys/tool"
)

// Host is the machine whose engines are meant. The zero Host is enough to
// inspect this machine's system-wide engines.
type Host struct {
	// Root stands for /, if set.
	Root string
	// Programs is the directory that holds accelgate-runtime and accelgate-hook.
	Programs string
	// UserSettings is a user's ~/.config, when their rootless engines are meant.
	UserSettings string
}

// ThisHost returns the system's engines for root, and the user's own for others.
func ThisHost() (Host, error) {
	program, err := os.Executable()
	if err != nil {
		return Host{}, err
	}
	host := Host{Programs: filepath.Dir(program)}
	if os.Geteuid() != 0 {
		host.UserSettings, err = os.UserConfigDir()
	}
	return host, err
}

func (h Host) path(absolute string) string { return filepath.Join(h.Root, absolute) }

func (h Host) settingsDir() string {
	if h.UserSettings != "" {
		return h.UserSettings
	}
	return h.path("/etc")
}

// Configurable lists the engines that the caller could configure: only Docker and podman run rootless.
func (h Host) Configurable() []Engine {
	if h.UserSettings != "" {
		return []Engine{Docker, Podman}
	}
	return Engines()
}

// Installed lists those of them that are on the host. YARN counts once its executor is installed too.
func (h Host) Installed() []Engine {
	return slices.DeleteFunc(h.Configurable(), func(engine Engine) bool {
		switch engine {
		case Docker:
			return h.lookPath("dockerd") == ""
		case Slurm: // its files are the whole cluster's, so it is changed only when it is named
			return true
		case YARN:
			return !exists(h.prefix().Executor()) || !exists(h.yarnSite())
		default:
			return h.lookPath(string(engine)) == ""
		}
	})
}

// lookPath searches the PATH that systemd gives a service.
func (h Host) lookPath(name string) string {
	for _, dir := range filepath.SplitList(tool.SystemPath) {
		if path := h.path(filepath.Join(dir, name)); exists(path) {
			return path
		}
	}
	return ""
}

func exists(path string) bool {
	_, err := os.Stat(path)
	return err == nil
}

func sameFile(a, b string) bool {
	first, errA := os.Stat(a)
	second, errB := os.Stat(b)
	return errA == nil && errB == nil && os.SameFile(first, second)
}

// ShellWord quotes text for a shell, if it needs that.
func ShellWord(text string) string {
	special := func(r rune) bool {
		return !unicode.IsLetter(r) && !unicode.IsDigit(r) && !strings.ContainsRune("_-./:=,+@", r)
	}
	if text != "" && !strings.ContainsFunc(text, special) {
		return text
	}
	return "'" + strings.ReplaceAll(text, "'", `'\''`) + "'"
}

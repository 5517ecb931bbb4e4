package wrapper

import (
	"cmp"
	"fmt"
	"hash/fnv"
	"os"
	"path/filepath"
	"strings"

	"accelgate/config"
	"accelgate/internal/apply/shortcut"
	"accelgate/internal/sys/proc"
	"accelgate/internal/sys/safefs"
	"accelgate/internal/text/textfile"
)

const maxConfigBytes = 1 << 20

// lastGoodFile keeps the runtime and state_dir from the last time that a config file loaded. It cannot be
// in state_dir, which only the config tells. The result is "" for a rootless user with no runtime directory.
func lastGoodFile(configPath string) string {
	dir := "/run"
	if !proc.HostRoot() {
		dir = os.Getenv("XDG_RUNTIME_DIR")
	}
	configPath, err := filepath.Abs(cmp.Or(configPath, config.DefaultPath))
	if err != nil || !filepath.IsAbs(dir) {
		return ""
	}
	hash := fnv.New64a()
	hash.Write([]byte(configPath))
	return fmt.Sprintf("%s/accelgate-runtime/%016x", dir, hash.Sum64())
}

// remember saves what fallback will need.
func remember(configPath, runtime, stateDir string) {
	save(lastGoodFile(configPath), runtime+"\x00"+stateDir)
}

// offerShortcut saves the route for later calls, or withdraws the last one if no runtime was found.
func offerShortcut(route shortcut.Route) {
	switch {
	case !proc.HostRoot() || !filepath.IsAbs(route.Config):
	case route.Runtime == "":
		_ = os.Remove(shortcut.File) // there may be none
	default:
		save(shortcut.File, route.Text())
	}
}

// save is best effort: a full /run must not stop a container.
func save(file, content string) {
	if saved, _ := os.ReadFile(file); file == "" || string(saved) == content {
		return
	}
	if safefs.MkdirAll(filepath.Dir(file)) == nil {
		_ = safefs.WriteFile(file, []byte(content), 0o600)
	}
}

// fallback replaces a config that cannot be used, so that a typo does not keep running containers
// from being stopped. It returns nil if the runtime is unknown: the wrapper never guesses one.
func fallback(configPath string) *config.Config {
	cfg := config.Default()
	saved, _ := os.ReadFile(lastGoodFile(configPath))
	if runtime, stateDir, ok := strings.Cut(string(saved), "\x00"); ok {
		cfg.Runtime.Path = runtime
		if checkTrusted(stateDir) == nil {
			cfg.StateDir = stateDir
		}
		return cfg
	}
	// The file has been broken since boot. Its [runtime] table may still be valid by itself.
	configPath, _ = filepath.Abs(cmp.Or(configPath, config.DefaultPath)) // after a failure there is no file to read
	trusted := checkTrusted(configPath) == nil
	text, err := textfile.Read(configPath, maxConfigBytes)
	if err == nil {
		cfg, err = config.Parse(configPath, runtimeLines(text))
	}
	if err != nil || !trusted && cfg.Runtime.Path != "" {
		return nil
	}
	return cfg
}

// checkTrusted refuses, for root, a path that another user could change.
func checkTrusted(path string) error {
	if !proc.HostRoot() {
		return nil
	}
	return safefs.CheckConfigured(path)
}

// runtimeLines returns every line that may belong to the [runtime] table.
func runtimeLines(text string) string {
	var kept strings.Builder
	inside := false
	for line := range strings.Lines(text) {
		name, _, _ := strings.Cut(strings.ToLower(strings.TrimSpace(line)), "#")
		name, _, _ = strings.Cut(name, "=")
		if strings.HasPrefix(name, "[") {
			inside = strings.Contains(name, "runtime")
		}
		if inside || strings.Contains(name, "runtime") {
			kept.WriteString(line)
		}
	}
	return kept.String()
}

package inventory

import (
	"cmp"
	"errors"
	"os"
	"path/filepath"

	"golang.org/x/sys/unix"

	"accelgate/config"
	"accelgate/internal/sys/proc"
)

// forCaller moves the directories that a rootless caller cannot write into that
// user's own, so that one config serves rootful and rootless engines.
func forCaller(cfg *config.Config) *config.Config {
	if proc.HostRoot() {
		return cfg
	}
	own := *cfg
	cache, _ := os.UserCacheDir() // empty with no home
	session := os.Getenv("XDG_RUNTIME_DIR")
	if base := cmp.Or(session, cache); base != "" && !writable(own.StateDir) {
		own.StateDir = filepath.Join(base, "accelgate")
	}
	if base := cmp.Or(cache, session); base != "" && !writable(own.DataDir) {
		own.DataDir = filepath.Join(base, "accelgate")
	}
	return &own
}

// callerEnv is what forCaller reads.
func callerEnv() (env []string) {
	for _, name := range []string{"HOME", "XDG_CACHE_HOME", "XDG_RUNTIME_DIR"} {
		env = append(env, name+"="+os.Getenv(name))
	}
	return env
}

// writable is true too for a directory that could be made.
func writable(dir string) bool {
	err := unix.Access(dir, unix.W_OK)
	return err == nil || errors.Is(err, unix.ENOENT) && writable(filepath.Dir(dir))
}

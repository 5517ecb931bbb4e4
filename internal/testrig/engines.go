package testrig

import (
	"os"
	"path/filepath"
	"testing"
)

// Engines names a set of engines and runtimes that scripts/test-deps.d fetched.
type Engines string

// The sets.
const (
	// Oldest is Debian 12's: Docker 20.10, containerd 1.6, podman 4.3, runc 1.1 and crun 1.8.
	Oldest Engines = "oldest"
	// Docker26 is Oldest, but with the Docker that has CDI as an option.
	Docker26 Engines = "docker26"
	// Current has at least Docker 28, Compose 2, containerd 2, podman 5, runc 1.3 and crun 1.28.
	Current Engines = "current"
)

// Dir is where a set other than Oldest is unpacked.
func (e Engines) Dir() string { return filepath.Join(Cache, "engines", string(e)) }

// enginesEnv holds the directories that Tool searches first, each followed by a colon.
const enginesEnv = "ACCELGATE_TEST_ENGINES"

// UseEngines makes Tool and PATH give that set's programs for the rest of an Isolated test.
func UseEngines(t testing.TB, set Engines) {
	t.Helper()
	needIsolation(t)
	if set == Oldest {
		return
	}
	if _, err := os.Stat(set.Dir() + "/.unpacked"); err != nil {
		t.Fatalf("%v; run sudo make test-deps", err)
	}
	// This process is the test's own.
	Check(t, os.Setenv(enginesEnv, set.Dir()+"/programs:"))
	Check(t, os.Setenv("PATH", os.Getenv(enginesEnv)+os.Getenv("PATH")))
	if set == Current { // podman 5 has no CNI, and looks for netavark even for a container with no network
		WriteFile(t, "/etc/containers/containers.conf.d/00-rig.conf",
			"[engine]\nhelper_binaries_dir = ['"+set.Dir()+"/usr/lib/podman']\n[network]\nnetwork_backend = 'netavark'\n", 0o644)
	}
}

// EachEngines runs body as an Isolated subtest on the oldest engines in each of the modes, and on
// the current ones in the last of them.
func EachEngines(t *testing.T, modes []Mode, body func(t *testing.T, set Engines)) {
	t.Helper()
	run := func(set Engines, mode Mode) {
		t.Run(string(set)+"-"+string(mode), func(t *testing.T) {
			Isolated(t, mode, func(t *testing.T) {
				UseEngines(t, set)
				body(t, set)
			})
		})
	}
	for _, mode := range modes {
		run(Oldest, mode)
	}
	run(Current, modes[len(modes)-1])
}

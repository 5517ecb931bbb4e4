package testrig

import (
	"fmt"
	"os/exec"
	"path/filepath"
	"slices"
	"testing"
)

// Podman is podman with storage of its own.
type Podman struct {
	flags  []string
	cgroup string
}

// NewPodman prepares podman in an Isolated test, with an OCI runtime's path and other global flags.
func NewPodman(t testing.TB, runtime string, flags ...string) Podman {
	t.Helper()
	needIsolation(t)
	WriteFile(t, "/etc/containers/containers.conf", fmt.Sprintf(`[containers]
seccomp_profile = %q
[engine]
conmon_path = [%q]
cgroup_manager = "cgroupfs"
events_logger = "none"
[network]
network_backend = "cni"
`, Cache+"/debian/usr/share/containers/seccomp.json", Tool(t, "conmon")), 0o644)
	// conmon starts podman again after a container ends, and that would make the removed storage anew.
	t.Cleanup(func() { Eventually(t, "podman's own clean-up to end", func() bool { return !podmanRuns() }) })
	return Podman{
		flags:  append([]string{"--root", Dir(t), "--storage-driver", "vfs", "--runtime", runtime}, flags...),
		cgroup: Cgroup(t),
	}
}

// podmanRuns looks only in this Isolated test's network namespace.
func podmanRuns() bool {
	return AnyProcess(func(dir, program string) bool {
		return inOwnNetwork(dir) && slices.Contains([]string{"podman", "conmon"}, filepath.Base(program))
	})
}

// Command prepares one call.
func (p Podman) Command(t testing.TB, args ...string) *exec.Cmd {
	t.Helper()
	return exec.Command(Tool(t, "podman"), slices.Concat(p.flags, args)...)
}

// Run runs a container with no network and with CAP_MKNOD, and removes it. The
// arguments are other flags, a root filesystem and the command.
func (p Podman) Run(t testing.TB, args ...string) Result {
	t.Helper()
	// podman's default limits are above the hard limits of some machines.
	return Finish(t, p.Command(t, append([]string{
		"run", "--rm", "--network", "none", "--cgroup-parent", p.cgroup, "--cap-add", "MKNOD", "--pids-limit", "0",
		"--ulimit", "nofile=1024:1024", "--ulimit", "nproc=1024:1024", "--rootfs",
	}, args...)...))
}

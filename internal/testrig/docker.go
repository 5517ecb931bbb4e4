package testrig

import (
	"fmt"
	"os"
	"strings"
	"testing"
)

// DockerHost is the usual address, but in the Isolated test's own /run.
const DockerHost = "unix:///run/docker.sock"

// Docker is a running dockerd. It has no bridge: give containers the network "none" or "host".
type Docker struct {
	*Daemon
	Containerd Containerd
	Cgroup     string // the parent of its containers' cgroups
}

// StartDocker starts containerd and dockerd in an Isolated test. dockerd reads
// /etc/docker/daemon.json if the test wrote one, and takes the extra flags.
func StartDocker(t testing.TB, flags ...string) Docker {
	t.Helper()
	d := Docker{Cgroup: Cgroup(t), Containerd: StartContainerd(t, "")}
	d.Daemon = StartDaemon(t, append([]string{
		Tool(t, "dockerd"), "--host", DockerHost, "--containerd", ContainerdSocket, "--data-root", Dir(t),
		"--storage-driver", "vfs", "--cgroup-parent", d.Cgroup, "--exec-opt", "native.cgroupdriver=cgroupfs",
		"--bridge", "none", "--iptables=false", "--ip-forward=false", "--ip-masq=false", "--shutdown-timeout", "1",
	}, flags...), []string{Tool(t, "docker"), "--host", DockerHost, "version"})
	t.Cleanup(func() {
		if left := strings.Fields(d.Call(t, "ps", "--all", "--quiet").Stdout); len(left) > 0 {
			d.Call(t, append([]string{"rm", "--force"}, left...)...)
		}
	})
	return d
}

// StartConfiguredDocker is StartDocker with the wrapper as the runtime "accelgate", and the hook serving --gpus.
func StartConfiguredDocker(t *testing.T, flags ...string) Docker {
	t.Helper()
	dir := Dir(t)
	Check(t, os.Symlink(Program(t, "accelgate-hook"), dir+"/nvidia-container-runtime-hook"))
	Check(t, os.Setenv("PATH", dir+":"+os.Getenv("PATH"))) // this process is the test's own
	return StartDocker(t, append(flags, "--add-runtime", "accelgate="+Program(t, "accelgate-runtime"))...)
}

// Call runs the docker command.
func (Docker) Call(t testing.TB, args ...string) Result {
	t.Helper()
	return Run(t, Tool(t, "docker"), append([]string{"--host", DockerHost}, args...)...)
}

// Run runs a container with no network, and removes it.
func (d Docker) Run(t testing.TB, args ...string) Result {
	t.Helper()
	return d.Call(t, append([]string{"run", "--rm", "--network", "none"}, args...)...)
}

// Import makes an image of a root filesystem; changes are Dockerfile lines, such as "ENV A=b".
func (d Docker) Import(t testing.TB, image, rootfs string, changes ...string) {
	t.Helper()
	archive := Dir(t) + "/image.tar"
	Run(t, "tar", "-C", rootfs, "-cf", archive, ".").Must(t)
	args := []string{"import"}
	for _, change := range changes {
		args = append(args, fmt.Sprint("--change=", change))
	}
	d.Call(t, append(args, archive, image)...).Must(t)
}

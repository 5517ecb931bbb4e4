package testrig

import (
	"fmt"
	"strings"
	"testing"
)

// ContainerdSocket is the usual path, but in the Isolated test's own /run.
const ContainerdSocket = "/run/containerd/containerd.sock"

// Containerd is a running containerd.
type Containerd struct{ *Daemon }

// StartContainerd starts one in an Isolated test. criTables configures its CRI plugin; "" turns that off.
func StartContainerd(t testing.TB, criTables string) Containerd {
	t.Helper()
	dir := Dir(t)
	config := fmt.Sprintf("version = 2\nroot = %q\n", dir+"/root")
	if criTables == "" {
		config += `disabled_plugins = ["io.containerd.grpc.v1.cri"]`
	}
	WriteFile(t, dir+"/config.toml", config+criTables, 0o644)
	c := Containerd{StartDaemon(t,
		[]string{Tool(t, "containerd"), "--config", dir + "/config.toml"},
		[]string{Tool(t, "ctr"), "--address", ContainerdSocket, "--connect-timeout", "200ms", "version"})}
	t.Cleanup(func() { c.DeleteTasks(t) })
	return c
}

// Ctr runs ctr.
func (Containerd) Ctr(t testing.TB, args ...string) Result {
	t.Helper()
	return Run(t, Tool(t, "ctr"), append([]string{"--address", ContainerdSocket}, args...)...)
}

// DeleteTasks ends the shims, which would outlive containerd.
func (c Containerd) DeleteTasks(t testing.TB) {
	for namespace := range strings.FieldsSeq(c.Ctr(t, "namespaces", "list", "-q").Stdout) {
		for task := range strings.FieldsSeq(c.Ctr(t, "-n", namespace, "tasks", "list", "-q").Stdout) {
			c.Ctr(t, "-n", namespace, "tasks", "delete", "--force", task)
		}
	}
}

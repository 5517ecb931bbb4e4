package hook

import (
	"fmt"
	"os"
	"slices"

	"github.com/opencontainers/runtime-spec/specs-go"

	"accelgate/config"
	"accelgate/devices"
	"accelgate/hook/internal/inject"
	"accelgate/hook/internal/workload"
	"accelgate/internal/apply/ocispec"
	"accelgate/internal/grant/lease"
)

// liveContainer is a container whose first process waits for the hooks.
type liveContainer struct {
	workload.Container
	pid       int
	namespace *os.File
}

func mountNamespace(pid int) string { return fmt.Sprintf("/proc/%d/ns/mnt", pid) }

func openContainer(container workload.Container, pid int) (liveContainer, error) {
	live := liveContainer{Container: container, pid: pid}
	var err error
	if live.namespace, err = os.Open(mountNamespace(pid)); err != nil {
		return live, fmt.Errorf("pid %d of the container's state: %w; call the hook while the container is being created", pid, err)
	}
	if live.contains(os.Getpid()) {
		live.close()
		return live, fmt.Errorf("pid %d is in the host's mount namespace, where new device nodes would change the host; "+
			"give the container a mount namespace", pid)
	}
	return live, nil
}

func (c liveContainer) close() { _ = c.namespace.Close() } // it was only read

// contains reports whether the process is in the container's mount namespace.
func (c liveContainer) contains(pid int) bool {
	own, err := c.namespace.Stat()
	if err != nil {
		return false
	}
	other, err := os.Stat(mountNamespace(pid))
	return err == nil && os.SameFile(own, other)
}

// admit grants the request. With awaited, it has the end of a lease logged.
func (c liveContainer) admit(cfg *config.Config, wanted ocispec.ContainerRequest, holder lease.Holder, awaited bool) (devices.Plan, error) {
	if awaited && wanted.TakesLease() {
		ready := startAwait(cfg, holder.Key)
		defer ready()
	}
	return c.Admit(cfg, wanted, holder, true)
}

func (c liveContainer) inject(nodes []devices.Node, mounts, procMounts []devices.Mount) error {
	nodes = slices.DeleteFunc(slices.Clone(nodes), func(n devices.Node) bool { return c.Spec.InVolume(n.Path) })
	mounts = slices.DeleteFunc(mounts, func(m devices.Mount) bool {
		_, taken := c.Spec.MountAt(m.Destination)
		return taken
	})
	if len(nodes)+len(mounts)+len(procMounts) == 0 {
		return nil
	}
	dev, _ := c.Spec.MountAt("/dev")
	userNamespace := c.Spec.Has(specs.UserNamespace)
	return inject.Container{
		Namespace: c.namespace, Root: c.Spec.RootIn(c.Bundle),
		MountLabel: c.Spec.Linux.MountLabel, UserNamespace: userNamespace,
		OwnDev: dev.Type == "tmpfs" && !dev.IsBind() && !slices.Contains(dev.Options, "nodev") && !userNamespace,
	}.Apply(nodes, slices.Concat(mounts, procMounts))
}

package doctor

import (
	"errors"
	"fmt"
	"os"

	"github.com/cilium/ebpf"
	"github.com/cilium/ebpf/features"
	"golang.org/x/sys/unix"

	"accelgate/internal/hadoop/nodemanager"
	"accelgate/internal/sys/cgroup"
	"accelgate/internal/sys/proc"
)

const mountCgroupsFix = "boot with systemd.unified_cgroup_hierarchy=1, or mount the v1 controller:\n" +
	"sudo mkdir -p /sys/fs/cgroup/devices\nsudo mount -t cgroup -o devices devices /sys/fs/cgroup/devices"

// checkCgroups says how devices are kept from workloads here, or why they cannot be.
func (h host) checkCgroups() Finding {
	finding := Finding{ID: "host.cgroup", Severity: Error, File: nodemanager.CgroupRoot}
	if len(h.Inventory.Devices) == 0 || !proc.HostRoot() {
		finding.Severity = Warning // there is nothing to isolate, or this is only one user's view of the host
	}
	own, err := cgroup.Of(os.Getpid())
	var mount unix.Statfs_t
	switch {
	case err != nil:
		finding.Message = "no cgroup governs devices here, so a workload that asks for one does not start: " + err.Error()
		finding.Fix = mountCgroupsFix
	case os.Geteuid() == 0 && !proc.HostRoot():
		finding.Message = "this is a user namespace, from which the kernel takes no device rules: " +
			"only file permissions keep devices apart"
		finding.Fix = "run the engine, and doctor, on the host"
	case unix.Statfs(own.Dir, &mount) == nil && mount.Flags&unix.ST_RDONLY != 0:
		finding.Message = fmt.Sprintf("%q is read-only, as inside a container, so no device rule can be set", own.Dir)
		finding.Fix = "run the engine, and doctor, on the host or in a privileged container"
	case own.V2 && proc.HostRoot() && errors.Is(features.HaveProgramType(ebpf.CGroupDevice), ebpf.ErrNotSupported):
		finding.Message = "cgroup v2 keeps devices apart by BPF programs, which this kernel does not load"
		finding.Fix = "use a kernel with CONFIG_CGROUP_BPF, or boot with systemd.unified_cgroup_hierarchy=0"
	default:
		finding.Severity, finding.Message = OK, describeMode(own)
	}
	return finding
}

func describeMode(own cgroup.Group) string {
	if own.V2 {
		return "cgroup v2: BPF programs refuse devices"
	}
	const rules = ": the devices controller refuses devices"
	if cgroup.Version(nodemanager.CgroupRoot+"/unified") == 2 {
		return "hybrid cgroups, with devices on v1" + rules
	}
	return "cgroup v1" + rules
}

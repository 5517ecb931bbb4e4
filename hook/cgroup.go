package hook

import (
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"syscall"

	"accelgate/devices"
	"accelgate/internal/sys/cgroup"
)

// ownCgroup is a cgroup that has been verified to contain only one container.
type ownCgroup struct {
	// top is the cgroup that the spec names. Under systemd, crun puts the
	// process in a leaf below it; otherwise the two are one.
	top, leaf string
	unit      string // empty unless systemd manages it
}

func (c liveContainer) ownCgroup() (ownCgroup, error) {
	const fix = "give the container a cgroup of its own"
	group, err := cgroup.Of(c.pid)
	if err != nil {
		return ownCgroup{}, err
	}
	own, named := matchSpecCgroup(group.Dir, c.Spec.Linux.CgroupsPath, c.ID)
	if !named {
		return own, fmt.Errorf("pid %d is in cgroup %q, which is not the one that the spec of %q names; %s",
			c.pid, group.Dir, c.ID, fix)
	}
	// The rules of top reach every cgroup below it.
	var other int
	found, err := cgroup.FindMember(own.top, func(pid int) bool {
		other = pid
		return pid != c.pid && !c.contains(pid) && !isExiting(pid)
	})
	if found {
		return own, fmt.Errorf("cgroup %q also has pid %d, which would gain the devices; %s", own.top, other, fix)
	}
	return own, err
}

// isExiting is true for a process that has no mount namespace any more, such as a helper of the runtime.
func isExiting(pid int) bool {
	_, err := os.Stat(mountNamespace(pid))
	if errors.Is(err, fs.ErrPermission) { // also the kernel's answer for a process that is reaped during the call
		_, err = os.Stat(mountNamespace(pid))
	}
	return errors.Is(err, fs.ErrNotExist) || errors.Is(err, syscall.ESRCH)
}

func exists(path string) bool {
	_, err := os.Stat(path)
	return err == nil
}

// matchSpecCgroup checks a process's cgroup directory against the spec's cgroupsPath. That is a path,
// systemd's slice:prefix:name, or empty, in which case runtimes use the container's id.
func matchSpecCgroup(dir, cgroupsPath, id string) (own ownCgroup, named bool) {
	var units []string
	if parts := strings.Split(cgroupsPath, ":"); len(parts) == 3 {
		units = []string{parts[1] + "-" + parts[2] + ".scope"}
	} else if cgroupsPath == "" {
		units = []string{"runc-" + id + ".scope", "crun-" + id + ".scope"}
	}
	for _, top := range []string{dir, filepath.Dir(dir)} {
		if unit := filepath.Base(top); slices.Contains(units, unit) {
			return ownCgroup{top: top, leaf: dir, unit: unit}, true
		}
	}
	path := filepath.Join("/", cmp.Or(cgroupsPath, id))
	return ownCgroup{top: dir, leaf: dir}, path != "/" && strings.HasSuffix(dir, path)
}

func (own ownCgroup) allow(nodes []devices.Node) error {
	if len(nodes) == 0 {
		return nil
	}
	if err := allowInSystemd(own.unit, nodes); err != nil {
		return err
	}
	for _, path := range slices.Compact([]string{own.top, own.leaf}) {
		dir, err := os.Open(path)
		if err != nil {
			return err
		}
		defer dir.Close()
		if err := cgroup.Allow(dir, nodes); err != nil {
			return err
		}
		if path != own.top || own.unit == "" {
			continue
		}
		if pinned := pinnedProgram(own.unit); pinned != "" {
			if err := cgroup.Repin(dir, pinned); err != nil {
				return fmt.Errorf("systemd would revoke the devices of %q at its next reload: %w", own.unit, err)
			}
		}
	}
	return nil
}

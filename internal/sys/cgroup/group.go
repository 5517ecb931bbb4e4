// Package cgroup finds the cgroup that governs a process's devices, and changes
// its rules, on cgroup v1 and v2.
package cgroup

import (
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/moby/sys/mountinfo"
	"golang.org/x/sys/unix"
)

const mountPoint = "/sys/fs/cgroup"

// Group is a cgroup of the hierarchy that governs devices.
type Group struct {
	Dir string
	V2  bool
}

// Unified reports whether the host has cgroup v2 alone. It asks as runtimes do.
func Unified() bool {
	var mount unix.Statfs_t
	return unix.Statfs(mountPoint, &mount) == nil && mount.Type == unix.CGROUP2_SUPER_MAGIC
}

// At is where runtimes make the cgroup that a spec names by an absolute path.
// ok is false on a host that mounts its hierarchy in an unusual place.
func At(path string) (group Group, ok bool) {
	if Unified() {
		return Group{Dir: filepath.Join(mountPoint, filepath.Clean(path)), V2: true}, true
	}
	const top = mountPoint + "/devices"
	return Group{Dir: filepath.Join(top, filepath.Clean(path))}, unix.Access(top+"/devices.list", unix.F_OK) == nil
}

// PathOf returns the process's cgroup as the kernel names it, from the top of the hierarchy.
func PathOf(pid int) (string, error) {
	file := fmt.Sprintf("/proc/%d/cgroup", pid)
	text, err := os.ReadFile(file)
	if err != nil {
		return "", err
	}
	controller := "devices"
	if Unified() {
		controller = ""
	}
	for line := range strings.Lines(string(text)) {
		fields := strings.SplitN(strings.TrimSuffix(line, "\n"), ":", 3)
		if len(fields) == 3 && slices.Contains(strings.Split(fields[1], ","), controller) {
			return fields[2], nil
		}
	}
	return "", fmt.Errorf("%s names no cgroup that governs devices; mount the devices controller, or boot with cgroup v2", file)
}

// Of returns the cgroup that the process is in.
func Of(pid int) (Group, error) {
	path, err := PathOf(pid)
	if err != nil {
		return Group{}, err
	}
	group, _ := At(path)
	if group.holds(pid) {
		return group, nil
	}
	// Inside a container, or on an old host, the hierarchy is mounted elsewhere or in part.
	mounts, err := mountinfo.GetMounts(mountinfo.FSTypeFilter("cgroup", "cgroup2"))
	if err != nil {
		return Group{}, err
	}
	for _, mount := range mounts {
		governs := mount.FSType == "cgroup2"
		if !group.V2 {
			governs = slices.Contains(strings.Split(mount.VFSOptions, ","), "devices")
		}
		below, err := filepath.Rel(mount.Root, path)
		if group.Dir = filepath.Join(mount.Mountpoint, below); governs && err == nil && filepath.IsLocal(below) && group.holds(pid) {
			return group, nil
		}
	}
	return Group{}, fmt.Errorf("cgroup %q of pid %d is not in sight; mount its hierarchy under %s", path, pid, mountPoint)
}

func (g Group) holds(pid int) bool {
	pids, _ := Members(g.Dir)
	return slices.Contains(pids, pid)
}

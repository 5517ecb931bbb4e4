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

// Version returns 1 or 2 for a path on a cgroup file system, and 0 for any other path, or a missing one.
func Version(path string) int {
	fd, err := unix.Open(path, unix.O_PATH|unix.O_CLOEXEC, 0)
	if err != nil {
		return 0
	}
	defer unix.Close(fd)
	return VersionOf(fd)
}

// VersionOf is Version for an open file.
func VersionOf(fd int) int {
	var mount unix.Statfs_t
	if unix.Fstatfs(fd, &mount) != nil {
		return 0
	}
	switch mount.Type {
	case unix.CGROUP_SUPER_MAGIC:
		return 1
	case unix.CGROUP2_SUPER_MAGIC:
		return 2
	}
	return 0
}

// Unified reports whether the host has only cgroup v2. Container runtimes use the same test.
func Unified() bool { return Version(mountPoint) == 2 }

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
	return Group{}, fmt.Errorf("cgroup %q of pid %d is not mounted here; mount its hierarchy under %s", path, pid, mountPoint)
}

func (g Group) holds(pid int) bool {
	pids, _ := Members(g.Dir)
	return slices.Contains(pids, pid)
}

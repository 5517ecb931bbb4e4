package testrig

import (
	"crypto/rand"
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"testing"

	"golang.org/x/sys/unix"
)

// Mode is how a host lays out its cgroups.
type Mode string

// The cgroup modes.
const (
	V1     Mode = "v1"
	V2     Mode = "v2"
	Hybrid Mode = "hybrid"
)

const (
	cgroupRoot  = "/sys/fs/cgroup"
	unifiedRoot = cgroupRoot + "/unified"
)

// CurrentMode is the cgroup mode that this process sees.
func CurrentMode() Mode {
	switch {
	case isCgroup2(cgroupRoot):
		return V2
	case isCgroup2(unifiedRoot):
		return Hybrid
	}
	return V1
}

func isCgroup2(path string) bool {
	var info unix.Statfs_t
	return unix.Statfs(path, &info) == nil && info.Type == unix.CGROUP2_SUPER_MAGIC
}

func isCgroup(path string) bool {
	var info unix.Statfs_t
	return unix.Statfs(path, &info) == nil && (info.Type == unix.CGROUP_SUPER_MAGIC || info.Type == unix.CGROUP2_SUPER_MAGIC)
}

// mountCgroups rearranges this mount namespace's /sys/fs/cgroup.
func mountCgroups(t testing.TB, mode Mode) {
	host := CurrentMode()
	if host == mode {
		return
	}
	// The host's own mount is kept where there is one: mounting cgroup2 anew resets its options for everyone.
	unified := Dir(t)
	switch host {
	case V1:
		Check(t, unix.Mount("cgroup2", unified, "cgroup2", 0, ""))
	case Hybrid:
		Check(t, unix.Mount(unifiedRoot, unified, "", unix.MS_MOVE, ""))
	case V2:
		Check(t, unix.Mount(cgroupRoot, unified, "", unix.MS_MOVE, ""))
		mountV1(t)
	}
	switch mode {
	case V1:
		Check(t, unix.Unmount(unified, unix.MNT_DETACH))
		if host == Hybrid { // crun makes plain files in the bare mount point, which is the host's
			Check(t, unix.Mount("tmpfs", unifiedRoot, "tmpfs", 0, "mode=755"))
		}
	case Hybrid:
		Check(t, os.MkdirAll(unifiedRoot, 0o755))
		Check(t, unix.Mount(unified, unifiedRoot, "", unix.MS_MOVE, ""))
	case V2:
		Check(t, unix.Unmount(cgroupRoot, unix.MNT_DETACH))
		Check(t, unix.Mount(unified, cgroupRoot, "", unix.MS_MOVE, ""))
	}
}

// mountV1 mounts the controllers that a v2 host leaves free.
func mountV1(t testing.TB) {
	Check(t, unix.Mount("tmpfs", cgroupRoot, "tmpfs", 0, "mode=755"))
	for _, controller := range []string{"devices", "freezer"} {
		dir := filepath.Join(cgroupRoot, controller)
		Check(t, os.Mkdir(dir, 0o755))
		Check(t, unix.Mount("cgroup", dir, "cgroup", 0, controller))
	}
}

// Cgroup returns a new absolute cgroup path, without making it. When the test ends,
// whatever runs under it is killed and it is removed from every hierarchy.
func Cgroup(t testing.TB) string {
	t.Helper()
	name := strings.ToLower(rand.Text()[:10])
	path := "/accelgate-test-" + name
	if parent := os.Getenv(cgroupEnv); parent != "" {
		path = parent + "/" + name
	}
	t.Cleanup(func() { RemoveCgroup(t, path) })
	return path
}

// MakeCgroup is Cgroup, but it also makes the cgroup in every hierarchy, ready for processes.
func MakeCgroup(t testing.TB) string {
	t.Helper()
	path := Cgroup(t)
	hierarchies := []string{cgroupRoot}
	if CurrentMode() != V2 {
		hierarchies, _ = filepath.Glob(cgroupRoot + "/*") // the pattern is well formed
	}
	for _, dir := range slices.DeleteFunc(hierarchies, func(dir string) bool { return !isCgroup(dir) }) {
		for name := range strings.SplitSeq(path[1:], "/") {
			parent := dir
			dir = filepath.Join(parent, name)
			Check(t, os.MkdirAll(dir, 0o755))
			for _, setting := range []string{"/cpuset.cpus", "/cpuset.mems"} { // on v1, they start empty
				if value, err := os.ReadFile(parent + setting); err == nil && !isCgroup2(dir) {
					Check(t, os.WriteFile(dir+setting, value, 0o644))
				}
			}
		}
	}
	return path
}

// RemoveCgroup does now what the end of the test does to a path from Cgroup.
func RemoveCgroup(t testing.TB, path string) {
	t.Helper()
	Eventually(t, "the cgroup "+path+" to empty", func() bool { return removeCgroup(path) })
}

// CgroupDirs lists the directories of a cgroup and of all below it, in every hierarchy, parents first.
func CgroupDirs(path string) []string {
	tops := []string{cgroupRoot + path}
	if CurrentMode() != V2 {
		tops, _ = filepath.Glob(cgroupRoot + "/*" + path) // the pattern is well formed
	}
	var dirs []string
	// A plain directory's cgroup.procs would name pids that are other processes' by now.
	for _, top := range slices.DeleteFunc(tops, func(top string) bool { return !isCgroup(top) }) {
		_ = filepath.WalkDir(top, func(dir string, entry fs.DirEntry, err error) error { // cgroups vanish at any time
			if err == nil && entry.IsDir() {
				dirs = append(dirs, dir)
			}
			return nil
		})
	}
	return dirs
}

func removeCgroup(path string) bool {
	gone := true
	for _, dir := range slices.Backward(CgroupDirs(path)) {
		if err := unix.Rmdir(dir); err != nil && !errors.Is(err, unix.ENOENT) {
			gone = false
			killMembers(dir)
		}
	}
	return gone
}

// killMembers ignores errors: its caller tries again until the cgroup is empty.
func killMembers(dir string) {
	members, _ := os.ReadFile(filepath.Join(dir, "cgroup.procs"))
	for member := range strings.FieldsSeq(string(members)) {
		if pid, _ := strconv.Atoi(member); pid > 0 && pid != os.Getpid() {
			_ = unix.Kill(pid, unix.SIGKILL)
		}
	}
	if freezer, err := os.OpenFile(filepath.Join(dir, "freezer.state"), os.O_WRONLY, 0); err == nil {
		defer freezer.Close()
		_, _ = freezer.WriteString("THAWED") // a frozen process cannot die on v1
	}
}

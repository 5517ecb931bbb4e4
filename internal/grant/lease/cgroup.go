package lease

import (
	"os"
	"path/filepath"
	"slices"

	"golang.org/x/sys/unix"

	"accelgate/internal/sys/cgroup"
)

// populated reports whether a cgroup, or one below it, may have a process.
func populated(dir string) bool {
	group := cgroup.Group{Dir: dir, V2: unix.Access(dir+"/cgroup.events", unix.F_OK) == nil}
	// On v1 the directories are read one by one, and a process that moves between
	// them can slip past one search.
	for range 2 {
		if found, err := group.Populated(); found || err != nil {
			return true
		}
	}
	return false
}

func hasMember(dir string, pid int) bool {
	found, _ := findMember(dir, func(member int) bool { return member == pid })
	return found
}

// findMember searches a cgroup and all below it. One that is gone has no member.
func findMember(dir string, wanted func(pid int) bool) (bool, error) {
	if pids, err := cgroup.Members(dir); err != nil || slices.ContainsFunc(pids, wanted) {
		return err == nil, err
	}
	entries, err := os.ReadDir(dir)
	for _, entry := range entries {
		if !entry.IsDir() {
			continue
		}
		if found, err := findMember(filepath.Join(dir, entry.Name()), wanted); found || err != nil {
			return found, err
		}
	}
	return false, cgroup.UnlessGone(err)
}

// inodeOf tells a cgroup from an earlier one of the same name; 0 if there is none.
func inodeOf(dir string) uint64 {
	var stat unix.Stat_t
	if unix.Stat(dir, &stat) != nil {
		return 0
	}
	return stat.Ino
}

package lease

import (
	"golang.org/x/sys/unix"

	"accelgate/internal/sys/cgroup"
)

func hasMember(dir string, pid int) bool {
	found, _ := cgroup.FindMember(dir, func(member int) bool { return member == pid })
	return found
}

// inodeOf tells a cgroup from an earlier one of the same name; 0 if there is none.
func inodeOf(dir string) uint64 {
	var stat unix.Stat_t
	if unix.Stat(dir, &stat) != nil {
		return 0
	}
	return stat.Ino
}

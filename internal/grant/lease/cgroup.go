package lease

import (
	"math"

	"golang.org/x/sys/unix"

	"accelgate/internal/sys/cgroup"
)

func hasMember(dir string, pid int) bool {
	found, _ := cgroup.FindMember(dir, func(member int) bool { return member == pid })
	return found
}

// cgroupView identifies the cgroup that this process sees as the top of the hierarchy. Two processes
// with different views do not mean the same cgroup by one path. It is never 0.
func cgroupView() uint64 {
	top, _ := cgroup.At("/")
	if cgroup.Version(top.Dir) == 0 {
		return math.MaxInt64
	}
	return inodeOf(top.Dir)
}

// inodeOf tells a cgroup from an earlier one of the same name; 0 if there is none.
func inodeOf(dir string) uint64 {
	var stat unix.Stat_t
	if unix.Stat(dir, &stat) != nil {
		return 0
	}
	return stat.Ino
}

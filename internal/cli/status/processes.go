package status

import (
	"cmp"
	"fmt"
	"os"
	"os/user"
	"slices"
	"strconv"
	"strings"

	"golang.org/x/sys/unix"

	"accelgate/devices"
	"accelgate/internal/text/printable"
)

// Process is one that has a device open.
type Process struct {
	Pid     int    `json:"pid"`
	User    string `json:"user"`
	Command string `json:"command"`
}

// number is a node's identity, under whatever name a container gave it.
type number struct {
	major, minor uint32
	block        bool
}

// findUsers lists the processes that have each device open, by its position in the list.
func findUsers(list []devices.Device) map[int][]int {
	owners, users := nodeOwners(list), map[int][]int{}
	if len(owners) == 0 {
		return users
	}
	entries, _ := os.ReadDir("/proc")
	for _, entry := range entries {
		pid, err := strconv.Atoi(entry.Name())
		if err != nil {
			continue
		}
		for _, node := range openNodes(pid) {
			if at, ours := owners[node]; ours && !slices.Contains(users[at], pid) {
				users[at] = append(users[at], pid)
			}
		}
	}
	return users
}

// nodeOwners gives a GPU's node to the GPU and not to its MIG instances. It leaves out a node that
// several physical devices list, since having that open does not show which one is in use.
func nodeOwners(list []devices.Device) map[number]int {
	owners := map[number]int{}
	common := []number{{}} // a missing node has no number
	for at, device := range list {
		for _, node := range device.Nodes {
			key := number{node.Major, node.Minor, node.Block}
			if first, seen := owners[key]; !seen {
				owners[key] = at
			} else if list[first].Kind != device.Kind || list[first].Index != device.Index {
				common = append(common, key)
			}
		}
	}
	for _, key := range common {
		delete(owners, key)
	}
	return owners
}

// openNodes is empty for a process that has ended, or that is another user's.
func openNodes(pid int) []number {
	dir, err := os.Open(fmt.Sprintf("/proc/%d/fd", pid))
	if err != nil {
		return nil
	}
	defer dir.Close()
	names, _ := dir.Readdirnames(-1)
	var nodes []number
	for _, name := range names {
		var stat unix.Statx_t
		// DONT_SYNC keeps a file on a dead NFS server from hanging the search.
		if unix.Statx(int(dir.Fd()), name, unix.AT_STATX_DONT_SYNC, unix.STATX_TYPE, &stat) != nil {
			continue
		}
		if format := stat.Mode & unix.S_IFMT; format == unix.S_IFCHR || format == unix.S_IFBLK {
			nodes = append(nodes, number{stat.Rdev_major, stat.Rdev_minor, format == unix.S_IFBLK})
		}
	}
	return nodes
}

func describeProcess(pid int) Process {
	dir := fmt.Sprintf("/proc/%d", pid)
	arguments, _ := os.ReadFile(dir + "/cmdline")
	name, _ := os.ReadFile(dir + "/comm")
	command := cmp.Or(strings.TrimSpace(strings.ReplaceAll(string(arguments), "\x00", " ")), strings.TrimSpace(string(name)))
	process := Process{Pid: pid, Command: printable.Line(fmt.Sprintf("%.256s", command))}
	var stat unix.Stat_t
	if unix.Stat(dir, &stat) == nil {
		process.User = strconv.FormatUint(uint64(stat.Uid), 10)
		if account, err := user.LookupId(process.User); err == nil {
			process.User = account.Username
		}
	}
	return process
}

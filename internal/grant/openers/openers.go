// Package openers finds the processes that have a device open, by reading /proc.
package openers

import (
	"context"
	"os"
	"runtime"
	"slices"
	"strconv"
	"strings"
	"sync"

	"golang.org/x/sys/unix"

	"accelgate/devices"
	"accelgate/internal/sys/proc"
)

// The kernel takes about 60 µs a process, so a few threads share the search.
const maxWorkers = 4

// number is a node's identity, under whatever name a container gave it.
type number struct {
	major, minor uint32
	block        bool
}

// Find lists the processes that have each device open, by its position in the list. The devices' nodes need their
// current numbers. Only root sees other users' processes. When the context ends, Find returns what it has so far.
func Find(ctx context.Context, list []devices.Device, skipped map[int]bool) map[int][]int {
	owners, users := nodeOwners(list), map[int][]int{}
	if len(owners) == 0 {
		return users
	}
	kernel := kernelThreads()
	var pids []int
	for _, name := range namesIn("/proc") {
		if pid, err := strconv.Atoi(name); err == nil && !skipped[pid] && !kernel[name] {
			pids = append(pids, pid)
		}
	}
	opened, workers := make([][]number, len(pids)), min(runtime.GOMAXPROCS(0), maxWorkers)
	var searching sync.WaitGroup
	for first := range workers {
		searching.Go(func() {
			for i := first; i < len(pids); i += workers {
				opened[i] = openNodes(ctx, "/proc/"+strconv.Itoa(pids[i])+"/fd")
			}
		})
	}
	searching.Wait()
	for i, pid := range pids {
		for _, node := range opened[i] {
			if at, ours := owners[node]; ours && !slices.Contains(users[at], pid) {
				users[at] = append(users[at], pid)
			}
		}
	}
	return users
}

// kernelThreads lists the children of kthreadd. On a large server they are most of the processes, and they have no files.
func kernelThreads() map[string]bool {
	const kthreadd = 2
	threads := map[string]bool{}
	if stat, err := proc.ReadStat(kthreadd); err == nil && stat.Parent == 0 && stat.InKernel() {
		children, _ := os.ReadFile("/proc/2/task/2/children")
		for pid := range strings.FieldsSeq(string(children)) {
			threads[pid] = true
		}
	}
	return threads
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

func namesIn(path string) []string {
	dir, err := os.Open(path)
	if err != nil {
		return nil
	}
	defer dir.Close()
	names, _ := dir.Readdirnames(-1)
	return names
}

// openNodes is empty for a process that has ended, or that is another user's. It reads the directory in
// parts, because a tenant decides how many files a process has open.
func openNodes(ctx context.Context, path string) (nodes []number) {
	if ctx.Err() != nil {
		return nil
	}
	fd, err := unix.Open(path, unix.O_RDONLY|unix.O_DIRECTORY|unix.O_CLOEXEC, 0)
	if err != nil {
		return nil
	}
	defer unix.Close(fd)
	var buffer [8 << 10]byte
	for ctx.Err() == nil {
		size, err := unix.ReadDirent(fd, buffer[:])
		if err != nil || size == 0 {
			break
		}
		_, _, names := unix.ParseDirent(buffer[:size], -1, nil)
		for _, name := range names {
			var stat unix.Statx_t
			// DONT_SYNC keeps a file on a dead NFS server from hanging the search.
			if unix.Statx(fd, name, unix.AT_STATX_DONT_SYNC, unix.STATX_TYPE, &stat) != nil {
				continue
			}
			if format := stat.Mode & unix.S_IFMT; format == unix.S_IFCHR || format == unix.S_IFBLK {
				nodes = append(nodes, number{stat.Rdev_major, stat.Rdev_minor, format == unix.S_IFBLK})
			}
		}
	}
	return nodes
}

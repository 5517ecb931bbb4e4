package cgroup

import (
	"fmt"
	"io/fs"
	"os"
	"slices"
	"strings"
	"time"

	"golang.org/x/sys/unix"
)

// Tree lists a cgroup and all those below it, parents first. A cgroup may be removed at any
// time, so one that is gone is not an error.
func Tree(dir string) ([]string, error) {
	entries, err := os.ReadDir(dir)
	if err != nil {
		return nil, unlessGone(err)
	}
	dirs := []string{dir}
	for _, entry := range entries {
		if !entry.IsDir() {
			continue
		}
		below, err := Tree(dir + "/" + entry.Name())
		if dirs = append(dirs, below...); err != nil {
			return dirs, err
		}
	}
	return dirs, nil
}

// FindMember reports whether a wanted process is in the cgroup or below it.
func FindMember(dir string, wanted func(pid int) bool) (bool, error) {
	if pids, err := Members(dir); err != nil || slices.ContainsFunc(pids, wanted) {
		return err == nil, err // the usual case, which needs no listing
	}
	dirs, err := Tree(dir)
	for _, below := range dirs[min(1, len(dirs)):] {
		if pids, err := Members(below); err != nil || slices.ContainsFunc(pids, wanted) {
			return err == nil, err
		}
	}
	return false, err
}

// Populated reports whether a process is in the cgroup or below it. When that cannot be
// determined, the answer is yes.
func Populated(dir string) bool {
	if events, err := os.ReadFile(dir + "/cgroup.events"); err == nil { // cgroup v2
		return strings.Contains(string(events), "populated 1")
	}
	// On v1 the cgroups are read one by one, and one search can miss a process that moves between them.
	for range 2 {
		if found, err := FindMember(dir, func(int) bool { return true }); found || err != nil {
			return true
		}
	}
	return false
}

// KillAll kills every process in the cgroup and below it, and returns when none is left.
func KillAll(dir string, timeout time.Duration) error {
	deadline := time.Now().Add(timeout)
	for pause := time.Millisecond; Populated(dir); pause = min(2*pause, 100*time.Millisecond) {
		if time.Now().After(deadline) {
			return fmt.Errorf("a process survived SIGKILL for %s; it may be stuck in a driver", timeout)
		}
		dirs, err := Tree(dir)
		if err != nil {
			return err
		}
		for _, dir := range dirs {
			killMembers(dir)
		}
		time.Sleep(pause)
	}
	return nil
}

// RemoveAll removes a cgroup and those below it. The kernel refuses while one has a process.
func RemoveAll(dir string) error {
	dirs, err := Tree(dir)
	for _, dir := range slices.Backward(dirs) {
		if err := unix.Rmdir(dir); unlessGone(err) != nil {
			return &fs.PathError{Op: "remove", Path: dir, Err: err}
		}
	}
	return err
}

package testrig

import (
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"testing"
)

// AnyProcess reports whether a process matches, given its directory in /proc and its program's path.
func AnyProcess(matches func(dir, program string) bool) bool {
	dirs, _ := filepath.Glob("/proc/[0-9]*") // the pattern is well formed
	return slices.ContainsFunc(dirs, func(dir string) bool {
		program, _ := os.Readlink(dir + "/exe") // processes vanish at any time
		return matches(dir, program)
	})
}

// inOwnNetwork tells an Isolated test's processes from all others, since each such test has a network namespace of its own.
func inOwnNetwork(dir string) bool {
	own, err := os.Readlink("/proc/self/ns/net")
	namespace, _ := os.Readlink(dir + "/ns/net") // it may have just ended
	return err == nil && namespace == own
}

// killStrays ends an Isolated test's processes that outlive their parents, such as containerd's shims and
// the one that the hook leaves behind. They would stay for good, or write to a directory that is being removed.
func killStrays(t testing.TB) {
	if os.Geteuid() != 0 {
		return // the test gave up root for good
	}
	parent := fmt.Sprint("/proc/", os.Getppid())
	if _, err := os.Readlink(parent + "/ns/net"); err != nil || inOwnNetwork(parent) {
		t.Fatalf("this process's network namespace may be its parent's, so it kills nothing: %v", err)
	}
	Eventually(t, "the test's last processes to end", func() bool {
		return !AnyProcess(func(dir, _ string) bool {
			pid, _ := strconv.Atoi(filepath.Base(dir))
			process, _ := os.FindProcess(pid) // it holds a pidfd, so the check below is of the process that is killed
			defer func() { _ = process.Release() }()
			return pid != os.Getpid() && inOwnNetwork(dir) && process.Kill() == nil
		})
	})
}

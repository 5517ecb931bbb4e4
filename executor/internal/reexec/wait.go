package reexec

import (
	"errors"
	"fmt"
	"os"
	"os/signal"
	"runtime/debug"
	"strings"
	"syscall"
	"time"

	"golang.org/x/sys/unix"
)

// smallEnvironment keeps the Go runtime from sizing itself for every core.
func smallEnvironment() []string { return []string{"GOMAXPROCS=1", "GODEBUG=disablethp=1"} }

// Replace re-executes this process in the given mode. It keeps its pid and children and frees its memory,
// which matters because one executor waits for each container. It returns only on failure.
func Replace(mode string, args ...string) error {
	// One huge page would be larger than all the rest of the process. Running children are not affected.
	_ = unix.Prctl(unix.PR_SET_THP_DISABLE, 1, 0, 0, 0)
	return syscall.Exec(self, append([]string{"container-executor", Flag, mode}, args...), smallEnvironment())
}

// Wait waits for a child, in as little memory as possible, and returns its exit code, or 128 plus its signal.
// It ignores the signals that stop a NodeManager, so that the code can still be recorded.
func Wait(pid int) (int, error) {
	signal.Ignore(unix.SIGHUP, unix.SIGINT, unix.SIGTERM, unix.SIGPIPE)
	releaseProgramPages()
	var status unix.WaitStatus
	for {
		_, err := unix.Wait4(pid, &status, 0, nil)
		switch {
		case errors.Is(err, unix.EINTR):
		case err != nil:
			return 0, fmt.Errorf("wait for process %d: %w", pid, err)
		case status.Signaled():
			return 128 + int(status.Signal()), nil
		default:
			return status.ExitStatus(), nil
		}
	}
}

// ShrinkSoon frees what a launch has used, once the caller has settled into a wait that it cannot hand to Wait.
func ShrinkSoon() {
	time.AfterFunc(time.Second, func() {
		debug.FreeOSMemory()
		releaseProgramPages()
	})
}

// releaseProgramPages unmaps the read-only pages of the program that start-up touched.
// They come back from the page cache when needed. Failure only costs memory.
func releaseProgramPages() {
	maps, _ := os.ReadFile("/proc/self/maps")
	var spans [][2]uintptr
	for line := range strings.Lines(string(maps)) {
		var start, end uintptr
		var access string
		_, err := fmt.Sscanf(line, "%x-%x %s", &start, &end, &access)
		// Stop at the program's data, which follows its text. Skip a position-independent build,
		// which loads at a high address: relocation has made its pages differ from the file.
		if err != nil || strings.Contains(access, "w") || start > 1<<30 {
			break
		}
		spans = append(spans, [2]uintptr{start, end - start})
	}
	for _, span := range spans {
		_, _, _ = unix.Syscall(unix.SYS_MADVISE, span[0], span[1], unix.MADV_DONTNEED)
	}
}

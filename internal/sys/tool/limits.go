package tool

import (
	"os"
	"os/exec"
	"sync"
	"unsafe"

	"golang.org/x/sys/unix"
)

// limitsLock serialises changes to the resource limits, which all threads share.
var limitsLock sync.Mutex

// startWithLimits keeps root's helpers from inheriting limits that an unprivileged caller chose, under which
// discovery could miss devices. Go cannot set limits between fork and exec, so this process raises its own for
// the duration of the fork. It then restores them, because a job that it starts must get its caller's.
func startWithLimits(command *exec.Cmd) error {
	if os.Geteuid() != 0 {
		return command.Start()
	}
	limitsLock.Lock()
	defer limitsLock.Unlock()
	const unlimited = unix.RLIM_INFINITY
	for resource, floor := range map[uintptr]uint64{
		unix.RLIMIT_CPU: unlimited, unix.RLIMIT_FSIZE: unlimited, unix.RLIMIT_DATA: unlimited, unix.RLIMIT_AS: unlimited,
		unix.RLIMIT_STACK: 8 << 20, unix.RLIMIT_MEMLOCK: 8 << 20, unix.RLIMIT_NOFILE: 4096,
	} {
		var old unix.Rlimit
		// The soft NOFILE limit is always set. Go raised it at start-up, and unless it changes gives a child the old value.
		if !prlimit(resource, nil, &old) || old.Cur >= floor && resource != unix.RLIMIT_NOFILE {
			continue
		}
		// Raising a hard limit needs CAP_SYS_RESOURCE.
		if old.Cur != floor && prlimit(resource, &unix.Rlimit{Cur: floor, Max: max(floor, old.Max)}, nil) ||
			prlimit(resource, &unix.Rlimit{Cur: old.Max, Max: old.Max}, nil) {
			defer prlimit(resource, &old, nil)
		}
	}
	return command.Start()
}

// prlimit bypasses unix.Prlimit, after which Go would forget the NOFILE limit that a job is to inherit.
func prlimit(resource uintptr, set, get *unix.Rlimit) bool {
	//nolint:gosec // the pointers are converted in the call itself, as package unsafe requires
	_, _, errno := unix.RawSyscall6(unix.SYS_PRLIMIT64, 0, resource, uintptr(unsafe.Pointer(set)), uintptr(unsafe.Pointer(get)), 0, 0)
	return errno == 0
}

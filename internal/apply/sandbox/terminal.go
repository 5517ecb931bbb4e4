package sandbox

import (
	"fmt"
	"os"

	"golang.org/x/sys/unix"

	"accelgate/internal/sys/proc"
)

// lendTerminal gives the caller the terminal that sudo made for this command, and returns a function that takes it back.
//
// With use_pty, sudo makes a terminal that belongs to root. The command runs as the caller, so it could
// not open that terminal again, as /dev/stderr. No other terminal is touched: root may be using it.
func (c *Caller) lendTerminal() (takeBack func()) {
	if c == nil || !underSudoMonitor() {
		return func() {}
	}
	for fd := range 3 {
		var info unix.Stat_t
		// TIOCGSID succeeds only for this process's controlling terminal.
		session, err := unix.IoctlGetUint32(fd, unix.TIOCGSID)
		if err != nil || int(session) != os.Getppid() || unix.Fstat(fd, &info) != nil || info.Uid != 0 || !isPseudoTerminal(info) {
			continue
		}
		own, err := unix.FcntlInt(uintptr(fd), unix.F_DUPFD_CLOEXEC, 0)
		if err != nil {
			break
		}
		_ = unix.Fchown(own, int(c.identity.Uid), -1) // if this fails, the command still has its descriptors
		return func() {
			_ = unix.Fchown(own, 0, -1) // sudo destroys the terminal in any case
			_ = unix.Close(own)
		}
	}
	return func() {}
}

// isPseudoTerminal is true of /dev/pts/N, and not of /dev/tty or /dev/ptmx, which everybody shares.
func isPseudoTerminal(info unix.Stat_t) bool {
	const firstMajor, lastMajor = 136, 143
	return unix.Major(info.Rdev) >= firstMajor && unix.Major(info.Rdev) <= lastMajor
}

// underSudoMonitor reports whether the parent is the copy of itself that sudo forks to lead a new terminal's session.
func underSudoMonitor() bool {
	monitor := os.Getppid()
	stat, err := proc.ReadStat(monitor)
	if session, _ := unix.Getsid(0); err != nil || session != monitor {
		return false
	}
	own, ownErr := os.Stat(fmt.Sprintf("/proc/%d/exe", monitor))
	parents, parentErr := os.Stat(fmt.Sprintf("/proc/%d/exe", stat.Parent))
	return ownErr == nil && parentErr == nil && os.SameFile(own, parents) && own.Mode()&os.ModeSetuid != 0
}

package sandbox

import (
	"os"
	"time"

	"golang.org/x/sys/unix"

	"accelgate/internal/grant/lease"
	"accelgate/internal/sys/proc"
)

// enforceTimeLimit stops the command when its time is up. Call the result once the command has ended: it reports whether that happened.
func (c Command) enforceTimeLimit(process *os.Process) (timedOut func() bool) {
	if c.TimeLimit == 0 {
		return func() bool { return false }
	}
	done := make(chan struct{})
	timer := time.AfterFunc(c.TimeLimit, func() {
		defer close(done)
		// Each of these fails only if the command has ended.
		_, _ = process.Signal(unix.SIGTERM), process.Signal(unix.SIGCONT)
		time.AfterFunc(lease.StopGrace, func() { _ = process.Kill() })
		if c.TimedOut != nil {
			c.TimedOut()
		}
	})
	return func() bool {
		if timer.Stop() {
			return false
		}
		<-done
		return true
	}
}

// backUpTimeLimit has the pause process kill its parent if that has not kept the limit. The command's
// user can suspend the parent with Ctrl-Z, and then continue the command alone.
func backUpTimeLimit(limit time.Duration) {
	const margin = 5 * time.Second
	if parent, err := proc.Identify(os.Getppid()); err == nil && limit > 0 {
		time.AfterFunc(limit+2*lease.StopGrace+margin, func() { _ = parent.Signal(unix.SIGKILL) }) // it may have just ended
	}
}

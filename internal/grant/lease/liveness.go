package lease

import (
	"time"

	"accelgate/internal/sys/cgroup"
	"accelgate/internal/sys/proc"

	"golang.org/x/sys/unix"
)

// Alive reports whether the holder lives. It asks the kernel once, and in doubt
// says yes: a device left idle is better than one handed out twice.
func (l *Lease) Alive() bool {
	if l.state == unchecked {
		// Check the process first. It puts the container into the cgroup before it
		// exits, so in the other order both could look dead while the container starts.
		if l.state = dead; l.processLives() || l.cgroupLives() {
			l.state = alive
		}
	}
	return l.state == alive
}

func (l *Lease) processLives() bool { return proc.ID{Pid: l.Pid, Started: l.started}.Alive() }

func (l *Lease) cgroupLives() bool {
	if l.Cgroup == "" {
		return false
	}
	inode := inodeOf(l.Cgroup)
	if l.inode != 0 && inode != 0 && inode != l.inode || !cgroup.Populated(l.Cgroup) {
		return false
	}
	if l.inode == 0 {
		l.inode, l.line = inode, "" // from now on, a new cgroup of this name belongs to another workload
	}
	return true
}

// Stopping reports whether the holder is on its way out: it was told to stop a
// short while ago, or the kernel is ending it.
func (l *Lease) Stopping() bool {
	if l.signaled != 0 && uptime()-l.signaled < stoppingLasts {
		return true
	}
	lives := l.processLives()
	if l.Cgroup == "" {
		return !lives || proc.Exiting(l.Pid)
	}
	if lives && proc.Exiting(l.Pid) && hasMember(l.Cgroup, l.Pid) {
		return true // the first process takes the others with it
	}
	// An empty cgroup beside a live runtime may also be one that is still to be filled.
	begun := !lives || l.inode != 0
	survivor, err := cgroup.FindMember(l.Cgroup, func(pid int) bool {
		begun = true
		return !proc.Exiting(pid)
	})
	return err == nil && begun && !survivor
}

// Includes reports whether a process belongs to the holder: it is in its cgroup,
// or descends from its process.
func (l *Lease) Includes(pid int) bool {
	if l.Cgroup != "" && hasMember(l.Cgroup, pid) {
		return true
	}
	for pid > 0 && pid != l.Pid {
		process, _ := proc.ReadStat(pid)
		pid = process.Parent
	}
	return pid > 0 && l.processLives()
}

// stopped reports whether the process is stopped, by a signal such as Ctrl-Z or by a debugger.
func (l *Lease) stopped() bool {
	process, err := proc.ReadStat(l.Pid)
	return err == nil && (process.State == 'T' || process.State == 't')
}

// uptime is a clock that all processes share and nobody sets.
func uptime() time.Duration {
	var now unix.Timespec
	_ = unix.ClockGettime(unix.CLOCK_BOOTTIME, &now) // fails only for an unknown clock
	return time.Duration(now.Nano())
}

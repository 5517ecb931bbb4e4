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
		if l.state = dead; l.ended == 0 && (l.processLives() || l.cgroupLives() || l.Unseen()) || l.keeps() {
			l.state = alive
		}
	}
	return l.state == alive
}

// keeps reports whether the lease of a dead holder is still kept. The first call notes the time of death.
func (l *Lease) keeps() bool {
	if l.Keep > 0 && l.ended == 0 {
		l.ended, l.line = uptime(), ""
	}
	return l.Keep > 0 && uptime()-l.ended < l.Keep
}

// Kept reports whether the holder has ended, and its devices are kept for its restart.
func (l *Lease) Kept() bool { return l.Alive() && l.ended != 0 }

// Unseen reports whether the holder's cgroup is hidden from this process, as the host's cgroups are from a pod.
func (l *Lease) Unseen() bool { return l.view != 0 && l.view != cgroupView() }

// Process returns one process that keeps the lease alive. The lease cannot end before that process does,
// unless it is dropped.
func (l *Lease) Process() (id proc.ID, ok bool) {
	if l.Lasting && l.Pid == initPid || l.ended != 0 {
		return id, false
	}
	if l.processLives() {
		return proc.ID{Pid: l.Pid, Started: l.started}, true
	}
	if l.cgroupLives() {
		ok, _ = cgroup.FindMember(l.Cgroup, func(pid int) bool {
			var err error
			id, err = proc.Identify(pid)
			return err == nil
		})
	}
	return id, ok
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
	if l.ended != 0 || l.Lasting || l.Unseen() {
		return false
	}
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
	if l.Lasting {
		return false // every process descends from the first
	}
	for pid > 0 && pid != l.Pid {
		process, _ := proc.ReadStat(pid)
		pid = process.Parent
	}
	return pid > 0 && l.processLives()
}

// Running reports whether a waiter could take its turn now. One that is stopped, by Ctrl-Z or a debugger,
// or frozen with its cgroup, could not. Each call asks the kernel.
func (l *Lease) Running() bool {
	process, err := proc.ReadStat(l.Pid)
	if err != nil || process.Started != l.started || process.Ended() {
		return l.Alive() && err != nil && l.processLives() // Alive notes the death, and /proc may only be hidden
	}
	return process.State != 'T' && process.State != 't' && !cgroup.FrozenCache{}.Frozen(l.Pid)
}

// uptime is a clock that all processes share and nobody sets.
func uptime() time.Duration {
	var now unix.Timespec
	_ = unix.ClockGettime(unix.CLOCK_BOOTTIME, &now) // fails only for an unknown clock
	return time.Duration(now.Nano())
}

// Package lease keeps the ledger of who holds which device, the queue for
// devices, the drains and the audit log. No program has to end a lease: it is alive
// for as long as its holder's process or cgroup is.
package lease

import (
	"cmp"
	"fmt"
	"time"

	"accelgate/internal/sys/proc"
	"accelgate/internal/text/printable"
)

const (
	maxLabel = 256
	// Keys and cgroups cannot be cut short as labels are. This is room for a path and an id.
	maxKeyBytes = 8 << 10
	// A container that outlives a signal by this long has ignored it.
	stoppingLasts = 2 * time.Minute
)

// Holder is the workload that a lease belongs to.
type Holder struct {
	// Key is a bundle and id, a YARN container id, or a run's name.
	Key string
	// Alias is a second key, for callers that cannot know the first: a
	// runtime's kill and delete are given no bundle.
	Alias string
	// Container, Command and User are only shown.
	Container, Command, User string
	// Pid keeps the lease alive while that process lives.
	Pid int
	// Cgroup is a directory, which may not exist yet. It keeps the lease alive
	// while it has a process.
	Cgroup string
}

// Lease is the devices that a holder has or, in the queue, waits for.
type Lease struct {
	Holder
	Request string
	Since   time.Time

	refs     string        // see Refs
	started  uint64        // the process's start, in ticks since boot
	inode    uint64        // the cgroup's, once it is known to be the holder's
	signaled time.Duration // the uptime at which it was told to stop, or 0

	line  string // as it was read; empty once changed
	state liveness
}

type liveness int

const (
	unchecked liveness = iota
	alive
	dead
)

func newLease(holder Holder, request string) (*Lease, error) {
	lease := &Lease{Holder: holder.sanitized(), Request: request, Since: time.Now(), state: alive}
	return lease, lease.bind(holder.Pid, holder.Cgroup)
}

// bind ties the lease to a process and a cgroup.
func (l *Lease) bind(pid int, cgroup string) error {
	if longest := max(len(l.Key), len(l.Alias), len(cgroup)); longest > maxKeyBytes {
		return fmt.Errorf("the container's id, bundle path or cgroup path has %d bytes, over the limit of %d; use a shorter one",
			longest, maxKeyBytes)
	}
	l.Pid, l.Cgroup, l.started, l.inode, l.line = pid, cgroup, 0, 0, ""
	if pid <= 0 && cgroup == "" {
		return fmt.Errorf("%s has neither a process nor a cgroup, so nothing would end its lease", l)
	}
	if pid <= 0 {
		return nil
	}
	process, err := proc.ReadStat(pid)
	if err != nil {
		return fmt.Errorf("process %d of %s cannot hold a lease: %w", pid, l, err)
	}
	l.started = process.Started
	if cgroup != "" && hasMember(cgroup, pid) {
		l.inode = inodeOf(cgroup)
	}
	return nil
}

func (h Holder) sanitized() Holder {
	h.Container, h.Command, h.User = plain(h.Container, maxLabel), plain(h.Command, maxLabel), plain(h.User, maxLabel)
	return h
}

func (h Holder) answersTo(key string) bool {
	return key != "" && (h.Key == key || h.Alias == key)
}

// String describes the holder for an operator. A refusal must not show it to another tenant.
func (h Holder) String() string {
	name := fmt.Sprintf("container %q", cmp.Or(h.Container, h.Key))
	switch {
	case h.User != "" && h.Command != "":
		return fmt.Sprintf("%s (%.60q, user %s)", name, h.Command, h.User)
	case h.User != "":
		return fmt.Sprintf("%s (user %s)", name, h.User)
	case h.Command != "":
		return fmt.Sprintf("%s (%.60q)", name, h.Command)
	}
	return name
}

// plain makes others' text safe to print, and cuts it to limit characters.
func plain(text string, limit int) string {
	return printable.Line(fmt.Sprintf("%.*s", limit, text))
}

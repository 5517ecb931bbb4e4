package lease

import (
	"fmt"
	"slices"
	"strings"

	"accelgate/devices"
	"accelgate/internal/sys/cgroup"
)

// Each grant checks this many old leases, in turn. Any number above one keeps
// dead leases from piling up, and a small one keeps a long ledger from slowing a start.
const sweepPerGrant = 3

// Ledger is the leases and the queue at one moment.
type Ledger struct {
	held, queue []*Lease
	origin      origin
	text        string // the file as it was read
	exists      bool   // the file is there, even if it is empty or damaged
	outdated    bool   // it is from before the last reboot
	events      []event
	released    []*Lease
	// moved is set by a change that may let a waiter start, or that makes another waiter the first.
	moved bool
	// Rebuilt says why the leases were taken from the journal. It is nil for an intact ledger.
	Rebuilt error
}

// Held lists the leases, of which some may prove not to be Alive.
func (l *Ledger) Held() []*Lease { return l.held }

// Live lists the live leases, oldest first.
func (l *Ledger) Live() []*Lease {
	leases := living(l.held)
	slices.SortStableFunc(leases, func(a, b *Lease) int { return a.Since.Compare(b.Since) })
	return leases
}

// Begin prepares a lease for Grant, Extend or Enqueue. If the holder is alone in a cgroup
// that an earlier container used, Begin ends that container's lease. Otherwise the new
// process in the cgroup would keep the old lease alive.
func (l *Ledger) Begin(holder Holder, request string) (*Lease, error) {
	lease, err := newLease(holder, request)
	if err != nil {
		return nil, err
	}
	for _, old := range l.held {
		if lease.Cgroup == "" || old.Cgroup != lease.Cgroup || !old.Alive() || old.Kept() || lease.inode == 0 || old.processLives() {
			continue
		}
		if others, err := cgroup.FindMember(lease.Cgroup, func(pid int) bool { return pid != lease.Pid }); err == nil && !others {
			old.state = dead
		}
	}
	return lease, nil
}

// Supersede ends the lease that has the same key. It refuses if that lease belongs to
// another live container: the runtime is about to reject the duplicate id, and the
// first container must keep its devices.
func (l *Ledger) Supersede(lease *Lease) error {
	if waiter := l.Waiter(lease.Key); waiter != nil && waiter.Pid != lease.Pid {
		return fmt.Errorf("the name %q is in use by a command that waits; choose another name", lease.Container)
	}
	old := l.Find(lease.Key)
	if old == nil {
		return nil
	}
	joined := lease.inode != 0 && (old.Cgroup == "" || old.Cgroup == lease.Cgroup)
	if old.Lasting {
		return fmt.Errorf("the name %q is in use; release it first, or choose another name", lease.Container)
	}
	if old.Pid != lease.Pid && !joined && !old.Kept() {
		return fmt.Errorf("container %q already exists and holds %s; delete it first, or use another id",
			lease.Container, strings.Join(old.Names(), ","))
	}
	old.state = dead
	return nil
}

// End ends the live lease that has the key, if there is one.
func (l *Ledger) End(key string) {
	if old := l.Find(key); old != nil {
		old.state = dead
	}
}

// Find returns the live lease that has the key, or nil.
func (l *Ledger) Find(key string) *Lease {
	for _, lease := range l.held {
		if lease.answersTo(key) && lease.Alive() {
			return lease
		}
	}
	return nil
}

// Grant enters the lease with its devices, and takes it out of the queue.
func (l *Ledger) Grant(lease *Lease, exclusive, shared []devices.Device) error {
	if lease.Lasting {
		if err := lease.bind(initPid, ""); err != nil {
			return err
		}
	}
	for _, device := range exclusive {
		lease.addRef(refTo(device, true))
	}
	for _, device := range shared {
		lease.addRef(refTo(device, false))
	}
	l.countPass(lease.Key)
	l.Dequeue(lease.Key)
	for range min(sweepPerGrant, len(l.held)) {
		l.held[0].Alive()
		l.held = append(l.held[1:], l.held[0])
	}
	l.held = append(l.held, lease)
	l.events = append(l.events, lease.event("grant"))
	return nil
}

// Extend moves the devices of the live lease with the same key into this one,
// which is about to be granted more.
func (l *Ledger) Extend(lease *Lease) {
	if old := l.Find(lease.Key); old != nil && old.Kept() {
		old.state = dead
	} else if old != nil {
		lease.refs, lease.Since, lease.Request = old.refs, old.Since, old.Request+","+lease.Request
		lease.Share, lease.Keep = max(lease.Share, old.Share), max(lease.Keep, old.Keep)
		lease.Prestart = lease.Prestart || old.Prestart
		l.held = slices.DeleteFunc(l.held, func(other *Lease) bool { return other == old })
	}
}

// dropDead removes the leases that were found dead, and logs their release before other events.
func (l *Ledger) dropDead() {
	var releases []event
	isDead := func(lease *Lease) bool { return lease.state == dead }
	for _, lease := range l.held {
		if isDead(lease) {
			releases, l.released = append(releases, lease.event("release")), append(l.released, lease)
		}
	}
	l.moved = l.moved || len(releases) > 0 || slices.ContainsFunc(l.queue, isDead)
	l.held, l.queue = slices.DeleteFunc(l.held, isDead), slices.DeleteFunc(l.queue, isDead)
	l.events = append(releases, l.events...)
}

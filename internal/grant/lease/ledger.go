package lease

import (
	"fmt"
	"slices"
	"strings"

	"accelgate/devices"
	"accelgate/internal/sys/cgroup"
)

const (
	// Each grant checks this many old leases, in turn. Any number above one keeps
	// dead leases from piling up, and a small one keeps a long ledger from slowing a start.
	sweepPerGrant = 3
	maxQueue      = 1000
)

// Ledger is the leases and the queue at one moment.
type Ledger struct {
	held, queue []*Lease
	origin      origin
	text        string // the file as it was read
	events      []event
}

// Held lists the leases, of which some may prove not to be Alive.
func (l *Ledger) Held() []*Lease { return l.held }

// Live lists the live leases, oldest first.
func (l *Ledger) Live() []*Lease {
	leases := living(l.held)
	slices.SortStableFunc(leases, func(a, b *Lease) int { return a.Since.Compare(b.Since) })
	return leases
}

// Queue lists those that wait for devices, first come first.
func (l *Ledger) Queue() []*Lease { return living(l.queue) }

// Ahead lists the waiters that are served before the holder of a key. That is the
// whole queue if the holder is not in it. Stopped and frozen waiters are left out,
// because they could not take the devices that were kept for them.
func (l *Ledger) Ahead(key string) []*Lease {
	end := l.queuePosition(key)
	if end < 0 {
		end = len(l.queue)
	}
	cgroups := cgroup.FrozenCache{}
	return slices.DeleteFunc(living(l.queue[:end]), func(waiter *Lease) bool { return waiter.stopped() || cgroups.Frozen(waiter.Pid) })
}

// Queued reports whether the holder of a key is in the queue.
func (l *Ledger) Queued(key string) bool { return l.queuePosition(key) >= 0 }

func (l *Ledger) queuePosition(key string) int {
	return slices.IndexFunc(l.queue, func(waiter *Lease) bool { return waiter.Key == key && waiter.Alive() })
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
		if lease.Cgroup == "" || old.Cgroup != lease.Cgroup || !old.Alive() || lease.inode == 0 || old.processLives() {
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
	old := l.find(lease.Key)
	if old == nil {
		return nil
	}
	joined := lease.inode != 0 && (old.Cgroup == "" || old.Cgroup == lease.Cgroup)
	if old.Pid != lease.Pid && !joined {
		return fmt.Errorf("container %q already exists and holds %s; delete it first, or use another id",
			lease.Container, strings.Join(old.Names(), ","))
	}
	old.state = dead
	return nil
}

// End ends the live lease that has the key, if there is one.
func (l *Ledger) End(key string) {
	if old := l.find(key); old != nil {
		old.state = dead
	}
}

func (l *Ledger) find(key string) *Lease {
	for _, lease := range l.held {
		if lease.answersTo(key) && lease.Alive() {
			return lease
		}
	}
	return nil
}

// Grant enters the lease with its devices, and takes it out of the queue.
func (l *Ledger) Grant(lease *Lease, exclusive, shared []devices.Device) {
	for _, device := range exclusive {
		lease.addRef(refTo(device, true))
	}
	for _, device := range shared {
		lease.addRef(refTo(device, false))
	}
	l.Dequeue(lease.Key)
	for range min(sweepPerGrant, len(l.held)) {
		l.held[0].Alive()
		l.held = append(l.held[1:], l.held[0])
	}
	l.held = append(l.held, lease)
	l.events = append(l.events, lease.event("grant"))
}

// Extend moves the devices of the live lease with the same key into this one,
// which is about to be granted more.
func (l *Ledger) Extend(lease *Lease) {
	if old := l.find(lease.Key); old != nil {
		lease.refs, lease.Since, lease.Request = old.refs, old.Since, old.Request+","+lease.Request
		l.held = slices.DeleteFunc(l.held, func(other *Lease) bool { return other == old })
	}
}

// Enqueue adds the lease to the end of the queue, unless it is there already. named
// are the devices that its request names; count requests behind it skip them.
func (l *Ledger) Enqueue(lease *Lease, named []devices.Device) error {
	if l.Queued(lease.Key) {
		return nil
	}
	if len(l.Queue()) >= maxQueue {
		return fmt.Errorf("the queue is at its limit of %d; try again when accelgate status shows fewer", maxQueue)
	}
	for _, device := range named {
		lease.addRef(refTo(device, false))
	}
	l.queue = append(l.queue, lease)
	return nil
}

// Dequeue removes a waiter from the queue.
func (l *Ledger) Dequeue(key string) {
	l.queue = slices.DeleteFunc(l.queue, func(waiter *Lease) bool { return waiter.Key == key })
}

// dropDead removes the leases that were found dead, and logs their release before other events.
func (l *Ledger) dropDead() {
	var releases []event
	isDead := func(lease *Lease) bool { return lease.state == dead }
	for _, lease := range l.held {
		if isDead(lease) {
			releases = append(releases, lease.event("release"))
		}
	}
	l.held, l.queue = slices.DeleteFunc(l.held, isDead), slices.DeleteFunc(l.queue, isDead)
	l.events = append(releases, l.events...)
}

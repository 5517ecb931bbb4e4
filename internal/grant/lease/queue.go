package lease

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"golang.org/x/sys/unix"

	"accelgate/devices"
	"accelgate/internal/sys/proc"
)

const (
	maxQueue = 1000 // for each owner
	// A job of several devices goes first once this many later jobs have passed it.
	maxPassed = 8
)

// WakeSignal tells a waiter to look at the ledger. A process ignores this signal unless it has asked
// for it, and `accelgate run` does not pass it on, so one that arrives late does no harm.
const WakeSignal = unix.SIGCHLD

// Queue lists the live waiters, in the order in which they are served.
func (l *Ledger) Queue() []*Lease { return living(l.Turns()) }

// Turns is Queue, with waiters that may prove not to be Alive.
//
// Users take turns. A waiter's rank is the number of devices that its owner would hold just before it
// starts, and equal ranks go by arrival. For example, Alice holds 2 devices and has queued three jobs of
// one device each, which rank 2, 3 and 4. Bob holds none, so his two later jobs rank 0 and 1, and go first.
func (l *Ledger) Turns() []*Lease {
	if !slices.ContainsFunc(l.queue, func(waiter *Lease) bool { return waiter.Owner != l.queue[0].Owner }) {
		return l.queue
	}
	type turn struct {
		waiter *Lease
		rank   uint64
	}
	turns, holdings := make([]turn, len(l.queue)), map[string]uint64{}
	for i, waiter := range l.queue {
		held, known := holdings[waiter.Owner]
		if !known {
			held = l.heldBy(waiter.Owner)
		}
		turns[i], holdings[waiter.Owner] = turn{waiter, held}, held+waiter.size
		if !known && waiter.passed >= maxPassed {
			turns[i].rank = 0
		}
	}
	slices.SortStableFunc(turns, func(a, b turn) int {
		return cmp.Or(cmp.Compare(a.rank, b.rank), a.waiter.Since.Compare(b.waiter.Since))
	})
	ordered := make([]*Lease, len(turns))
	for i := range turns {
		ordered[i] = turns[i].waiter
	}
	return ordered
}

// heldBy counts the devices that an owner holds.
func (l *Ledger) heldBy(owner string) uint64 {
	held := map[identity]bool{}
	for _, lease := range l.held {
		if lease.Owner == owner && lease.Alive() {
			for ref := range lease.Refs() {
				held[ref.identity] = true
			}
		}
	}
	return uint64(len(held))
}

// countPass notes that a waiter is starting before each user's next job, if that is a large and earlier one.
func (l *Ledger) countPass(key string) {
	starting := l.Waiter(key)
	if starting == nil {
		return
	}
	seen := map[string]bool{starting.Owner: true}
	for _, waiter := range l.queue {
		if !seen[waiter.Owner] && waiter.size > 1 && waiter.Since.Before(starting.Since) {
			waiter.passed, waiter.line = waiter.passed+1, ""
		}
		seen[waiter.Owner] = true
	}
}

// Waiter returns the live waiter that has the key, or nil.
func (l *Ledger) Waiter(key string) *Lease {
	if at := slices.IndexFunc(l.queue, func(waiter *Lease) bool { return waiter.Key == key && waiter.Alive() }); at >= 0 {
		return l.queue[at]
	}
	return nil
}

// Enqueue adds the lease to the queue, behind its owner's earlier jobs, unless it is there already.
// It wants size devices. named are those that its request names, which a waiter of an older release reads.
func (l *Ledger) Enqueue(lease *Lease, size int, named []devices.Device) error {
	if l.Waiter(lease.Key) != nil {
		return nil
	}
	others := func(waiter *Lease) bool { return waiter.Owner != lease.Owner }
	if len(l.queue) >= maxQueue && len(living(slices.DeleteFunc(slices.Clone(l.queue), others))) >= maxQueue {
		return fmt.Errorf("the queue is at its limit of %d jobs for one user; try again when accelgate status shows fewer", maxQueue)
	}
	for _, device := range named {
		lease.addRef(refTo(device, false))
	}
	lease.size = uint64(max(size, 1))
	at := len(l.queue)
	for at > 0 && l.queue[at-1].Since.After(lease.Since) { // waiters come back to a rebuilt ledger in any order
		at--
	}
	l.queue, l.moved = slices.Insert(l.queue, at, lease), true
	return nil
}

// Dequeue removes a waiter from the queue.
func (l *Ledger) Dequeue(key string) {
	before := len(l.queue)
	l.queue = slices.DeleteFunc(l.queue, func(waiter *Lease) bool { return waiter.Key == key })
	l.moved = l.moved || len(l.queue) < before
}

// WakeFirst wakes the first running waiter, which watches for the whole queue, and the next, which
// takes over if the first is stopped.
func (l *Ledger) WakeFirst() {
	woken := 0
	for _, waiter := range l.Turns() {
		if woken < 2 && waiter.Running() {
			waiter.Wake()
			woken++
		}
	}
}

// Detached is a copy of the lease that knows only its process and cgroup, and so does not keep the whole ledger in memory.
func (l *Lease) Detached() *Lease {
	return &Lease{Holder: Holder{Pid: l.Pid, Cgroup: strings.Clone(l.Cgroup)}, started: l.started, inode: l.inode}
}

// Wake makes a waiter look at the ledger. If the signal is lost, the waiter's own timer does that later.
func (l *Lease) Wake() { _ = l.Signal(WakeSignal) }

// Signal sends a signal to the process that the lease is tied to, unless that has ended.
func (l *Lease) Signal(signal unix.Signal) error {
	if l.Pid == initPid && l.Lasting {
		return nil
	}
	return proc.ID{Pid: l.Pid, Started: l.started}.Signal(signal)
}

package grant

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"time"

	"accelgate/config"
	"accelgate/devices"
	"accelgate/internal/grant/lease"
	"accelgate/internal/grant/openers"
)

const (
	releasePoll = 20 * time.Millisecond
	// The search for processes that have a device open with no lease ends after this long. It only steers a choice.
	searchTimeout = 100 * time.Millisecond
)

// attempt is one holder's attempt to lease the devices of a request.
type attempt struct {
	cfg     *config.Config
	inv     devices.Inventory
	request devices.Request
	holder  lease.Holder

	extends     bool
	queuedSince time.Time   // zero unless the holder waits for busy devices
	assignment  *Assignment // nil unless a scheduler chose the devices
	skipped     []error     // why optional devices of the assignment were left out

	opened []int
	former *lease.Lease // the holder's last lease, or nil
	kept   bool         // former was kept for this restart
}

// takeWithRetry repeats take for as long as only stopping workloads are in the way.
func (a *attempt) takeWithRetry() ([]devices.Device, error) {
	if len(a.request) == 0 {
		return nil, nil
	}
	timeout := a.cfg.Allocation.ReleaseWait.Duration
	for begun := time.Now(); ; time.Sleep(releasePoll) {
		granted, err := a.take()
		if busy, ok := errors.AsType[*busyError](err); ok && busy.transient && timeout > 0 {
			if time.Since(begun) < timeout {
				continue
			}
			err = fmt.Errorf("after %s (allocation.release_wait): %w", timeout, err)
		}
		return granted, err
	}
}

// take resolves the request and records the result, in one update of the ledger.
func (a *attempt) take() (granted []devices.Device, err error) {
	a.findOpened()
	if a.request.Counts() && (a.holder.Type == lease.Container || a.holder.Type == "") {
		a.former = lease.Former(a.cfg, a.holder.Key)
	}
	var refusal error
	stored := storedRequest(a.inv, a.request)
	err = lease.Update(a.cfg, func(ledger *lease.Ledger) error {
		granted = nil
		mine, err := a.begin(ledger, stored)
		if err != nil {
			return err
		}
		var r *resolver
		r, refusal = a.resolve(ledger)
		if r != nil && r.parent != nil {
			mine.Join(r.parent)
		}
		if _, busy := errors.AsType[*busyError](refusal); busy && !a.queuedSince.IsZero() {
			mine.Since = a.queuedSince
			return ledger.Enqueue(mine, r.size(a.request), r.marked(shared, awaited))
		} else if refusal != nil {
			return refusal
		}
		granted = r.granted()
		ledger.LogMonitor(mine, r.marked(monitored))
		if alone, together := r.toLease(); len(alone)+len(together) > 0 {
			return ledger.Grant(mine, alone, together)
		}
		return nil
	})
	if err != nil {
		return nil, err
	}
	return granted, refusal
}

// resolve answers the request from a ledger, after those that are ahead of it in the queue.
func (a *attempt) resolve(ledger *lease.Ledger) (*resolver, error) {
	parent, err := ledger.ToJoin(a.holder)
	if err != nil {
		return nil, err
	}
	v, err := newView(a.cfg, a.inv, ledger)
	if err != nil {
		return nil, err
	}
	r := v.resolver(a.holder, parent)
	if a.assignment != nil {
		a.skipped, err = r.resolveAssigned(a.assignment)
		return r, err
	}
	r.queues, r.opened = !a.queuedSince.IsZero(), a.opened
	if a.former != nil {
		r.former, r.restarts = v.locator.Positions(a.former), a.kept
	}
	v.serve(a.holder.Key)
	return r, r.resolve(a.request)
}

func (a *attempt) preview(ledger *lease.Ledger) ([]devices.Device, error) {
	r, err := a.resolve(ledger)
	if err != nil {
		return nil, err
	}
	return r.granted(), nil
}

// findOpened notes which devices are open in some process, if a count has a choice. That is slow, so it is done before the lock is taken.
func (a *attempt) findOpened() {
	if !a.request.Counts() {
		return
	}
	ledger, err := lease.Read(a.cfg)
	if err != nil {
		return
	}
	if r, err := a.resolve(ledger); err != nil || !r.hadChoice {
		return
	}
	known := map[int]bool{}
	for _, other := range slices.Concat(ledger.Turns(), ledger.Held()) {
		known[other.Pid] = true
	}
	ctx, cancel := context.WithTimeout(context.Background(), searchTimeout)
	defer cancel()
	a.opened = slices.Collect(maps.Keys(openers.Find(ctx, a.inv.Stat().Devices, known)))
}

// begin starts the holder's new lease, and deals with any earlier lease that has the same key.
func (a *attempt) begin(ledger *lease.Ledger, request string) (*lease.Lease, error) {
	if old := ledger.Find(a.holder.Key); old != nil && old.Kept() {
		a.former, a.kept = old, true
	}
	mine, err := ledger.Begin(a.holder, request)
	if err != nil {
		return nil, err
	}
	mine.Share, mine.Keep = a.request.Share(), a.request.Keep()
	switch {
	case a.extends:
		ledger.Extend(mine)
	case a.assignment != nil:
		ledger.End(mine.Key)
	default:
		err = ledger.Supersede(mine)
	}
	return mine, err
}

// size is how many devices a request that has been resolved wants.
func (r *resolver) size(request devices.Request) (size int) {
	for _, kind := range devices.Kinds() {
		asked, _ := r.demand(request, kind, nil)
		size += asked
	}
	return size
}

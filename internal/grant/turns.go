package grant

import (
	"errors"

	"accelgate/config"
	"accelgate/devices"
	"accelgate/internal/grant/lease"
)

// serve resolves the waiters that come before the holder of a key, in their order, and lets each claim its devices.
// One that fits claims those it would get. One that does not claims all that it could be given, so
// that smaller jobs behind it cannot starve it. serve returns the waiters that need wait no longer.
//
// A long queue is mostly equal requests. Once one of them does not fit, neither do the rest, so they cost no system call.
func (v *view) serve(before string) (ready []*lease.Lease) {
	type demand struct{ parent, owner, request string }
	blocked := map[demand]*scope{}
	for _, waiter := range v.ledger.Turns() {
		if waiter.Key == before {
			break
		}
		same := demand{parent: waiter.Parent(), request: waiter.Request}
		if v.cfg.Allocation.MaxPerUser != "" {
			same.owner = waiter.Owner
		}
		if scope := blocked[same]; scope != nil {
			scope.ahead++
			continue
		}
		if !waiter.Running() {
			continue
		}
		parent := v.ledger.Find(same.parent)
		if parent == nil && same.parent != "" {
			ready = append(ready, waiter) // to be told that the lease which it joined has ended
			continue
		}
		r := v.resolver(waiter.Holder, parent)
		if r.resolveWaiter(waiter) {
			blocked[same] = r.scope
		} else {
			ready = append(ready, waiter)
		}
	}
	return ready
}

func (r *resolver) resolveWaiter(waiter *lease.Lease) (waits bool) {
	request, _ := devices.ParseRequest(waiter.Request) // Request.String wrote it
	r.queues = true
	err := r.resolve(request)
	busy, waits := errors.AsType[*busyError](err)
	if err != nil && !waits {
		return false
	}
	r.ahead++
	r.reserveQuota(request, waiter)
	if waits && busy.overQuota {
		return true // it waits for its owner's other jobs, and nobody need wait for it
	}
	for at, mark := range r.marks {
		wanted := claimedWhole
		switch mark {
		case untouched, monitored:
			continue
		case shared, awaited:
			wanted = claimedToShare
		}
		for _, same := range r.overlapping(at) {
			r.claims[same] = max(r.claims[same], wanted)
		}
	}
	return waits
}

// KeptForQueue says of each device of the inventory whether a waiter has a claim on it.
func KeptForQueue(cfg *config.Config, inv devices.Inventory, ledger *lease.Ledger) ([]bool, error) {
	v, err := newView(cfg, inv, ledger)
	if err != nil {
		return nil, err
	}
	v.serve("")
	kept := make([]bool, len(inv.Devices))
	for at, claim := range v.scopeOf(nil).claims {
		kept[at] = claim != unclaimed
	}
	return kept, nil
}

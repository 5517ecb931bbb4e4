package grant

import (
	"fmt"
	"slices"

	"accelgate/devices"
	"accelgate/internal/grant/lease"
)

type quotaKey struct {
	owner string
	kind  devices.Kind
}

// hasQuota is false for root, for a container that names no owner, and for a member of a lease, whose devices are counted already.
func (r *resolver) hasQuota() bool {
	owner := r.holder.Owner
	return r.cfg.Allocation.MaxPerUser != "" && r.parent == nil && owner != "" && owner != "root" && owner != "0"
}

// checkQuota applies allocation.max_per_user to a request whose devices have been marked.
func (r *resolver) checkQuota(request devices.Request) error {
	if !r.hasQuota() {
		return nil
	}
	for _, limit := range r.cfg.UserLimits() {
		held := r.heldByOwner(limit.Kind)
		asked, more := r.demand(request, limit.Kind, held)
		if asked > limit.Count {
			return fmt.Errorf("%.200s is over allocation.max_per_user, which is %s; ask for fewer", request, limit)
		}
		if due := r.due[quotaKey{r.holder.Owner, limit.Kind}]; more > 0 && len(held)+due+more > limit.Count {
			reason := fmt.Sprintf("%.200s: %s holds %d, and allocation.max_per_user is %s", request, r.holder.Owner, len(held), limit)
			return &busyError{reason: reason, fix: r.tryLater(), overQuota: true}
		}
	}
	return nil
}

// heldByOwner lists the physical devices of a kind that the holder's owner has.
func (r *resolver) heldByOwner(kind devices.Kind) map[devices.Key]bool {
	held := map[devices.Key]bool{}
	for _, other := range r.ledger.Held() {
		if other.Owner != r.holder.Owner || !other.Alive() {
			continue
		}
		for _, at := range r.locator.Positions(other) {
			if device := r.inv.Devices[at]; device.Kind == kind {
				held[device.PhysicalKey()] = true
			}
		}
	}
	return held
}

// demand counts the physical devices of a kind that the request asks for, and how many of them its owner does not hold yet.
func (r *resolver) demand(request devices.Request, kind devices.Kind, held map[devices.Key]bool) (asked, more int) {
	wanted, fits := map[devices.Key]bool{}, true
	for at, mark := range r.marks {
		if device := r.inv.Devices[at]; device.Kind == kind && mark != untouched && mark != monitored {
			wanted[device.PhysicalKey()], fits = true, fits && mark != needed
		}
	}
	if at := slices.IndexFunc(request, func(item devices.Item) bool { return item.Kind == kind && item.Count > 0 }); at >= 0 && !fits {
		return request[at].Count, request[at].Count
	}
	for key := range wanted {
		if !held[key] {
			more++
		}
	}
	return len(wanted), more
}

// reserveQuota counts a waiter's devices against its owner's later jobs, which must not pass it.
func (r *resolver) reserveQuota(request devices.Request, waiter *lease.Lease) {
	if !r.hasQuota() {
		return
	}
	for _, limit := range r.cfg.UserLimits() {
		_, more := r.demand(request, limit.Kind, r.heldByOwner(limit.Kind))
		r.due[quotaKey{waiter.Owner, limit.Kind}] += more
	}
}

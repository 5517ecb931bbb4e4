package grant

import (
	"cmp"
	"fmt"
	"slices"

	"accelgate/devices"
	"accelgate/internal/grant/topology"
)

// Asking the kernel about a holder takes some 10 µs. So when more devices than this
// are leased, a count first tries those that have no entry in the ledger at all.
const manyLeased = 64

func (r *resolver) takeCount(item devices.Item) error {
	pool, err := r.pool(item)
	if err != nil {
		return err
	}
	wanted := markFor(item)
	open := without(pool, func(at int) bool { return r.keptForQueue(at, wanted) })
	if unlisted := without(open, r.usage.Listed); wanted == exclusive && len(open)-len(unlisted) > manyLeased && r.pick(unlisted, item) {
		return nil
	}
	if r.pick(without(open, func(at int) bool { return r.rivalOn(at, wanted, item.Qualifiers.Share) != noObstacle }), item) {
		return nil
	}
	return r.shortage(item, without(pool, r.unusable))
}

// pool lists the devices that a count may ever be given. It makes no system call.
func (r *resolver) pool(item devices.Item) ([]int, error) {
	hasRealGPU := r.hasRealGPU()
	positions, _ := r.match(item)
	offered := without(positions, func(at int) bool {
		device := r.inv.Devices[at]
		if _, isDrained := r.drains.Of(device); r.parent == nil {
			return device.Slice != nil || device.Problem != "" || !r.allowed[at] || isDrained ||
				r.reserved[at] || device.Integrated && hasRealGPU
		}
		return !r.within[at] || device.Problem != "" || r.partitioned(at) && r.within[at+1]
	})
	pool := without(offered, func(at int) bool { return !item.Qualifiers.Accepts(r.inv.Devices[at]) })
	if len(pool) < item.Count && len(offered) >= item.Count {
		return nil, r.mismatch(item, offered)
	}
	if item.Qualifiers.Share == 0 {
		return pool, nil
	}
	var refusal error
	pool = without(pool, func(at int) bool {
		err := r.checkShareable(item, at)
		refusal = cmp.Or(refusal, err)
		return err != nil
	})
	if len(pool) < item.Count && refusal != nil {
		return nil, refusal
	}
	return pool, nil
}

// preference ranks a free device for a count; lower is better. Topology decides among equals.
type preference struct {
	changed, opened, partitioned uint64
	spare                        uint64 // a share goes where it leaves the least memory over
}

func (r *resolver) preference(at int, item devices.Item) (p preference) {
	if !slices.Contains(r.former, at) {
		p.changed = 1
	}
	if slices.Contains(r.opened, at) && !r.usage.Used(at) {
		p.opened = 1
	}
	if r.partitioned(at) {
		p.partitioned = 1
	}
	if item.Qualifiers.Share > 0 {
		p.spare = r.unpromised(at)
	}
	return p
}

func (a preference) compare(b preference) int {
	return cmp.Or(cmp.Compare(a.changed, b.changed), cmp.Compare(a.opened, b.opened),
		cmp.Compare(a.partitioned, b.partitioned), cmp.Compare(a.spare, b.spare))
}

// pick marks the best of the free devices, if there are enough. To save system calls, it checks at first
// only the nodes of the devices that it picked. If one of those is unusable, it checks them all and picks again.
func (r *resolver) pick(free []int, item devices.Item) bool {
	for len(free) >= item.Count {
		picked := r.best(free, item)
		if slices.ContainsFunc(picked, r.unusable) {
			free = without(free, r.unusable)
			continue
		}
		for _, at := range picked {
			r.marks[at] = markFor(item)
		}
		r.hadChoice = r.hadChoice || len(free) > item.Count
		return true
	}
	return false
}

// best takes the most preferred devices. Among equals it takes the best connected, and then the highest
// indices, because Docker's --gpus N asks for the lowest.
func (r *resolver) best(free []int, item devices.Item) (picked []int) {
	ranks := make([]preference, len(r.inv.Devices))
	for _, at := range free {
		ranks[at] = r.preference(at, item)
	}
	free = slices.SortedFunc(slices.Values(free), func(a, b int) int { return cmp.Or(ranks[a].compare(ranks[b]), b-a) })
	var equals []int
	var list []devices.Device
	for _, at := range free {
		switch order := ranks[at].compare(ranks[free[item.Count-1]]); {
		case order < 0:
			picked = append(picked, at)
		case order == 0:
			equals, list = append(equals, at), append(list, r.inv.Devices[at])
		}
	}
	for _, i := range topology.Pick(list, item.Count-len(picked)) {
		picked = append(picked, equals[i])
	}
	return picked
}

// shortage explains why a count does not fit. The numbers in its message count devices, not holders.
func (r *resolver) shortage(item devices.Item, pool []int) error {
	if len(pool) < item.Count {
		return r.tooFew(item, len(pool))
	}
	var used []int
	wanted, obtainable, freeing := markFor(item), 0, 0
	for _, at := range pool {
		r.marks[at] = needed
		free := r.rivalOn(at, wanted, item.Qualifiers.Share) == noObstacle
		if !free {
			used = append(used, at)
		}
		switch {
		case r.keptForQueue(at, wanted):
		case free:
			obtainable++
		case !r.queues && r.usage.BeingFreed(at): // it is slow to find out, and a waiter waits anyway
			freeing++
		}
	}
	reason := fmt.Sprintf("%s: %d of %d free", item, len(pool)-len(used), len(pool))
	if freeing > 0 {
		reason += fmt.Sprintf(", %d being freed", freeing)
	}
	if r.ahead > 0 {
		reason += fmt.Sprintf(", %d ahead in the queue", r.ahead)
	}
	return &busyError{reason: reason, fix: r.tryLater(), holders: r.holdersOf(used...), transient: obtainable+freeing >= item.Count}
}

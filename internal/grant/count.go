package grant

import (
	"fmt"
	"slices"

	"accelgate/devices"
	"accelgate/internal/grant/topology"
)

// Asking the kernel about a holder takes some 10 µs. So when more devices than this
// are leased, a count first tries those that have no entry in the ledger at all.
const manyLeased = 64

func (r *resolver) takeCount(item devices.Item) error {
	pool, needed := r.pool(item.Kind), r.neededByQueue(item.Kind)
	if unlisted := without(pool, r.usage.Listed); len(pool)-len(unlisted) > manyLeased && r.pick(unlisted, item.Count, needed) {
		return nil
	}
	if r.pick(without(pool, r.usage.Used), item.Count, needed) {
		return nil
	}
	return r.shortage(item, without(pool, r.unusable), needed)
}

// pool lists the whole devices that a count may be given.
func (r *resolver) pool(kind devices.Kind) []int {
	var pool []int
	for at, device := range r.inv.Devices {
		if device.Kind == kind && device.Slice == nil && device.Problem == "" && r.offered(at) {
			pool = append(pool, at)
		}
	}
	return pool
}

// neededByQueue is how many devices of a kind the count requests ahead in the queue wait for.
func (r *resolver) neededByQueue(kind devices.Kind) (count int) {
	for _, waiter := range r.ahead {
		request, _ := devices.ParseRequest(waiter.Request) // Request.String wrote it
		for _, item := range request {
			if item.Kind == kind {
				count += item.Count
			}
		}
	}
	return count
}

// pick marks the best connected count of the free devices, provided that enough stay free for the
// waiters ahead. To save system calls, it checks at first only the nodes of the devices that it
// picked. If one of those is unusable, it checks them all and picks again.
func (r *resolver) pick(free []int, count, needed int) bool {
	if free = without(free, r.queuedFor.Listed); needed > 0 {
		free = without(free, r.unusable)
	}
	for len(free) >= count+needed {
		// A GPU that is partitioned into MIG instances is the last resort.
		among := without(free, r.partitioned)
		if len(among) < count {
			among = free
		}
		list := make([]devices.Device, len(among))
		for i, at := range among {
			list[i] = r.inv.Devices[at]
		}
		picked := topology.Pick(list, count)
		if slices.ContainsFunc(picked, func(i int) bool { return r.unusable(among[i]) }) {
			free = without(free, r.unusable)
			continue
		}
		for _, i := range picked {
			r.marks[among[i]] = exclusive
		}
		return true
	}
	return false
}

// shortage explains why a count does not fit. The numbers in its message count devices, not holders.
func (r *resolver) shortage(item devices.Item, pool []int, needed int) error {
	if len(pool) < item.Count {
		return r.unavailable(item.Kind, fmt.Sprintf("%s: only %d available on this host, even with none in use", item, len(pool)))
	}
	var used []int
	free, freeing := 0, 0
	for _, at := range pool {
		switch {
		case r.usage.Used(at):
			used = append(used, at)
			if !r.queuedFor.Listed(at) && r.usage.BeingFreed(at) {
				freeing++
			}
		case !r.queuedFor.Listed(at):
			free++
		}
	}
	reason := fmt.Sprintf("%s: %d of %d free", item, len(pool)-len(used), len(pool))
	if freeing > 0 {
		reason += fmt.Sprintf(", %d being freed", freeing)
	}
	if len(r.ahead) > 0 {
		reason += fmt.Sprintf(", %d ahead in the queue", len(r.ahead))
	}
	return &busyError{reason: reason, fix: tryLater, holders: r.holdersOf(used...), transient: free+freeing >= item.Count+needed}
}

// overtaking makes a queued request wait if the devices that it names are needed by
// count requests ahead of it.
func (r *resolver) overtaking() *busyError {
	for _, device := range r.marked(shared) {
		needed := r.neededByQueue(device.Kind)
		if needed == 0 {
			continue
		}
		left := without(r.pool(device.Kind), func(at int) bool {
			return r.marks[at] == shared || r.usage.Used(at) || r.unusable(at)
		})
		if len(left) < needed {
			return &busyError{reason: fmt.Sprintf("%s: %d ahead in the queue", device, len(r.ahead)), fix: tryLater}
		}
	}
	return nil
}

func (r *resolver) unusable(at int) bool { return !r.stat(at).Usable }

// partitioned reports whether a GPU has MIG instances, which follow it in the inventory.
func (r *resolver) partitioned(at int) bool {
	return at+1 < len(r.inv.Devices) && r.inv.Devices[at+1].Slice != nil
}

func without(positions []int, unwanted func(at int) bool) []int {
	return slices.DeleteFunc(slices.Clone(positions), unwanted)
}

package grant

import (
	"fmt"
	"slices"

	"accelgate/devices"
	"accelgate/internal/grant/topology"
)

// Asking the kernel about a holder takes some 10 µs. With more devices than this
// under lease, those with no lease at all are tried first.
const manyLeased = 64

func (r *resolver) takeCount(item devices.Item) error {
	pool, promised := r.pool(item.Kind), r.promised(item.Kind)
	if unlisted := without(pool, r.usage.Listed); len(pool)-len(unlisted) > manyLeased && r.pick(unlisted, item.Count, promised) {
		return nil
	}
	if r.pick(without(pool, r.usage.Used), item.Count, promised) {
		return nil
	}
	return r.shortage(item, without(pool, r.unusable), promised)
}

// pool lists the whole devices that a count may be given.
func (r *resolver) pool(kind devices.Kind) []int {
	var pool []int
	for place, device := range r.inv.Devices {
		if device.Kind == kind && device.Slice == nil && device.Problem == "" && r.offered(place) {
			pool = append(pool, place)
		}
	}
	return pool
}

// promised is how many devices the counts ahead in the queue wait for.
func (r *resolver) promised(kind devices.Kind) (count int) {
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

// pick marks the best count of the free devices, if that leaves the queue its own.
func (r *resolver) pick(free []int, count, promised int) bool {
	if free = without(free, r.wished.Listed); promised > 0 {
		free = without(free, r.unusable)
	}
	for len(free) >= count+promised {
		// A GPU that is cut into MIG slices is the last resort.
		among := without(free, r.sliced)
		if len(among) < count {
			among = free
		}
		list := make([]devices.Device, len(among))
		for i, place := range among {
			list[i] = r.inv.Devices[place]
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

// shortage explains why a count does not fit. It counts devices, not holders.
func (r *resolver) shortage(item devices.Item, pool []int, promised int) error {
	if len(pool) < item.Count {
		return r.unavailable(item.Kind, fmt.Sprintf("%s: only %d can be had here, even with none in use", item, len(pool)))
	}
	var used []int
	free, freeing := 0, 0
	for _, place := range pool {
		switch {
		case r.usage.Used(place):
			used = append(used, place)
			if !r.wished.Listed(place) && r.usage.BeingFreed(place) {
				freeing++
			}
		case !r.wished.Listed(place):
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
	if len(used) > 0 {
		reason += ": " + r.holdersOf(used)
	}
	return newBusy(reason, free+freeing >= item.Count+promised)
}

// overtaking holds back a queued request for named devices that counts ahead of
// it still need.
func (r *resolver) overtaking() *busyError {
	for _, device := range r.marked(shared) {
		promised := r.promised(device.Kind)
		if promised == 0 {
			continue
		}
		left := without(r.pool(device.Kind), func(place int) bool {
			return r.marks[place] == shared || r.usage.Used(place) || r.unusable(place)
		})
		if len(left) < promised {
			return newBusy(fmt.Sprintf("%s: %d ahead in the queue", device, len(r.ahead)), false)
		}
	}
	return nil
}

func (r *resolver) unusable(place int) bool { return !r.examine(place).Usable }

// sliced relies on slices following their GPU.
func (r *resolver) sliced(place int) bool {
	return place+1 < len(r.inv.Devices) && r.inv.Devices[place+1].Slice != nil
}

func without(places []int, unwanted func(place int) bool) []int {
	return slices.DeleteFunc(slices.Clone(places), unwanted)
}

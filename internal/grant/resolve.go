package grant

import (
	"errors"
	"fmt"
	"slices"

	"accelgate/devices"
	"accelgate/internal/grant/lease"
)

// mark is what the request being resolved wants of a device.
type mark int

const (
	untouched mark = iota
	shared
	exclusive
	portion   // a share of its memory
	monitored // opened with no lease
	awaited   // named to be shared, but held by another workload
	needed    // one of the devices that a request which does not fit could be given
)

// resolver answers one request.
type resolver struct {
	*view
	*scope
	holder lease.Holder // empty for a preview
	marks  []mark
	queues bool // the request waits in the queue, and so never passes those ahead

	// These only steer a count's choice.
	former    []int // the devices of the holder's last lease
	restarts  bool  // that lease was kept for the holder, so the queue has no claim on them
	opened    []int // the devices that a process has open
	hadChoice bool  // more devices were free than a count needed
}

func (v *view) resolver(holder lease.Holder, parent *lease.Lease) *resolver {
	return &resolver{view: v, scope: v.scopeOf(parent), holder: holder, marks: make([]mark, len(v.inv.Devices))}
}

// resolve marks the request's devices. If several items are refused, it reports the
// one that waiting is least likely to cure.
func (r *resolver) resolve(request devices.Request) error {
	var first *busyError
	for _, item := range request {
		err := r.resolveItem(item)
		busy, ok := errors.AsType[*busyError](err)
		if err != nil && !ok {
			return err
		}
		if ok && (first == nil || first.transient && !busy.transient) {
			first = busy
		}
	}
	if err := r.checkQuota(request); err != nil {
		return err
	}
	if first == nil {
		return nil
	}
	return first
}

func (r *resolver) resolveItem(item devices.Item) error {
	switch {
	case item.Qualifiers.Keep > 0 && r.holder.Type != "" && r.holder.Type != lease.Container:
		return fmt.Errorf("%.200s: only a container that is restarted can use +keep, and a pod needs none; leave it out", item)
	case item.Qualifiers.Monitor:
		return r.takeMonitored(item)
	case item.Count > 0:
		return r.takeCount(item)
	case item.All:
		return r.takeAll(item)
	}
	positions, complete := r.match(item)
	if !complete {
		return r.unknown(item)
	}
	if at := slices.IndexFunc(positions, func(at int) bool { return !item.Qualifiers.Accepts(r.inv.Devices[at]) }); at >= 0 {
		return r.mismatch(item, positions[at:at+1])
	}
	return r.takeEach(item, positions)
}

func markFor(item devices.Item) mark {
	switch {
	case item.Qualifiers.Share > 0:
		return portion
	case item.Qualifiers.Exclusive || item.Count > 0:
		return exclusive
	}
	return shared
}

// takeEach marks all of the devices.
func (r *resolver) takeEach(item devices.Item, positions []int) (busy error) {
	wanted := markFor(item)
	for _, at := range positions {
		if wanted == portion {
			if err := r.checkShareable(item, at); err != nil {
				return err
			}
		}
		switch why := r.obstacleTo(at, wanted, item.Qualifiers.Share); {
		case why == noObstacle:
			r.setMark(at, wanted)
		case !why.passes():
			return r.refuseNamed(at, why)
		case wanted == shared:
			r.marks[at], busy = awaited, r.refuseNamed(at, why)
		default:
			r.marks[at], busy = needed, r.refuseNamed(at, why)
		}
	}
	return busy
}

// setMark keeps the stronger mark of a device that two items name.
func (r *resolver) setMark(at int, wanted mark) { r.marks[at] = max(r.marks[at], wanted) }

// obstacleTo says why the request cannot have a device in that way now.
func (r *resolver) obstacleTo(at int, wanted mark, share uint64) obstacle {
	if why := r.outOfService(at); why != noObstacle {
		return why
	}
	if why := r.rivalOn(at, wanted, share); why != noObstacle {
		return why
	}
	if r.keptForQueue(at, wanted) {
		return queuedFor
	}
	return noObstacle
}

// rivalOn is the obstacle that other leases are. Members of one lease keep only counts and shares from each other's devices.
func (r *resolver) rivalOn(at int, wanted mark, share uint64) obstacle {
	switch {
	case r.parent == nil && r.usage.Owner(at) != nil:
		return heldExclusively
	case wanted == exclusive && r.usage.Used(at):
		return inUse
	case wanted == shared && r.inv.Devices[at].Kind == devices.GPU && r.usage.HasShares(at):
		return dividedIntoShares
	case wanted == portion && r.unpromised(at) < share:
		return memoryPromised
	}
	return noObstacle
}

// keptForQueue reports whether taking the device would delay a waiter that is ahead. A request that
// only shares devices by name passes the queue, unless it waits itself or allocation.strict_queue is set.
func (r *resolver) keptForQueue(at int, wanted mark) bool {
	switch {
	case r.restarts && slices.Contains(r.former, at):
		return false
	case wanted == shared:
		return r.claims[at] == claimedWhole && (r.queues || r.cfg.Allocation.StrictQueue)
	}
	return r.claims[at] != unclaimed
}

// takeAll takes the devices that nobody holds exclusively. With +exclusive or +share it needs every one that is in service.
func (r *resolver) takeAll(item devices.Item) error {
	positions, _ := r.match(item)
	positions = without(positions, func(at int) bool { return r.outOfService(at) != noObstacle })
	if len(positions) == 0 {
		return r.unavailable(item.Kind, fmt.Sprintf("%s: no %s is available", item, noun(item)))
	}
	accepted := without(positions, func(at int) bool { return !item.Qualifiers.Accepts(r.inv.Devices[at]) })
	if len(accepted) == 0 {
		return r.mismatch(item, positions)
	}
	if markFor(item) != shared {
		return r.takeEach(item, accepted)
	}
	if open := without(accepted, func(at int) bool { return r.rivalOn(at, shared, 0) != noObstacle }); len(open) > 0 {
		return r.takeEach(item, open)
	}
	for _, at := range accepted {
		r.marks[at] = awaited
	}
	reason := fmt.Sprintf("%s: every %s in service is held exclusively", item, noun(item))
	return &busyError{reason: reason, fix: r.tryLater(), holders: r.holdersOf(accepted...)}
}

// takeMonitored ignores leases and drains: a monitor is there to see busy and failing devices.
func (r *resolver) takeMonitored(item devices.Item) error {
	if !r.cfg.Policy.AllowMonitor {
		return fmt.Errorf("%.200s: +monitor opens devices whoever holds them, and this host does not allow that; "+
			"set policy.allow_monitor = true", item)
	}
	if r.holder.Type == lease.Kubernetes && !slices.Contains(r.cfg.Policy.MonitorNamespaces, r.holder.Namespace) {
		return fmt.Errorf("%.200s: +monitor opens devices whoever holds them, and pods of this namespace may not; "+
			"add it to policy.monitor_namespaces", item)
	}
	positions, complete := r.match(item)
	if !complete {
		return r.unknown(item)
	}
	found := false
	for _, at := range positions {
		switch why := r.outOfService(at); {
		case !item.Qualifiers.Accepts(r.inv.Devices[at]):
			if !item.All {
				return r.mismatch(item, []int{at})
			}
		case why == noObstacle || why == drained && !r.unusable(at):
			r.marks[at], found = monitored, true
		case !item.All:
			return r.refuseNamed(at, why)
		}
	}
	if !found {
		return r.unavailable(item.Kind, fmt.Sprintf("%s: no %s is available", item, noun(item)))
	}
	return nil
}

// granted lists the devices that the workload may open.
func (r *resolver) granted() []devices.Device { return r.marked(shared, exclusive, portion, monitored) }

// toLease splits the devices that get a lease by whether other workloads must keep off them. A member of
// a lease holds each device as that lease does.
func (r *resolver) toLease() (alone, together []devices.Device) {
	var parentOwns []int
	if r.parent != nil {
		for ref := range r.parent.Refs() {
			if ref.Exclusive {
				parentOwns = append(parentOwns, r.locator.Find(ref)...)
			}
		}
	}
	for at, mark := range r.marks {
		switch {
		case mark != shared && mark != exclusive && mark != portion:
		case r.parent == nil && mark == exclusive || slices.Contains(parentOwns, at):
			alone = append(alone, r.stat(at))
		default:
			together = append(together, r.stat(at))
		}
	}
	return alone, together
}

func (r *resolver) marked(marks ...mark) []devices.Device {
	var list []devices.Device
	for at, mark := range r.marks {
		if slices.Contains(marks, mark) {
			list = append(list, r.stat(at))
		}
	}
	return list
}

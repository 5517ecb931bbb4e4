package grant

import (
	"cmp"
	"fmt"
	"slices"

	"accelgate/config"
	"accelgate/devices"
	"accelgate/internal/grant/lease"
)

// Assignment is the devices that a scheduler, such as YARN, chose for a workload.
type Assignment struct {
	// Scheduler is its name in messages, such as "YARN".
	Scheduler string
	Devices   []devices.Device
	// Exclusive are those of Devices that no other workload may have meanwhile. The rest are shared.
	Exclusive []devices.Device
	// Optional are those of Devices that are left out if they are unavailable. Any other
	// unavailable device refuses the whole assignment.
	Optional []devices.Device
	// Skipped, if set, is told why each optional device was left out of a successful grant.
	Skipped func(error)
}

// Request names the assigned devices by index.
func (a Assignment) Request() (request devices.Request) {
	for i, device := range a.Devices {
		if !device.In(a.Devices[:i]) {
			request = append(request, device.Item())
		}
	}
	return request
}

// Schedulable lists the devices that a scheduler may ever hand out: those that are allowed and usable. A GPU that
// has MIG instances counts as those alone, and a processor's own graphics only if there is no other GPU.
func Schedulable(cfg *config.Config, inv devices.Inventory) (list []devices.Device) {
	v := view{inv: inv.Stat()}
	allowed, hasRealGPU := PolicyAllows(cfg, inv), v.hasRealGPU()
	for at, device := range v.inv.Devices {
		if allowed[at] && device.Usable && !v.partitioned(at) && (!device.Integrated || !hasRealGPU) {
			list = append(list, device)
		}
	}
	return list
}

// Offered is Schedulable without the devices that are drained, or that anything but a Kubernetes claim holds.
func Offered(cfg *config.Config, inv devices.Inventory) (offered []devices.Device, err error) {
	ledger, err := lease.Read(cfg)
	if err != nil {
		return nil, err
	}
	v, err := newView(cfg, inv, ledger)
	if err != nil {
		return nil, err
	}
	return slices.DeleteFunc(Schedulable(cfg, inv), func(device devices.Device) bool {
		_, isDrained := v.drains.Of(device)
		at := slices.IndexFunc(inv.Devices, func(d devices.Device) bool { return d.Key() == device.Key() })
		// The scheduler knows of a claim's devices, unless that claim has been deleted.
		return isDrained || slices.ContainsFunc(v.scopeOf(nil).usage.Holders(at), func(l *lease.Lease) bool {
			return !l.IsClaim() || lease.Closed(cfg, l.Key)
		})
	}), nil
}

// TakeAssigned leases an assignment to the holder, in place of any lease with the same key:
// a scheduler's ids are unique, so that lease is from an earlier launch of the same workload.
func TakeAssigned(cfg *config.Config, inv devices.Inventory, assignment Assignment, holder lease.Holder) ([]devices.Device, error) {
	attempt := attempt{cfg: cfg, inv: inv, request: assignment.Request(), holder: holder, assignment: &assignment}
	granted, err := attempt.take()
	if err == nil && assignment.Skipped != nil {
		for _, reason := range attempt.skipped { // after the lock is released, because Skipped may block
			assignment.Skipped(reason)
		}
	}
	return granted, err
}

// resolveAssigned marks the assigned devices, by the same rules as devices that a request names.
// A scheduler knows nothing of the queue, and passes it. It returns why any optional ones were left out.
func (r *resolver) resolveAssigned(a *Assignment) (skipped []error, err error) {
	for _, item := range a.Request() {
		positions, exists := r.match(item)
		if !exists {
			return nil, r.unknown(item)
		}
		at := positions[0]
		device, wanted := r.inv.Devices[at], shared
		if device.In(a.Exclusive) {
			wanted = exclusive
		}
		switch why := r.obstacleTo(at, wanted, 0); {
		case why == noObstacle:
			r.marks[at] = wanted
		case device.In(a.Optional):
			skipped = append(skipped, fmt.Errorf("%s is %s", device, r.describeObstacle(at, why)))
		default:
			return nil, r.refuseAssigned(cmp.Or(a.Scheduler, "the scheduler"), at, why)
		}
	}
	return skipped, nil
}

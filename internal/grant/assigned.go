package grant

import (
	"cmp"
	"fmt"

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
			request = append(request, itemFor(device))
		}
	}
	return request
}

func itemFor(device devices.Device) devices.Item {
	return devices.Item{Kind: device.Kind, First: device.Index, Last: device.Index, Slice: device.Slice}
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

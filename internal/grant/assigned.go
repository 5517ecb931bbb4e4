package grant

import (
	"fmt"

	"accelgate/config"
	"accelgate/devices"
	"accelgate/internal/grant/lease"
)

// Assignment is the devices that a scheduler, such as YARN, chose for a workload.
type Assignment struct {
	Devices []devices.Device
	// Exclusive are those of Devices that no other workload may have meanwhile. The rest are shared.
	Exclusive []devices.Device
	// Optional are those of Devices that are left out when unavailable, where any other is a refusal.
	Optional []devices.Device
	// Skipped is told why an optional device was left out.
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
	return taking{cfg: cfg, inv: inv, request: assignment.Request(), holder: holder, assignment: &assignment}.try()
}

// resolveAssigned applies the rules for named devices to each assigned one.
func (r *resolver) resolveAssigned(a *Assignment) error {
	for _, device := range a.Devices {
		err := r.takeAssigned(device, device.In(a.Exclusive))
		if err != nil && !device.In(a.Optional) {
			return fmt.Errorf("the scheduler allocated an unavailable device: %w", err)
		}
		if err != nil && a.Skipped != nil {
			a.Skipped(err)
		}
	}
	return nil
}

func (r *resolver) takeAssigned(device devices.Device, exclusively bool) error {
	if err := r.takeNamed(itemFor(device)); err != nil || !exclusively {
		return err
	}
	places, _ := r.match(itemFor(device))
	for _, place := range places {
		if r.usage.Used(place) {
			r.marks[place] = awaited
			return fmt.Errorf("%s cannot be shared here, and %s uses it; start again once that has ended", device, r.usage.Holders(place)[0])
		}
		r.marks[place] = exclusive
	}
	return nil
}

package grant

import (
	"errors"
	"fmt"
	"slices"

	"accelgate/config"
	"accelgate/devices"
	"accelgate/internal/grant/lease"
)

// Joined completes the request of a holder that joins a lease. The empty request means all of that lease's
// devices, and a member of a share has a share too.
func Joined(cfg *config.Config, inv devices.Inventory, request devices.Request, holder lease.Holder) (devices.Request, error) {
	ledger, err := lease.Read(cfg)
	if err != nil {
		return nil, err
	}
	parent, err := ledger.ToJoin(holder)
	if err != nil {
		return nil, err
	}
	if request = slices.Clone(request); len(request) == 0 {
		held, err := Held(inv, parent)
		if err != nil {
			return nil, err
		}
		request = Assignment{Devices: held}.Request()
	}
	for i, item := range request {
		if item.Kind == devices.GPU && item.Qualifiers.Share == 0 && parent.Share > 0 {
			request[i].Qualifiers.Share, request[i].Qualifiers.Exclusive = parent.Share, false
		}
	}
	return request, nil
}

// Again returns the devices of the key's lease, for a caller that has loaded a newer inventory since the grant.
func Again(cfg *config.Config, inv devices.Inventory, key string) ([]devices.Device, error) {
	ledger, err := lease.Read(cfg)
	if err != nil {
		return nil, err
	}
	held := ledger.Find(key)
	if held == nil {
		return nil, errors.New("the lease ended before its workload began; start it again")
	}
	return Held(inv, held)
}

// Within returns the devices of a request, provided that the key's lease has them all. With no key they are a monitor's.
func Within(cfg *config.Config, inv devices.Inventory, key string, request devices.Request) (list []devices.Device, err error) {
	if key == "" {
		for i := range request {
			request[i].Qualifiers.Monitor = true
		}
		return (&attempt{cfg: cfg, inv: inv, request: request}).preview(&lease.Ledger{})
	}
	held, err := Again(cfg, inv, key)
	if err != nil {
		return nil, err
	}
	for _, item := range request {
		named, complete := inv.Match(item)
		if !complete || slices.ContainsFunc(named, func(d devices.Device) bool { return !d.In(held) }) {
			return nil, fmt.Errorf("%.200s is not among the devices that were leased for this workload, %s; start it anew", item, devices.Names(held))
		}
		list = append(list, slices.DeleteFunc(slices.Clone(held), func(d devices.Device) bool { return !d.In(named) })...)
	}
	return list, nil
}

// Held returns the devices of a lease, as the inventory has them now.
func Held(inv devices.Inventory, held *lease.Lease) ([]devices.Device, error) {
	locator := lease.NewLocator(inv.Devices)
	var positions []int
	for ref := range held.Refs() {
		found := locator.Find(ref)
		if len(found) != 1 {
			return nil, unavailableError{"the device that was leased as " + ref.Name + " is no longer found; see accelgate list"}
		}
		positions = append(positions, found[0])
	}
	slices.Sort(positions)
	var list []devices.Device
	for _, at := range slices.Compact(positions) {
		list = append(list, inv.Devices[at].Stat())
	}
	return list, nil
}

// Package numbering translates between the inventory and the numbers that a NodeManager knows devices by.
//
// A device answers to its minor, so that lists from the real nvidia-smi or from an operator
// work, and also to an alias. The discovery shims print the alias only where the minor is unknown or
// names two devices. A MIG instance goes with its GPU, except as Scheme describes.
package numbering

import (
	"slices"

	"accelgate/devices"
)

// firstAlias plus the index is a device's alias. NVIDIA's and DRM's minors end at 255.
const firstAlias = 1000

// Offered is a device with the number to tell YARN.
type Offered struct {
	Device devices.Device
	Number int
}

// Offer lists the physical devices of a kind, from Inventory.Stat. Dead and drained ones are listed too:
// the NodeManager knows a GPU by its position in the list, and recovers jobs by it.
func Offer(all []devices.Device, kind devices.Kind) []Offered {
	var offered []Offered
	for _, device := range physical(all, kind) {
		number, known := minor(device)
		if !known || number >= firstAlias || len(named(all, kind, number)) > 1 {
			number = firstAlias + device.Index
		}
		offered = append(offered, Offered{Device: device, Number: number})
	}
	return offered
}

// OfferAllowed is Offer without what policy.allowed forbids, or YARN would schedule jobs that can never start.
// It is the shims' list, so a device's position in it is YARN's index.
func OfferAllowed(inv devices.Inventory, policy devices.Request, kind devices.Kind) []Offered {
	var allowed []int
	for _, item := range policy {
		matched, _ := inv.Match(item)
		for _, device := range physical(matched, kind) {
			allowed = append(allowed, device.Index)
		}
	}
	return slices.DeleteFunc(Offer(inv.Devices, kind), func(o Offered) bool { return !slices.Contains(allowed, o.Device.Index) })
}

// Find returns the physical device that YARN means by a number, if that is exactly one.
func Find(all []devices.Device, kind devices.Kind, number int) (devices.Device, bool) {
	if found := named(all, kind, number); len(found) == 1 {
		return found[0], true
	}
	return devices.Device{}, false
}

// splitPhysical is Scheme.Split for physical devices.
func splitPhysical(all []devices.Device, kind devices.Kind, excluded []int) (left, withheld []devices.Device) {
	unknown := 0
	isExcluded := map[int]bool{} // by index
	for _, number := range excluded {
		found := named(all, kind, number)
		if len(found) == 0 {
			unknown++
		}
		for _, device := range found {
			isExcluded[device.Index] = true
		}
	}
	// A device that lost its node after the NodeManager started is excluded by a minor that we no longer know.
	// If there are enough unknown numbers to cover all such devices, they are all taken to be excluded.
	var lost []int
	for _, device := range physical(all, kind) {
		if _, known := minor(device); !known && !isExcluded[device.Index] {
			lost = append(lost, device.Index)
		}
	}
	for _, device := range physical(all, kind) {
		if isExcluded[device.Index] || unknown >= len(lost) && slices.Contains(lost, device.Index) {
			withheld = append(withheld, device)
		} else {
			left = append(left, device)
		}
	}
	return left, withheld
}

func physical(all []devices.Device, kind devices.Kind) []devices.Device {
	return slices.DeleteFunc(slices.Clone(all), func(d devices.Device) bool { return d.Kind != kind || d.Slice != nil })
}

func named(all []devices.Device, kind devices.Kind, number int) []devices.Device {
	whole := physical(all, kind)
	if at := slices.IndexFunc(whole, func(d devices.Device) bool { return firstAlias+d.Index == number }); at >= 0 {
		return whole[at : at+1]
	}
	return slices.DeleteFunc(whole, func(d devices.Device) bool {
		own, known := minor(d)
		return !known || own != number
	})
}

func minor(d devices.Device) (number int, known bool) {
	if d.Minor != nil {
		return *d.Minor, true
	}
	if len(d.Nodes) > 0 && d.Nodes[0].Major != 0 { // a missing node has no numbers
		return int(d.Nodes[0].Minor), true
	}
	return 0, false
}

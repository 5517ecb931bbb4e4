package discovery

import (
	"cmp"
	"fmt"
	"slices"

	"accelgate/devices"
	"accelgate/internal/inventory/sysfs"
)

// number gives the devices that have no index the free ones, in PCI order, and
// returns the devices in an inventory's order.
func number(physical []physicalDevice) []devices.Device {
	listed := []devices.Device{}
	for _, kind := range devices.Kinds() {
		ofKind := slices.DeleteFunc(slices.Clone(physical), func(c physicalDevice) bool { return c.Kind != kind })
		for _, c := range numberKind(ofKind) {
			listed = append(listed, c.Device)
			for _, instance := range c.instances {
				instance.Index, instance.Parent = c.Index, cmp.Or(c.ID, c.PCI, c.String())
				instance.Problem = cmp.Or(c.Problem, instance.Problem)
				listed = append(listed, instance)
			}
		}
	}
	return listed
}

func numberKind(physical []physicalDevice) []physicalDevice {
	taken := map[int]bool{}
	var numbered, waiting, displaced []physicalDevice
	for _, c := range physical {
		switch {
		case c.Index == unnumbered:
			waiting = append(waiting, c)
		case taken[c.Index]:
			c.Problem = fmt.Sprintf("the script calls it %s, which a [[device]] table has; give one of them another index", c)
			displaced = append(displaced, c)
		default:
			taken[c.Index] = true
			numbered = append(numbered, c)
		}
	}
	slices.SortStableFunc(waiting, func(a, b physicalDevice) int {
		return cmp.Or(cmp.Compare(a.rank(), b.rank()), sysfs.CompareAddresses(a.PCI, b.PCI))
	})
	free := 0
	for _, c := range append(waiting, displaced...) {
		for taken[free] {
			free++
		}
		c.Index, taken[free] = free, true
		numbered = append(numbered, c)
	}
	slices.SortFunc(numbered, func(a, b physicalDevice) int { return cmp.Compare(a.Index, b.Index) })
	return numbered
}

// rank puts the graphics in an Intel processor last, so that gpu=0 is the discrete GPU.
func (c physicalDevice) rank() int {
	if c.Vendor == "intel" && c.PCI == "0000:00:02.0" {
		return 1
	}
	return 0
}

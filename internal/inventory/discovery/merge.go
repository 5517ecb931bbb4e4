package discovery

import (
	"cmp"
	"slices"
	"strings"

	"accelgate/devices"
)

// unnumbered is the index of a device whose provider leaves the choice to number.
const unnumbered = -1

// A physicalDevice is a whole device with its MIG instances.
type physicalDevice struct {
	devices.Device
	instances []devices.Device
}

// groupByPhysical takes a list in which MIG instances follow their GPU.
func groupByPhysical(found []devices.Device, numbered bool) []physicalDevice {
	var physical []physicalDevice
	for _, device := range found {
		if !numbered {
			device.Index = unnumbered
		}
		if device.Slice == nil {
			physical = append(physical, physicalDevice{Device: device})
		} else if last := len(physical) - 1; last >= 0 {
			physical[last].instances = append(physical[last].instances, device)
		}
	}
	return physical
}

// merge lists a device once even if several providers find it. Devices of a single provider are never
// merged: partitions share a PCI address, and fake devices may share a node.
func merge(results []result) []physicalDevice {
	var merged []physicalDevice
	for _, found := range results {
		taken := make([]bool, len(merged))
		for _, next := range groupByPhysical(found.Devices, found.numbers) {
			if at := findSame(merged, taken, next.Device); at >= 0 {
				merged[at].fillFrom(next)
			} else {
				merged = append(merged, next)
			}
		}
	}
	return merged
}

// findSame finds the device among the first len(taken) devices, and marks that one taken.
func findSame(physical []physicalDevice, taken []bool, device devices.Device) int {
	for _, same := range []func(a, b devices.Device) bool{sameNode, sameID, sameAddress} {
		for at := range taken {
			if !taken[at] && physical[at].Kind == device.Kind && same(physical[at].Device, device) {
				taken[at] = true
				return at
			}
		}
	}
	return -1
}

func sameAddress(a, b devices.Device) bool { return a.PCI != "" && a.PCI == b.PCI }

// sameID lets an address overrule an id: both chips of a board may show its serial.
func sameID(a, b devices.Device) bool {
	return a.ID != "" && (strings.EqualFold(a.ID, b.ID) || strings.EqualFold(a.ID, b.Name)) && !differentAddress(a, b)
}

func sameNode(a, b devices.Device) bool {
	return !differentAddress(a, b) && slices.ContainsFunc(a.Nodes, func(node devices.Node) bool { return hasNode(b, node) })
}

func differentAddress(a, b devices.Device) bool { return a.PCI != "" && b.PCI != "" && a.PCI != b.PCI }

// hasNode compares numbers too, since a config may name a link to the node.
func hasNode(device devices.Device, node devices.Node) bool {
	node, missing := node.Stat()
	return slices.ContainsFunc(device.Nodes, func(other devices.Node) bool {
		other, err := other.Stat()
		return other.Source() == node.Source() || missing == nil && err == nil && other.Rule() == node.Rule()
	})
}

// fillFrom fills in the fields that the device's first provider left empty.
func (c *physicalDevice) fillFrom(other physicalDevice) {
	if c.Index == unnumbered {
		c.Index = other.Index
	}
	c.Vendor, c.Model, c.ID = cmp.Or(c.Vendor, other.Vendor), cmp.Or(c.Model, other.Model), cmp.Or(c.ID, other.ID)
	c.Name, c.PCI, c.Problem = cmp.Or(c.Name, other.Name), cmp.Or(c.PCI, other.PCI), cmp.Or(c.Problem, other.Problem)
	c.Minor, c.NUMANode = cmp.Or(c.Minor, other.Minor), cmp.Or(c.NUMANode, other.NUMANode)
	c.MemoryBytes = cmp.Or(c.MemoryBytes, other.MemoryBytes)
	if c.Links == nil {
		c.Links = other.Links
	}
	if c.instances == nil {
		c.instances = other.instances
	}
	hadNone := len(c.Nodes) == 0
	for _, node := range other.Nodes {
		// The first provider's nodes stand. Others add only nodes that need a capability.
		if hadNone || len(node.Capabilities) > 0 && !hasNode(c.Device, node) {
			c.Nodes = append(slices.Clip(c.Nodes), node)
		}
	}
}

package numbering

import (
	"slices"

	"accelgate/devices"
)

// A Scheme reads the numbers of the GPU or the FPGA plugin.
//
// They mean physical devices, unless Major is that of nvidia-caps. Then YARN hands out MIG instances, as
// on Dataproc, and knows each by the minor of its capability node. A GPU with no instances keeps its number.
type Scheme struct {
	// Devices are from Inventory.Stat.
	Devices []devices.Device
	Kind    devices.Kind
	// Major is the major-device-number of the executor's module.
	Major int
}

// Find returns what YARN means by a number: one physical device, the compute instances of one
// MIG GPU instance, or nothing.
func (s Scheme) Find(number int) []devices.Device {
	instances, rest := s.partition()
	if found := s.numbered(instances, number); len(found) > 0 {
		return found
	}
	if device, found := Find(rest, s.Kind, number); found {
		return []devices.Device{device}
	}
	return nil
}

// Split divides the devices by the numbers that a module call excludes. left may hold
// dead devices, devices that are not on YARN's list, and FPGAs that other containers have.
func (s Scheme) Split(excluded []int) (left, withheld []devices.Device) {
	instances, rest := s.partition()
	var others []int
	for _, number := range excluded {
		found := s.numbered(instances, number)
		if withheld = append(withheld, found...); len(found) == 0 {
			others = append(others, number)
		}
	}
	left = slices.DeleteFunc(instances, func(d devices.Device) bool { return d.In(withheld) })
	moreLeft, moreWithheld := splitPhysical(rest, s.Kind, others)
	return append(left, moreLeft...), append(withheld, moreWithheld...)
}

// partition returns the MIG instances that YARN hands out singly, and the devices of all other GPUs.
func (s Scheme) partition() (instances, rest []devices.Device) {
	for _, d := range s.Devices {
		// An instance's first node is its GPU's.
		if d.Kind == s.Kind && d.Slice != nil && len(d.Nodes) > 1 && !s.hasMajor(d.Nodes[0]) && s.hasMajor(d.Nodes[1]) {
			instances = append(instances, d)
		}
	}
	return instances, slices.DeleteFunc(slices.Clone(s.Devices), func(d devices.Device) bool {
		return slices.ContainsFunc(instances, func(instance devices.Device) bool { return instance.PhysicalKey() == d.PhysicalKey() })
	})
}

func (s Scheme) numbered(instances []devices.Device, number int) []devices.Device {
	return slices.DeleteFunc(slices.Clone(instances), func(d devices.Device) bool {
		return !slices.ContainsFunc(d.Nodes, func(node devices.Node) bool { return s.hasMajor(node) && int(node.Minor) == number })
	})
}

func (s Scheme) hasMajor(node devices.Node) bool {
	return node.Major != 0 && int(node.Major) == s.Major
}

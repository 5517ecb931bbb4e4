package devices

import (
	"slices"
)

// Inventory is what exists on a host.
type Inventory struct {
	// Devices are in the order of Kinds, then by index; slices follow their GPU.
	Devices []Device `json:"devices"`
	// Drivers say what a vendor's devices need beside their own nodes.
	Drivers []Driver `json:"drivers,omitempty"`
	// Problems are failures of discovery that belong to no one device, such
	// as a script that did not run. A refusal repeats them.
	Problems []string `json:"problems,omitempty"`
	// Watch lists what makes this inventory stale by changing, appearing or
	// going. The boot id and the config are always watched. Every start looks
	// at each entry, so the list is short.
	Watch []Watch `json:"watch,omitempty"`
}

// Watch is a host path whose change outdates an inventory.
type Watch struct {
	Path string `json:"path"`
	// Content compares a small file's bytes or a directory's names, as procfs and
	// sysfs need. Otherwise inode, size and change time are compared.
	Content bool `json:"content,omitempty"`
}

// Examine returns the inventory with each device's nodes as they are now, and
// Usable set.
func (inv Inventory) Examine() Inventory {
	examined := make([]Device, len(inv.Devices))
	for i, device := range inv.Devices {
		examined[i] = device.Examine()
	}
	inv.Devices = examined
	return inv
}

// Examine returns the device with its nodes as they are now, and Usable set.
func (d Device) Examine() Device {
	var err error
	d.Nodes, err = examineNodes(d.Nodes)
	switch {
	case d.Problem != "":
	case err != nil:
		d.Problem = err.Error()
	case len(d.Nodes) == 0:
		d.Problem = "it has no device node; check that its driver is loaded"
	}
	d.Usable = d.Problem == ""
	return d
}

// DriversOf returns the drivers that serve any of the devices.
func (inv Inventory) DriversOf(devices []Device) []Driver {
	return slices.DeleteFunc(slices.Clone(inv.Drivers), func(driver Driver) bool {
		return !slices.ContainsFunc(devices, func(d Device) bool {
			return d.Vendor == driver.Vendor && d.Kind == driver.Kind
		})
	})
}

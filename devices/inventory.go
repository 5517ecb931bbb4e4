package devices

import (
	"slices"
)

// Inventory is what exists on a host.
type Inventory struct {
	// Devices are in the order of Kinds, then by index; MIG instances follow their GPU.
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

// Stat returns the inventory with Device.Stat applied to each device.
func (inv Inventory) Stat() Inventory {
	current := make([]Device, len(inv.Devices))
	for i, device := range inv.Devices {
		current[i] = device.Stat()
	}
	inv.Devices = current
	return inv
}

// Stat returns the device with its nodes as the host has them now, and sets Usable.
func (d Device) Stat() Device {
	var err error
	d.Nodes, err = statNodes(d.Nodes)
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

// Examine is the former name of Stat.
func (inv Inventory) Examine() Inventory { return inv.Stat() }

// Examine is the former name of Stat.
func (d Device) Examine() Device { return d.Stat() }

// DriversOf returns the drivers that serve any of the devices.
func (inv Inventory) DriversOf(devices []Device) []Driver {
	return slices.DeleteFunc(slices.Clone(inv.Drivers), func(driver Driver) bool {
		return !slices.ContainsFunc(devices, func(d Device) bool {
			return d.Vendor == driver.Vendor && d.Kind == driver.Kind
		})
	})
}

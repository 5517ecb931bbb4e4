package assign

import (
	"errors"
	"fmt"
	"slices"

	"accelgate/devices"
	"accelgate/executor/internal/confine"
	"accelgate/executor/internal/job"
	"accelgate/internal/inventory"
	"accelgate/internal/sys/tool"
)

// loadInventory returns the inventory, with the nodes as they are now. It is empty where the executor is installed alone,
// which then knows devices only by number, as Hadoop's does.
func loadInventory(n *job.Node) (devices.Inventory, error) {
	inv, err := inventory.Load(n.Config)
	if errors.Is(err, tool.ErrMissing) && !n.Config.Defines("device") && !n.Config.Defines("discovery") {
		return devices.Inventory{}, nil
	}
	return inv.Stat(), err
}

func hasKind(inv devices.Inventory, kind devices.Kind) bool {
	return slices.ContainsFunc(inv.Devices, func(d devices.Device) bool { return d.Kind == kind })
}

// stateName names a device in the job state. Unlike its index, the name outlasts a change of the inventory.
func stateName(device devices.Device) string {
	switch {
	case device.Slice != nil && len(device.Nodes) > 1:
		return device.Nodes[1].Source() // the first node is its GPU's
	case len(device.Nodes) > 0:
		return device.Nodes[0].Source()
	}
	return device.String()
}

func numbersOf(nodes []devices.Node) []confine.Number {
	var numbers []confine.Number
	for _, node := range nodes {
		if node.Major != 0 { // a missing node has no numbers
			numbers = append(numbers, confine.Number{Major: node.Major, Minor: node.Minor, Block: node.Block})
		}
	}
	return numbers
}

// numbersAt stats the device nodes at host paths.
func numbersAt(paths []string) ([]confine.Number, error) {
	nodes := make([]devices.Node, len(paths))
	for i, path := range paths {
		var err error
		if nodes[i], err = (devices.Node{Path: path}).Stat(); err != nil {
			return nil, fmt.Errorf("a device that a plugin passes in: %w", err)
		}
	}
	return numbersOf(nodes), nil
}

// covers reports whether the list has the device, or has the GPU that it is a MIG instance of.
func covers(list []devices.Device, device devices.Device) bool {
	return slices.ContainsFunc(list, func(d devices.Device) bool { return d.Key() == device.Key() || d.Key() == device.PhysicalKey() })
}

// numbersOfDevices lists the nodes of all that the list covers.
func numbersOfDevices(inv devices.Inventory, list []devices.Device) []confine.Number {
	var numbers []confine.Number
	for _, device := range inv.Devices {
		if covers(list, device) {
			numbers = append(numbers, numbersOf(device.Nodes)...)
		}
	}
	return numbers
}

// numbersToDeny lists the nodes of the withheld devices, but for those that another device needs too.
func numbersToDeny(inv devices.Inventory, withheld []devices.Device) []confine.Number {
	var kept []confine.Number
	for _, device := range inv.Devices {
		if !covers(withheld, device) {
			kept = append(kept, numbersOf(device.Nodes)...)
		}
	}
	return confine.Without(numbersOfDevices(inv, withheld), kept)
}

// devicesAt lists the devices that any of the nodes belongs to. A control node that several physical
// devices list belongs to none. Where a MIG instance's own node is given, its GPU's node means that instance.
func devicesAt(inv devices.Inventory, numbers []confine.Number) (found []devices.Device) {
	for _, number := range numbers {
		var whole, instances []devices.Device
		for _, device := range inv.Devices {
			switch {
			case !slices.Contains(numbersOf(device.Nodes), number):
			case device.Slice == nil:
				whole = append(whole, device)
			default:
				instances = append(instances, device)
			}
		}
		switch {
		case len(whole) == 0:
			found = append(found, instances...)
		case len(whole) == 1:
			found = append(found, whole...)
		default: // a device is still known by its first node
			found = append(found, slices.DeleteFunc(whole, func(d devices.Device) bool { return numbersOf(d.Nodes)[0] != number })...)
		}
	}
	return slices.DeleteFunc(slices.Clone(inv.Devices), func(d devices.Device) bool {
		return !d.In(found) || d.Slice == nil && slices.ContainsFunc(found, func(f devices.Device) bool {
			return f.Slice != nil && f.PhysicalKey() == d.Key()
		})
	})
}

func intersect(a, b []confine.Number) bool {
	return slices.ContainsFunc(a, func(number confine.Number) bool { return slices.Contains(b, number) })
}

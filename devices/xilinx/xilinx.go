// Package xilinx finds the FPGA cards that XRT drives.
package xilinx

import (
	"cmp"
	"fmt"
	"slices"

	"accelgate/devices"
	"accelgate/internal/inventory/sysfs"
)

// Discover lists the cards below root. A card has a user's PCI function and,
// outside a virtual machine, a manager's in the same slot.
func Discover(dir string) devices.Inventory {
	root := sysfs.Root(dir)
	inv := devices.Inventory{Watch: []devices.Watch{root.Watch("/dev/dri")}}
	functions := slices.DeleteFunc(root.Functions(), func(f sysfs.Function) bool { return !f.IsXilinx() })
	for _, function := range functions {
		sameSlot := slices.DeleteFunc(slices.Clone(functions), func(f sysfs.Function) bool { return f.Slot() != function.Slot() })
		if isUser(root, function, sameSlot) {
			inv.Devices = append(inv.Devices, readCard(root, function, sameSlot))
		}
	}
	return inv
}

func isUser(root sysfs.Root, function sysfs.Function, sameSlot []sysfs.Function) bool {
	marked := func(f sysfs.Function) bool { return root.Exists(f.Dir + "/user_pf") }
	if marked(function) {
		return true
	}
	// With no driver there is no mark. Of a card's functions, the user's is the last.
	_, known := function.Family()
	return known && function.DrivenBy("xocl") && function == sameSlot[len(sameSlot)-1] && !slices.ContainsFunc(sameSlot, marked)
}

func readCard(root sysfs.Root, user sysfs.Function, sameSlot []sysfs.Function) devices.Device {
	first := func(pattern string) string {
		if files := root.Glob(user.Dir + pattern); len(files) > 0 {
			return root.Text(files[0])
		}
		return ""
	}
	card := devices.Device{
		Kind: devices.FPGA, Vendor: "xilinx", PCI: user.Address, ID: first("/xmc.u*/serial_num"),
		Model: cmp.Or(first("/rom*/VBNV"), fmt.Sprintf("Xilinx FPGA %04x", user.Device)),
	}
	if card.Nodes, _ = root.DRMNodes(user.Dir); len(card.Nodes) == 0 {
		card.Problem = user.Lacks("xocl")
		return card
	}
	if len(root.Glob(user.Dir+"/dma.qdma.u*")) > 0 {
		domain, routing := sysfs.Location(user.Address)
		card.Nodes = append(card.Nodes, root.OptionalNode(fmt.Sprintf("/dev/xfpga/dma.qdma.u%d.0", domain<<16|routing)))
	}
	for _, manager := range sameSlot {
		if instance, ok := root.Int(manager.Dir + "/instance"); ok && root.Exists(manager.Dir+"/mgmt_pf") {
			card.Nodes = append(card.Nodes, root.OptionalNode(fmt.Sprintf("/dev/xclmgmt%d", instance), "reprogram"))
		}
	}
	return card
}

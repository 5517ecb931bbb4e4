// Package xilinx finds the FPGAs that XRT drives.
package xilinx

import (
	"cmp"
	"fmt"
	"slices"

	"accelgate/devices"
	"accelgate/internal/inventory/sysfs"
)

// Discover lists the FPGAs below root. An FPGA has a user PCI function and,
// outside a virtual machine, a management function in the same slot.
func Discover(dir string) devices.Inventory {
	root := sysfs.Root(dir)
	inv := devices.Inventory{Watch: []devices.Watch{root.Watch("/dev/dri")}}
	functions := slices.DeleteFunc(root.Functions(), func(f sysfs.Function) bool { return !f.IsXilinx() })
	for _, function := range functions {
		sameSlot := slices.DeleteFunc(slices.Clone(functions), func(f sysfs.Function) bool { return f.Slot() != function.Slot() })
		if isUser(root, function, sameSlot) {
			inv.Devices = append(inv.Devices, readFPGA(root, function, sameSlot))
		}
	}
	return inv
}

func isUser(root sysfs.Root, function sysfs.Function, sameSlot []sysfs.Function) bool {
	marked := func(f sysfs.Function) bool { return root.Exists(f.Dir + "/user_pf") }
	if marked(function) {
		return true
	}
	// With no driver there is no mark. The user function is the last in its slot.
	_, known := function.Family()
	return known && function.DrivenBy("xocl") && function == sameSlot[len(sameSlot)-1] && !slices.ContainsFunc(sameSlot, marked)
}

func readFPGA(root sysfs.Root, user sysfs.Function, sameSlot []sysfs.Function) devices.Device {
	first := func(pattern string) string {
		if files := root.Glob(user.Dir + pattern); len(files) > 0 {
			return root.Text(files[0])
		}
		return ""
	}
	fpga := devices.Device{
		Kind: devices.FPGA, Vendor: "xilinx", PCI: user.Address, ID: first("/xmc.u*/serial_num"),
		Model: cmp.Or(first("/rom*/VBNV"), fmt.Sprintf("Xilinx FPGA %04x", user.Device)),
	}
	if fpga.Nodes, _ = root.DRMNodes(user.Dir); len(fpga.Nodes) == 0 {
		fpga.Problem = user.Lacks("xocl")
		return fpga
	}
	if len(root.Glob(user.Dir+"/dma.qdma.u*")) > 0 {
		domain, routing := sysfs.Location(user.Address)
		fpga.Nodes = append(fpga.Nodes, root.OptionalNode(fmt.Sprintf("/dev/xfpga/dma.qdma.u%d.0", domain<<16|routing)))
	}
	for _, manager := range sameSlot {
		if instance, ok := root.Int(manager.Dir + "/instance"); ok && root.Exists(manager.Dir+"/mgmt_pf") {
			fpga.Nodes = append(fpga.Nodes, root.OptionalNode(fmt.Sprintf("/dev/xclmgmt%d", instance), "reprogram"))
		}
	}
	return fpga
}

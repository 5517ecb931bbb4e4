// Package intel finds Intel's GPUs and FPGAs.
package intel

import (
	"fmt"
	"slices"
	"strings"

	"accelgate/devices"
	"accelgate/internal/inventory/sysfs"
)

const vendor = "intel"

// DiscoverGPUs lists the GPUs below root that i915 or xe drives.
func DiscoverGPUs(dir string) devices.Inventory {
	root := sysfs.Root(dir)
	inv := devices.Inventory{Watch: []devices.Watch{root.Watch("/dev/dri")}}
	for _, function := range root.Functions("/sys/class/drm/card*/device") {
		driven := function.Driver == "i915" || function.Driver == "xe"
		if family, _ := function.Family(); driven || family.Vendor == vendor && family.Kind == devices.GPU && function.Driver == "" {
			inv.Devices = append(inv.Devices, readGPU(root, function))
		}
	}
	return inv
}

func readGPU(root sysfs.Root, function sysfs.Function) devices.Device {
	gpu := devices.Device{Kind: devices.GPU, Vendor: vendor, PCI: function.Address,
		Model: fmt.Sprintf("Intel GPU %04x", function.Device)}
	// Intel puts a processor's graphics, and their virtual functions, at device 2 of the first bus.
	gpu.Integrated = strings.HasPrefix(function.Address, "0000:00:02.")
	render, display := root.DRMNodes(function.Dir)
	if len(render) == 0 {
		gpu.Problem = function.Lacks("i915 or xe")
		return gpu
	}
	gpu.Nodes = slices.Concat(render, display)
	// Intel's compute runtime finds its GPUs by these names.
	for _, link := range root.Glob("/dev/dri/by-path/pci-" + function.Address + "-*") {
		gpu.Nodes = append(gpu.Nodes, root.OptionalNode(link))
	}
	if count, _ := root.Int(function.Dir + "/sriov_numvfs"); count > 0 {
		gpu.Problem = fmt.Sprintf("it is split into %d virtual functions; ask for one of those", count)
	}
	return gpu
}

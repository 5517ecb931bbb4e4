// Package amd finds the GPUs that amdgpu drives, and their compute partitions.
package amd

import (
	"cmp"
	"fmt"
	"path"
	"slices"

	"accelgate/devices"
	"accelgate/internal/inventory/sysfs"
)

const vendor = "amd"

// Discover lists the GPUs below root. Each compute partition is a GPU of its
// own, as it is to ROCm.
func Discover(dir string) devices.Inventory {
	root := sysfs.Root(dir)
	inv := devices.Inventory{Watch: []devices.Watch{root.Watch("/dev/dri")}}
	agents := readTopology(root)
	for _, function := range root.Functions("/sys/module/amdgpu/drivers/pci:amdgpu/*:*") {
		family, _ := function.Family()
		if function.Driver == "amdgpu" || family.Vendor == vendor && function.Driver == "" {
			inv.Devices = append(inv.Devices, readGPU(root, function, agents)...)
		}
	}
	if len(inv.Devices) > 0 {
		// A GPU too old to compute on has no /dev/kfd, and still renders.
		inv.Drivers = []devices.Driver{{
			Vendor: vendor, Kind: devices.GPU, Version: root.Text("/sys/module/amdgpu/version"),
			Nodes: []devices.Node{root.OptionalNode("/dev/kfd")},
		}}
		inv.Watch = append(inv.Watch, root.WatchContent(topologyDir+"/generation_id"))
	}
	return inv
}

func readGPU(root sysfs.Root, function sysfs.Function, agents []agent) []devices.Device {
	memory, _ := root.Int(function.Dir + "/mem_info_vram_total")
	gpu := devices.Device{
		Kind: devices.GPU, Vendor: vendor, PCI: function.Address, MemoryBytes: uint64(max(memory, 0)),
		Model: cmp.Or(root.Text(function.Dir+"/product_name"), fmt.Sprintf("AMD GPU %04x", function.Device)),
	}
	render, display := root.DRMNodes(function.Dir)
	if len(render) == 0 {
		gpu.Problem = function.Lacks("amdgpu")
		return []devices.Device{gpu}
	}
	gpu.Nodes = slices.Concat(render, display)
	at := slices.IndexFunc(agents, func(a agent) bool { return a.renderNode() == render[0].Path })
	if at < 0 {
		return []devices.Device{gpu}
	}
	first := agents[at]
	gpu.ID, gpu.Links = first.id(), first.links(agents)
	found := []devices.Device{gpu}
	for _, other := range agents {
		platform := root.Glob(fmt.Sprintf("/sys/devices/platform/amdgpu_xcp*/drm/renderD%d", other.renderMinor))
		if other.slot != first.slot || len(platform) == 0 {
			continue
		}
		partition := gpu
		render, display := root.DRMNodes(path.Dir(path.Dir(platform[0])))
		partition.Nodes, partition.MemoryBytes, partition.ID = slices.Concat(render, display), other.memory, other.id()
		if partition.ID != "" && partition.ID == gpu.ID { // older kernels give them all the GPU's
			partition.ID += fmt.Sprintf("-p%d", len(found))
		}
		found[0].MemoryBytes = first.memory
		found = append(found, partition)
	}
	return found
}

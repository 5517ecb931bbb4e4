// Package amd finds the GPUs that amdgpu drives, and their compute partitions.
package amd

import (
	"cmp"
	"fmt"
	"os"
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

// Activity returns how busy each GPU below root is now, by PCI address.
func Activity(dir string) map[string]devices.Activity {
	root, found := sysfs.Root(dir), map[string]devices.Activity{}
	for _, function := range root.Glob("/sys/module/amdgpu/drivers/pci:amdgpu/*:*") {
		var activity devices.Activity
		if percent, ok := root.Int(function + "/gpu_busy_percent"); ok {
			activity.UtilizationPercent = &percent
		}
		if used, ok := root.Int(function + "/mem_info_vram_used"); ok {
			activity.MemoryUsedBytes = new(uint64(max(used, 0)))
		}
		found[path.Base(function)] = activity
	}
	return found
}

// isAPU reports whether the GPU is a processor's own graphics. The third byte of gpu_metrics is the
// format's revision, which is 1 for discrete GPUs and Instinct accelerators, and 2 or 3 for APUs.
func isAPU(root sysfs.Root, function sysfs.Function) bool {
	metrics, _ := os.ReadFile(root.Path(function.Dir + "/gpu_metrics"))
	return len(metrics) > 2 && (metrics[2] == 2 || metrics[2] == 3)
}

func readGPU(root sysfs.Root, function sysfs.Function, agents []agent) []devices.Device {
	memory, _ := root.Int(function.Dir + "/mem_info_vram_total")
	gpu := devices.Device{
		Kind: devices.GPU, Vendor: vendor, PCI: function.Address, MemoryBytes: uint64(max(memory, 0)),
		Model: cmp.Or(root.Text(function.Dir+"/product_name"), fmt.Sprintf("AMD GPU %04x", function.Device)),
	}
	gpu.Integrated = isAPU(root, function)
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

// Package devices holds the plain values of accelgate's pipeline: what exists
// (Inventory), what is asked for (Request) and what a workload gets (Plan).
package devices

import (
	"slices"
	"strconv"
	"strings"
)

// Kind is a class of accelerator. Indices count within a kind.
type Kind string

// The kinds that can be requested.
const (
	GPU  Kind = "gpu"
	FPGA Kind = "fpga"
)

// Kinds lists every kind, in the order of an inventory.
func Kinds() []Kind { return []Kind{GPU, FPGA} }

// Device is one accelerator, or one MIG instance of a GPU.
type Device struct {
	Kind Kind `json:"kind"`
	// Index counts from 0 within the kind. A MIG instance has its GPU's index.
	Index int `json:"index"`
	// Slice is a MIG instance's index within its GPU, and nil for a physical device.
	Slice *int `json:"slice,omitempty"`
	// Vendor is nvidia, amd, intel, xilinx, or what a script or the config says.
	Vendor string `json:"vendor"`
	Model  string `json:"model"`
	// ID names the device across reboots: a UUID, a serial or a tool's name.
	ID string `json:"id"`
	// PCI is the address in the form that ParsePCI returns, or empty.
	PCI string `json:"pci"`
	// Minor is the vendor's minor number, and nil if unknown. It is not the index.
	Minor       *int   `json:"minor"`
	MemoryBytes uint64 `json:"memory_bytes"`
	NUMANode    *int   `json:"numa_node"`
	// Name is the vendor tool's name for the device, such as acl0.
	Name string `json:"name"`
	// Parent is the ID of a MIG instance's GPU.
	Parent string `json:"parent"`
	// Nodes belong to this device only, except that a MIG instance also lists its
	// GPU's node. Nodes that all of a vendor's devices need belong to its Driver.
	Nodes []Node `json:"nodes"`
	// Usable is set by Inventory.Stat; a provider sets only Problem.
	Usable bool `json:"usable"`
	// Problem says why the device cannot be granted. A provider need not
	// report a missing node: Stat finds that anew at each start.
	Problem string `json:"problem"`
	// Integrated marks a processor's own graphics, which counts leave alone on a host that has another GPU.
	Integrated bool `json:"integrated,omitempty"`
	// Bridges are the PCI addresses above the device, from the root port down.
	Bridges []string `json:"bridges,omitempty"`
	// Links counts direct links (NVLink, XGMI) by the peer's PCI address.
	Links map[string]int `json:"links,omitempty"`
}

// Activity is how busy a device is at one moment. A field is nil if the vendor does not tell it.
type Activity struct {
	UtilizationPercent *int    `json:"utilization_percent,omitempty"`
	MemoryUsedBytes    *uint64 `json:"memory_used_bytes,omitempty"`
}

// String is the request that names the device: gpu=0, or gpu=0:1 for a MIG instance.
func (d Device) String() string {
	name := string(d.Kind) + "=" + strconv.Itoa(d.Index)
	if d.Slice != nil {
		name += ":" + strconv.Itoa(*d.Slice)
	}
	return name
}

// Item is the part of a request that names the device by its index.
func (d Device) Item() Item { return Item{Kind: d.Kind, First: d.Index, Last: d.Index, Slice: d.Slice} }

// Key tells the devices of one inventory apart, and can be compared with ==.
type Key struct {
	kind            Kind
	index, instance int
}

// Key identifies the device within its inventory.
func (d Device) Key() Key {
	if d.Slice == nil {
		return d.PhysicalKey()
	}
	return Key{d.Kind, d.Index, *d.Slice}
}

// PhysicalKey is the Key of a MIG instance's GPU, and any other device's own Key.
func (d Device) PhysicalKey() Key { return Key{d.Kind, d.Index, -1} }

// In reports whether a list from the same inventory has the device.
func (d Device) In(list []Device) bool {
	return slices.ContainsFunc(list, func(other Device) bool { return other.Key() == d.Key() })
}

// Names is the request that asks for just these devices, such as gpu=1,fpga=0.
func Names(list []Device) string {
	names := make([]string, len(list))
	for i, device := range list {
		names[i] = device.String()
	}
	return strings.Join(names, ",")
}

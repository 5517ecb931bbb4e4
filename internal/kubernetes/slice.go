package kubernetes

import (
	"fmt"
	"math"
	"slices"
	"strings"

	resource "k8s.io/api/resource/v1"
	quantity "k8s.io/apimachinery/pkg/api/resource"
	"k8s.io/dynamic-resource-allocation/deviceattribute"
	"k8s.io/dynamic-resource-allocation/resourceslice"

	"accelgate/config"
	"accelgate/devices"
	"accelgate/internal/grant"
	"accelgate/internal/inventory/sysfs"
	"accelgate/internal/text/printable"
)

// deviceName is a device's name in a ResourceSlice, such as gpu-0, or gpu-0-mig-1.
func deviceName(device devices.Device) string {
	return strings.NewReplacer("=", "-", ":", "-mig-").Replace(device.String())
}

// slicesOf describes the devices that the scheduler may allocate now.
func slicesOf(cfg *config.Config, inv devices.Inventory) ([]resourceslice.Slice, error) {
	offered, err := grant.Offered(cfg, inv)
	if err != nil {
		return nil, err
	}
	described := make([]resource.Device, len(offered))
	for i, device := range offered {
		described[i] = describe(device, sysfs.Root(cfg.Discovery.Root).PCIeRoot(device.PCI))
	}
	var all []resourceslice.Slice
	for chunk := range slices.Chunk(described, resource.ResourceSliceMaxDevices) {
		all = append(all, resourceslice.Slice{Devices: chunk})
	}
	if len(all) == 0 {
		return []resourceslice.Slice{{}}, nil // an empty slice shows that the driver runs, and has nothing to offer
	}
	return all, nil
}

// describe gives every device each text attribute, even an empty one, because a selector fails on an attribute that is absent.
func describe(device devices.Device, pcieRoot string) resource.Device {
	number := func(value int) resource.DeviceAttribute { return resource.DeviceAttribute{IntValue: new(int64(value))} }
	attributes := map[resource.QualifiedName]resource.DeviceAttribute{
		"kind": text(string(device.Kind)), "index": number(device.Index), "id": text(device.ID),
		"vendor": text(device.Vendor), "model": text(device.Model), "pci": text(device.PCI),
		"mig": {BoolValue: new(device.Slice != nil)},
	}
	if device.NUMANode != nil {
		attributes["numaNode"] = number(*device.NUMANode)
	}
	if pcieRoot != "" {
		attributes[deviceattribute.StandardDeviceAttributePCIeRoot] = text(pcieRoot)
	}
	memory := quantity.NewQuantity(int64(min(device.MemoryBytes, math.MaxInt64)), quantity.BinarySI)
	return resource.Device{
		Name: deviceName(device), Attributes: attributes,
		Capacity: map[resource.QualifiedName]resource.DeviceCapacity{"memory": {Value: *memory}},
	}
}

// text cuts a value to the API's limit. A longer one would get the whole slice refused.
func text(value string) resource.DeviceAttribute {
	value = printable.Line(fmt.Sprintf("%.*s", resource.DeviceAttributeMaxValueLength, value))
	return resource.DeviceAttribute{StringValue: new(strings.ToValidUTF8(value[:min(len(value), resource.DeviceAttributeMaxValueLength)], ""))}
}

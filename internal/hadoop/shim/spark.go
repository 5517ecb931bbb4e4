package shim

import (
	"slices"
	"strconv"

	"golang.org/x/sys/unix"

	"accelgate/devices"
	"accelgate/internal/hadoop/numbering"
)

// SparkResource is the output of a Spark discovery script: the devices that this process may open.
// They are numbered from 0, since CUDA skips the devices that it cannot open.
func SparkResource(inventory devices.Inventory, kind devices.Kind) (string, error) {
	resource := struct {
		Name      devices.Kind `json:"name"`
		Addresses []string     `json:"addresses"`
	}{Name: kind, Addresses: []string{}}
	for _, o := range numbering.Offer(inventory.Devices, kind) {
		if nodes := o.Device.Nodes; len(nodes) > 0 && !slices.ContainsFunc(nodes, refused) {
			resource.Addresses = append(resource.Addresses, strconv.Itoa(len(resource.Addresses)))
		}
	}
	return jsonLine(resource)
}

// refused asks the device cgroup without opening the node, which would wake the device.
// Graphics nodes do not count, since a compute job may not be in the group that owns them.
func refused(node devices.Node) bool {
	return !node.Optional && len(node.Capabilities) == 0 && unix.Access(node.Source(), unix.R_OK|unix.W_OK) != nil
}

package shim

import (
	"encoding/json"
	"slices"
	"strconv"

	"golang.org/x/sys/unix"

	"accelgate/devices"
	"accelgate/internal/hadoop/numbering"
)

// SparkResource is the output of a Spark discovery script: the cards that this process may open.
// They are counted from 0, since CUDA passes over those that it is refused.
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
	text, err := json.Marshal(resource)
	return string(text) + "\n", err
}

// refused asks the device cgroup without an open, which would wake the card.
// Nodes for graphics do not count: a job that only computes may lack their group.
func refused(node devices.Node) bool {
	return !node.Optional && len(node.Capabilities) == 0 && unix.Access(node.Source(), unix.R_OK|unix.W_OK) != nil
}

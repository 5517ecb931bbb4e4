// Package shim prints the inventory in the forms that the NodeManager and Spark read.
// Nothing here needs root.
package shim

import (
	"fmt"
	"strings"

	"accelgate/devices"
	"accelgate/internal/hadoop/numbering"
)

// Host is what a host can give to YARN.
type Host struct {
	Inventory devices.Inventory // after Stat
	Allowed   devices.Request   // policy.allowed
}

// list returns the devices that YARN may schedule. An empty list is an error only if discovery failed.
func (h Host) list(kind devices.Kind) ([]numbering.Offered, error) {
	listed := numbering.OfferAllowed(h.Inventory, h.Allowed, kind)
	if len(listed) == 0 && len(h.Inventory.Problems) > 0 {
		return nil, fmt.Errorf("no %s was found: %s", kind, strings.Join(h.Inventory.Problems, "; "))
	}
	return listed, nil
}

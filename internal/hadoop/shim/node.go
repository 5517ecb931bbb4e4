// Package shim prints the inventory in the forms that the NodeManager and Spark read.
// Nothing here needs root.
package shim

import (
	"fmt"
	"strings"

	"accelgate/devices"
	"accelgate/internal/hadoop/numbering"
)

// Node is what a host can give to YARN.
type Node struct {
	Inventory devices.Inventory // examined
	Allowed   devices.Request   // policy.allowed
}

// offer takes an empty list for an error only where discovery failed.
func (n Node) offer(kind devices.Kind) ([]numbering.Offered, error) {
	offered := numbering.OfferAllowed(n.Inventory, n.Allowed, kind)
	if len(offered) == 0 && len(n.Inventory.Problems) > 0 {
		return nil, fmt.Errorf("no %s was found: %s", kind, strings.Join(n.Inventory.Problems, "; "))
	}
	return offered, nil
}

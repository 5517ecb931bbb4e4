package fallback

// The NodeManager never excludes a device that it does not manage, so a module call leaves such a
// device to every job (YARN-10248). This file tells those devices from a job's own.

import (
	"slices"

	"accelgate/devices"
	"accelgate/executor/internal/job"
	"accelgate/internal/hadoop/numbering"
)

// FilterManaged drops the candidates that an operator's list leaves out. It also returns every device
// that YARN is known to manage. seen are the numbers that module calls have excluded so far.
func FilterManaged(scheme numbering.Scheme, candidates []devices.Device,
	allowed, listed, seen []int,
) (kept, managed []devices.Device) {
	// A list that lacks a number which the NodeManager has used is not the list that it runs with.
	if len(without(seen, listed)) > 0 {
		listed = nil
	}
	kept = slices.Clone(candidates)
	for _, list := range [][]int{allowed, listed} {
		if _, named := scheme.Split(list); len(list) > 0 {
			kept = slices.DeleteFunc(kept, func(device devices.Device) bool { return !device.In(named) })
		}
	}
	_, managed = scheme.Split(slices.Concat(seen, listed))
	return kept, managed
}

// Numbers lists the devices that the plugin manages, if its settings say which they are.
func (p Plugin) Numbers(n *job.Node, inv devices.Inventory, kind devices.Kind) (numbers []int) {
	for _, item := range p.Listed {
		numbers = append(numbers, item.Minor)
	}
	if len(numbers) == 0 && p.UsesShim {
		for _, offered := range shimList(n, inv, kind) {
			numbers = append(numbers, offered.Number)
		}
	}
	return numbers
}

// shimList is what accelgate's discovery script prints.
func shimList(n *job.Node, inv devices.Inventory, kind devices.Kind) []numbering.Offered {
	return numbering.OfferAllowed(inv, n.Config.AllowedDevices(), kind)
}

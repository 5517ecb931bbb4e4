package devices

import (
	"slices"
	"strconv"
	"strings"
)

// Match returns the devices that the item names, usable or not. For all and
// for a count, those are every device of the kind, MIG instances included. complete
// is false when a named index, MIG instance or id does not exist.
func (inv Inventory) Match(item Item) (matched []Device, complete bool) {
	scope := inv.scope(item)
	if item.All || item.Count > 0 {
		return scope, true
	}
	if item.ID != "" {
		matched = matchID(scope, item.ID)
		return matched, len(matched) > 0
	}
	// A vendor's environment variable skips other vendors' devices, as its own tools do.
	skipped := 0
	for _, device := range inv.Devices {
		switch {
		case device.Kind != item.Kind:
		case !item.covers(device):
			if device.Slice == nil {
				skipped++
			}
		case device.Index-skipped >= item.First && device.Index-skipped <= item.Last && sameInstance(device.Slice, item.Slice):
			matched = append(matched, device)
		}
	}
	return matched, len(matched) == item.Last-item.First+1
}

func (inv Inventory) scope(item Item) []Device {
	return slices.DeleteFunc(slices.Clone(inv.Devices), func(d Device) bool { return !item.covers(d) })
}

// covers lets a device of no stated vendor answer to any vendor's environment variable.
func (item Item) covers(d Device) bool {
	return d.Kind == item.Kind && (item.Vendor == "" || d.Vendor == "" || d.Vendor == item.Vendor)
}

func matchID(scope []Device, id string) []Device {
	address, isAddress := ParsePCI(id)
	for _, matches := range []func(Device) bool{
		func(d Device) bool { return strings.EqualFold(d.ID, id) },
		func(d Device) bool { return strings.EqualFold(d.Name, id) },
		func(d Device) bool { return isAddress && d.PCI == address && d.Slice == nil },
		func(d Device) bool { return d.Vendor == "amd" && sameHex(strings.TrimPrefix(d.ID, "GPU-"), id) },
	} {
		if at := slices.IndexFunc(scope, matches); at >= 0 {
			return scope[at : at+1]
		}
	}
	// Swarm's set-ups shorten a UUID to its first group, which serves while only one GPU begins so.
	if id = strings.ToLower(id); strings.HasPrefix(id, "gpu-") && len(id) >= len("gpu-01234567") {
		scope = slices.DeleteFunc(scope, func(d Device) bool { return !strings.HasPrefix(strings.ToLower(d.ID), id+"-") })
		if len(scope) == 1 {
			return scope
		}
	}
	return nil
}

// sameHex compares two hexadecimal numbers. AMD's toolkit writes a GPU's unique id with 0x, or bare.
func sameHex(a, b string) bool {
	first, firstErr := strconv.ParseUint(a, 16, 64)
	second, secondErr := strconv.ParseUint(strings.TrimPrefix(strings.ToLower(b), "0x"), 16, 64)
	return firstErr == nil && secondErr == nil && first == second
}

func sameInstance(a, b *int) bool {
	return a == nil && b == nil || a != nil && b != nil && *a == *b
}

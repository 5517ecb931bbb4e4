package grant

import (
	"slices"

	"accelgate/devices"
)

const (
	maxStoredRequest = 2048
	// Qualifiers let a tenant spell "all" in any number of ways too.
	maxStoredItems = 8
)

// storedRequest is the text that the ledger keeps of a request. A tenant can spell one device in
// thousands of ways, and every start reads the ledger. So a long request is replaced by its
// equivalent in index ranges, whose length depends only on the number of devices.
func storedRequest(inv devices.Inventory, request devices.Request) string {
	if text := request.String(); len(text) <= maxStoredRequest {
		return text
	}
	var short devices.Request
	named := map[devices.Key]devices.Qualifiers{}
	for _, item := range request {
		if item.Count == 0 && !item.All {
			// These qualifiers say how the devices are held. Any others have done their work once the request is accepted.
			held := devices.Qualifiers{Exclusive: item.Qualifiers.Exclusive, Share: item.Qualifiers.Share}
			matched, _ := inv.Match(item) // a request with an unknown device is refused, and never stored
			for _, device := range matched {
				if !named[device.Key()].Exclusive {
					named[device.Key()] = held
				}
			}
		} else if len(short) < maxStoredItems && !slices.Contains(short, item) {
			short = append(short, item)
		}
	}
	var ranges devices.Request
	for _, device := range inv.Devices {
		item := device.Item()
		qualifiers, isNamed := named[device.Key()]
		item.Qualifiers = qualifiers
		switch last := len(ranges) - 1; {
		case !isNamed:
		case last >= 0 && continues(ranges[last], item):
			ranges[last].Last++
		default:
			ranges = append(ranges, item)
		}
	}
	return append(short, ranges...).String()
}

// continues reports whether an index is the one that follows a range.
func continues(before, next devices.Item) bool {
	return before.Kind == next.Kind && before.Last+1 == next.First && before.Slice == nil && next.Slice == nil &&
		before.Qualifiers == next.Qualifiers
}

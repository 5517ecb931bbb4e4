package shim

import (
	"cmp"
	"encoding/json"
	"fmt"
	"maps"
	"math"
	"slices"

	"accelgate/devices"
	"accelgate/internal/grant/topology"
	"accelgate/internal/hadoop/numbering"
)

// pluginDevice is a device as accelgate.yarn.InventoryPlugin reads it. The NodeManager knows it by its first node.
type pluginDevice struct {
	Number int    `json:"number"` // as the stock plugins know it, so that a running job's record can be translated
	Path   string `json:"path"`
	Major  uint32 `json:"major"`
	Minor  uint32 `json:"minor"`
	PCI    string `json:"pci"`
}

// PluginDevices lists, as JSON, the devices of a kind that the request names and the policy allows.
// A drained device is listed, since it may be resumed and YARN asks only at its start. One with no node is not.
func (h Host) PluginDevices(kind devices.Kind, among devices.Request) (string, error) {
	var named []devices.Device
	for _, item := range among {
		matched, complete := h.Inventory.Match(item)
		if item.Kind != kind || item.Count > 0 || !complete {
			return "", fmt.Errorf("%s does not name %ss of this host; give indices or ids from `accelgate list`, or %[2]s=all", item, kind)
		}
		named = append(named, matched...)
	}
	listed, err := h.list(kind)
	if err != nil {
		return "", err
	}
	entries := []pluginDevice{}
	for _, o := range listed {
		if nodes := o.Device.Nodes; o.Device.In(named) && len(nodes) > 0 && nodes[0].Major != 0 {
			entries = append(entries, pluginDevice{o.Number, nodes[0].Source(), nodes[0].Major, nodes[0].Minor, o.Device.PCI})
		}
	}
	return jsonLine(entries)
}

// Choose returns, as JSON, count of the numbers that YARN has free. It takes devices in order of cost,
// and the best connected among those of equal cost. A number that no longer names a device comes last.
func (h Host) Choose(kind devices.Kind, count int, free []int, costs map[devices.Key]int) (string, error) {
	free = slices.Compact(slices.Sorted(slices.Values(free)))
	if count < 1 || count > len(free) {
		return "", fmt.Errorf("cannot choose %d of %d devices; give a count from 1 to the number of free devices", count, len(free))
	}
	byNumber := map[int]devices.Device{}
	for _, o := range numbering.Offer(h.Inventory.Devices, kind) {
		byNumber[o.Number] = o.Device
	}
	byCost := map[int][]int{}
	for _, number := range free {
		cost := math.MaxInt
		if device, known := byNumber[number]; known {
			cost = costs[device.Key()]
		}
		byCost[cost] = append(byCost[cost], number)
	}
	var chosen []int
	for _, cost := range slices.Sorted(maps.Keys(byCost)) {
		numbers := byCost[cost]
		if len(chosen) == count {
			break
		}
		// Pick prefers the first of equally good sets, which should be the one with the lowest indices.
		slices.SortStableFunc(numbers, func(a, b int) int { return cmp.Compare(byNumber[a].Index, byNumber[b].Index) })
		var candidates []devices.Device
		for _, number := range numbers {
			candidates = append(candidates, byNumber[number])
		}
		for _, i := range topology.Pick(candidates, min(len(numbers), count-len(chosen))) {
			chosen = append(chosen, numbers[i])
		}
	}
	return jsonLine(chosen)
}

func jsonLine[T any](value T) (string, error) {
	text, err := json.Marshal(value)
	return string(text) + "\n", err
}

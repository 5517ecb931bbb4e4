package discovery

import (
	"bytes"
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"slices"

	"accelgate/devices"
	"accelgate/internal/inventory/hostview"
	"accelgate/internal/inventory/sysfs"
	"accelgate/internal/sys/safefs"
)

// lastKnown is the last known device list: what each provider found at the previous refresh.
//
// A failed script, or a GPU that drops off the PCI bus, does not say what is missing. If the second of
// three GPUs vanished, gpu=2 would become gpu=1 under running jobs. With this list, gpu=1 stays in the
// inventory as unusable, and gpu=2 keeps its index.
type lastKnown struct {
	// Settings are the discovery settings at the time. Under other settings the list is ignored.
	Settings string `json:"settings"`
	Boot     string `json:"boot"`
	// Physical has the PCI addresses of the devices that are not virtual functions.
	Physical []string                    `json:"cards"`
	Devices  map[string][]devices.Device `json:"devices"`
}

// keepIndices adds to each result, as unusable, the devices that have gone missing from it.
func keepIndices(h host, results []result) {
	path, settings := filepath.Join(h.DataDir, "roster.json"), h.Discovery
	now := lastKnown{
		Settings: fmt.Sprintf("%q %q", settings.Providers, []string{settings.Root, settings.NvidiaSMI, settings.AOCL, settings.Script}),
		Boot:     h.root.Text("/proc/sys/kernel/random/boot_id"),
		Devices:  map[string][]devices.Device{},
	}
	var last lastKnown
	saved, err := os.ReadFile(path)
	if err != nil || json.Unmarshal(saved, &last) != nil || last.Settings != now.Settings {
		last = lastKnown{}
	}
	if last.Boot == now.Boot { // between boots, devices are removed on purpose
		now.Physical = last.Physical
	}
	for i := range results {
		found, name := &results[i], results[i].names[0]
		if name == "static" { // the config always lists these
			continue
		}
		if last.Boot == now.Boot {
			found.restoreMinors(last.Devices[name])
		}
		found.Devices = append(found.Devices, found.missing(last.Devices[name], now.Physical, path)...)
		for _, device := range found.Devices {
			now.Devices[name] = append(now.Devices[name], device)
			if !found.numbers && isPhysical(h.root, device.PCI) && !slices.Contains(now.Physical, device.PCI) {
				now.Physical = append(now.Physical, device.PCI)
			}
		}
	}
	content, err := json.Marshal(now)
	changed := err == nil && !bytes.Equal(content, saved) && (saved != nil || len(now.Devices) > 0)
	if changed && hostview.Check(h.DataDir) == nil {
		// Only root can save it, and discovery must work for everyone.
		_ = safefs.MkdirAll(h.DataDir)
		_ = safefs.WriteFile(path, content, 0o644)
	}
}

// restoreMinors gives a failed GPU that no longer reports its minor number the one that it had. Its node
// still exists and must be denied, and a NodeManager recovers a job by that number.
func (r result) restoreMinors(last []devices.Device) {
	for _, old := range last {
		hasMinor := func(d devices.Device) bool { return d.Minor != nil && *d.Minor == *old.Minor }
		if old.Slice != nil || old.Minor == nil || slices.ContainsFunc(r.Devices, hasMinor) {
			continue
		}
		for i, device := range r.Devices {
			if device.Problem != "" && device.Minor == nil && sameAddress(device, old) {
				r.Devices[i].Minor, r.Devices[i].Nodes = old.Minor, old.Nodes
			}
		}
	}
}

// missing returns the devices of last that are gone but keep their indices, each with the reason.
func (r result) missing(last []devices.Device, onBus []string, path string) []devices.Device {
	present := groupByPhysical(r.Devices, r.numbers)
	taken := make([]bool, len(present))
	var kept []devices.Device
	for _, old := range groupByPhysical(last, r.numbers) {
		// A healthy device that has fewer partitions than before has lost nothing.
		if findSame(present, taken, old.Device) >= 0 ||
			slices.ContainsFunc(present, func(c physicalDevice) bool { return c.Problem == "" && sameAddress(c.Device, old.Device) }) {
			continue
		}
		switch {
		case len(r.Problems) > 0:
			old.Problem = r.Problems[0]
		case !r.numbers && slices.Contains(onBus, old.PCI):
			old.Problem = fmt.Sprintf("it has left the PCI bus or its driver since boot; "+
				"reboot, or delete %s and run accelgate refresh to renumber the devices", path)
		default:
			continue
		}
		kept = append(append(kept, old.Device), old.instances...)
	}
	return kept
}

// isPhysical is false for virtual functions, which operators create and remove.
func isPhysical(root sysfs.Root, address string) bool {
	dir := sysfs.Bus + "/" + address
	return address != "" && root.Exists(dir) && !root.Exists(dir+"/physfn")
}

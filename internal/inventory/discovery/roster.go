package discovery

import (
	"bytes"
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"slices"

	"accelgate/devices"
	"accelgate/internal/inventory/sysfs"
	"accelgate/internal/sys/safefs"
)

// A roster is what each provider found last time. A script that fails, or a card
// that leaves the bus, says nothing of what is missing; without the roster, the
// indices after it would move to other cards, under running jobs.
type roster struct {
	// Settings are those that it was made under; it is void under others.
	Settings string `json:"settings"`
	Boot     string `json:"boot"`
	// Cards are the addresses of the devices that were physical cards on the bus.
	Cards   []string                    `json:"cards"`
	Devices map[string][]devices.Device `json:"devices"`
}

// keepPlaces adds to each finding, as unusable, the devices that it has lost.
func keepPlaces(h host, findings []finding) {
	path, settings := filepath.Join(h.DataDir, "roster.json"), h.Discovery
	now := roster{
		Settings: fmt.Sprintf("%q %q", settings.Providers, []string{settings.Root, settings.NvidiaSMI, settings.AOCL, settings.Script}),
		Boot:     h.root.Text("/proc/sys/kernel/random/boot_id"),
		Devices:  map[string][]devices.Device{},
	}
	var last roster
	saved, err := os.ReadFile(path)
	if err != nil || json.Unmarshal(saved, &last) != nil || last.Settings != now.Settings {
		last = roster{}
	}
	if last.Boot == now.Boot { // between boots, cards are taken out on purpose
		now.Cards = last.Cards
	}
	for i := range findings {
		found, name := &findings[i], findings[i].names[0]
		if name == "static" { // the config is its roster
			continue
		}
		if last.Boot == now.Boot {
			found.recallNodes(last.Devices[name])
		}
		found.Devices = append(found.Devices, found.lost(last.Devices[name], now.Cards, path)...)
		for _, device := range found.Devices {
			now.Devices[name] = append(now.Devices[name], device)
			if !found.numbers && isPhysical(h.root, device.PCI) && !slices.Contains(now.Cards, device.PCI) {
				now.Cards = append(now.Cards, device.PCI)
			}
		}
	}
	if content, err := json.Marshal(now); err == nil && !bytes.Equal(content, saved) && (saved != nil || len(now.Devices) > 0) {
		// Only root can save it, and discovery must work for everyone.
		_ = os.MkdirAll(h.DataDir, 0o755)
		_ = safefs.WriteFile(path, content, 0o644)
	}
}

// recallNodes gives a card that no longer tells its minor the one that it had. Its node
// is still there to be denied, and a NodeManager recovers a job by that number.
func (f finding) recallNodes(last []devices.Device) {
	for _, old := range last {
		hasMinor := func(d devices.Device) bool { return d.Minor != nil && *d.Minor == *old.Minor }
		if old.Slice != nil || old.Minor == nil || slices.ContainsFunc(f.Devices, hasMinor) {
			continue
		}
		for i, device := range f.Devices {
			if device.Problem != "" && device.Minor == nil && sameAddress(device, old) {
				f.Devices[i].Minor, f.Devices[i].Nodes = old.Minor, old.Nodes
			}
		}
	}
}

// lost returns the devices of last that should keep their places, each with the reason.
func (f finding) lost(last []devices.Device, onBus []string, path string) []devices.Device {
	present := cardsOf(f.Devices, f.numbers)
	taken := make([]bool, len(present))
	var kept []devices.Device
	for _, old := range cardsOf(last, f.numbers) {
		// A healthy card that has fewer partitions than before has lost nothing.
		if findSame(present, taken, old.Device) >= 0 ||
			slices.ContainsFunc(present, func(c card) bool { return c.Problem == "" && sameAddress(c.Device, old.Device) }) {
			continue
		}
		switch {
		case len(f.Problems) > 0:
			old.Problem = f.Problems[0]
		case !f.numbers && slices.Contains(onBus, old.PCI):
			old.Problem = fmt.Sprintf("it has left the PCI bus or its driver since boot; reboot, or delete %s and run accelgate refresh to count anew", path)
		default:
			continue
		}
		kept = append(append(kept, old.Device), old.slices...)
	}
	return kept
}

// isPhysical is false for virtual functions, which operators make and unmake.
func isPhysical(root sysfs.Root, address string) bool {
	dir := sysfs.Bus + "/" + address
	return address != "" && root.Exists(dir) && !root.Exists(dir+"/physfn")
}

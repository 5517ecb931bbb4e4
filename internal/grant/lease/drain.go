package lease

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"path/filepath"
	"slices"
	"time"

	"accelgate/config"
	"accelgate/devices"
	"accelgate/internal/sys/safefs"
)

const drainsVersion = 1

// Drain keeps one device from being granted, until it is resumed.
type Drain struct {
	// These are the device's, from when it was drained.
	Kind   devices.Kind `json:"kind"`
	Index  int          `json:"index"`
	Slice  *int         `json:"slice,omitempty"`
	ID     string       `json:"id"`
	PCI    string       `json:"pci,omitempty"`
	Parent string       `json:"parent,omitempty"`

	Reason string    `json:"reason"`
	User   string    `json:"user"`
	Since  time.Time `json:"since"`
}

// DrainList is every drain of a host.
type DrainList []Drain

type drainsFile struct {
	Version int       `json:"version"`
	Drains  DrainList `json:"drains"`
}

// Device is the drained device as it was then; it may have gone since.
func (d Drain) Device() devices.Device {
	return devices.Device{Kind: d.Kind, Index: d.Index, Slice: d.Slice, ID: d.ID, PCI: d.PCI, Parent: d.Parent}
}

// Is reports whether this is the drained device. A drain follows the device's id, not
// its index. A failing device may not report its id, and then the PCI address decides.
func (d Drain) Is(device devices.Device) bool {
	hasID := func(id, pci string) bool { return id != "" && id != pci }
	switch {
	case d.Kind != device.Kind || (d.Slice == nil) != (device.Slice == nil):
		return false
	case hasID(d.ID, d.PCI) && hasID(device.ID, device.PCI):
		return d.ID == device.ID
	case d.PCI != "" && device.PCI != "" && d.Slice == nil:
		return d.PCI == device.PCI
	}
	return d.Device().String() == device.String()
}

func (d Drain) isInstanceOf(gpu devices.Device) bool { return d.Parent != "" && d.Parent == gpu.ID }

// Of returns the drain that keeps a device out of service: its own, its GPU's,
// or one of its MIG instances'.
func (list DrainList) Of(device devices.Device) (Drain, bool) {
	for _, drain := range list {
		gpu := devices.Device{Kind: device.Kind, Index: device.Index, ID: device.Parent, PCI: device.PCI}
		if drain.Is(device) || device.Slice != nil && drain.Is(gpu) || drain.isInstanceOf(device) {
			return drain, true
		}
	}
	return Drain{}, false
}

func drainsPath(cfg *config.Config) string { return filepath.Join(cfg.DataDir, "drains.json") }

// Drains reads the drains. Any user may.
func Drains(cfg *config.Config) (DrainList, error) {
	data, err := readFile(drainsPath(cfg))
	if errors.Is(err, fs.ErrNotExist) {
		return nil, nil
	} else if err != nil {
		return nil, fmt.Errorf("the list of drained devices cannot be read: %w", err)
	}
	var file drainsFile
	if err = json.Unmarshal(data, &file); err == nil && file.Version != drainsVersion {
		err = fmt.Errorf("it has format version %d, and this accelgate reads version %d", file.Version, drainsVersion)
	}
	if err != nil {
		return nil, fmt.Errorf("the list of drained devices %w: %w; remove %s, then drain them again", ErrUnreadable, err, drainsPath(cfg))
	}
	return file.Drains, nil
}

// DrainDevices drains devices. Draining one again changes only its reason.
func DrainDevices(cfg *config.Config, list []devices.Device, user, reason string) error {
	user, reason = plain(user, maxLabel), plain(reason, maxAuditText)
	return changeDrains(cfg, list, event{Event: "drain", User: user, Reason: reason}, func(drains DrainList) DrainList {
		for _, d := range list {
			if at := slices.IndexFunc(drains, func(drain Drain) bool { return drain.Is(d) }); at >= 0 {
				drains[at].Reason = cmp.Or(reason, drains[at].Reason)
				continue
			}
			now := time.Now().UTC().Truncate(time.Second)
			drains = append(drains, Drain{d.Kind, d.Index, d.Slice, d.ID, d.PCI, d.Parent, reason, user, now})
		}
		return drains
	})
}

// ResumeDevices ends the drains of devices and of their MIG instances, and returns those left.
func ResumeDevices(cfg *config.Config, list []devices.Device, user string) (left DrainList, err error) {
	err = changeDrains(cfg, list, event{Event: "resume", User: plain(user, maxLabel)}, func(drains DrainList) DrainList {
		left = slices.DeleteFunc(drains, func(drain Drain) bool {
			return slices.ContainsFunc(list, func(d devices.Device) bool { return drain.Is(d) || drain.isInstanceOf(d) })
		})
		return left
	})
	return left, err
}

func changeDrains(cfg *config.Config, changed []devices.Device, logged event, change func(DrainList) DrainList) error {
	for _, device := range changed {
		logged.Devices = append(logged.Devices, device.String())
	}
	return locked(cfg, func(tx transaction) error {
		// The drains are on another filesystem than the transaction, so they need a lock that
		// is never taken over. Only an operator's commands hold it.
		lock, err := safefs.LockPath(filepath.Join(filepath.Dir(tx.dir), "drains.lock"), lockTimeout)
		if err != nil {
			return err
		}
		defer lock.Close()
		drains, err := Drains(cfg)
		if err != nil {
			return err
		}
		drains = change(drains)
		if err := audited(tx, auditPath(cfg), []event{logged}, func() error { return saveDrains(cfg, drains) }); err != nil {
			return fmt.Errorf("the drains were not changed: %w; check that %s and %s have free space", err, cfg.DataDir, cfg.StateDir)
		}
		if ledger, err := Read(cfg); err == nil {
			ledger.WakeFirst()
		}
		return nil
	})
}

func saveDrains(cfg *config.Config, drains DrainList) error {
	data, err := json.MarshalIndent(drainsFile{drainsVersion, drains}, "", "  ")
	if err != nil {
		return err
	}
	if err := safefs.MkdirAll(cfg.DataDir); err != nil {
		return err
	}
	return safefs.WriteFileDurable(drainsPath(cfg), append(data, '\n'), 0o644)
}

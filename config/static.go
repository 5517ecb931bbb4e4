package config

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"slices"
	"strings"

	"github.com/BurntSushi/toml"

	"accelgate/devices"
)

// CheckDevices reports the first mistake in the [[device]] tables. A missing device node
// is not a mistake: its device is listed as unusable.
func (c *Config) CheckDevices() error {
	_, err := c.StaticDevices()
	return err
}

// StaticDevices returns the [[device]] tables as devices, or their first mistake.
func (c *Config) StaticDevices() ([]devices.Device, error) {
	if c.devicesErr != nil {
		return nil, c.source.explainValue(c.devicesErr, true)
	}
	if at := slices.IndexFunc(c.source.unknown, func(k toml.Key) bool { return isUnder(k, "device") }); at >= 0 {
		return nil, c.source.unknownKey(c.source.unknown[at])
	}
	var found []devices.Device
	for n, table := range c.Devices {
		device, key, err := c.staticDevice(table)
		if err == nil {
			key, err = c.checkDistinct(device, found)
		}
		if err != nil {
			return nil, c.source.ErrorOn(c.deviceLine(n, key), fmt.Errorf("device.%s: %w", key, err))
		}
		found = append(found, device)
	}
	return found, nil
}

// staticDevice also returns the key that its error is about.
func (c *Config) staticDevice(table StaticDevice) (device devices.Device, key string, err error) {
	device = devices.Device{
		Kind:   devices.Kind(strings.ToLower(strings.TrimSpace(string(table.Kind)))),
		Vendor: strings.ToLower(strings.TrimSpace(table.Vendor)),
		ID:     strings.TrimSpace(table.ID), Name: strings.TrimSpace(table.Name), Model: strings.TrimSpace(table.Model),
		NUMANode: table.NUMANode,
	}
	if !slices.Contains(devices.Kinds(), device.Kind) {
		return device, "kind", fmt.Errorf(`%.60q is not a kind of device; write kind = "gpu" or "fpga"`, table.Kind)
	}
	if table.Index == nil || *table.Index < 0 || *table.Index > devices.MaxIndex {
		return device, "index", fmt.Errorf("each device needs an index from 0 to %d; write index = 0 for the first of its kind",
			devices.MaxIndex)
	}
	device.Index = *table.Index
	var isAddress bool
	if device.PCI, isAddress = devices.ParsePCI(strings.TrimSpace(table.PCI)); table.PCI != "" && !isAddress {
		return device, "pci", fmt.Errorf(`%.60q is not a PCI address; write it as "0000:3b:00.0"`, table.PCI)
	}
	if len(table.Nodes) == 0 {
		return device, "nodes", errors.New(`each device needs a node; write nodes = ["/dev/NAME"]`)
	}
	for _, entry := range table.Nodes {
		node := c.Node(entry)
		if err := checkAbsolute(node.Source()); err != nil {
			return device, "nodes", err
		}
		if info, err := os.Stat(node.Source()); err == nil && info.Mode()&fs.ModeDevice == 0 {
			return device, "nodes", fmt.Errorf("%q is not a device node; name a character or block device", node.Source())
		}
		device.Nodes = append(device.Nodes, node)
	}
	return device, "", nil
}

func (c *Config) checkDistinct(device devices.Device, earlier []devices.Device) (key string, err error) {
	for n, other := range earlier {
		switch {
		case other.Kind != device.Kind:
		case other.Index == device.Index:
			return "index", fmt.Errorf("%s index %d is repeated from line %d; give each its own",
				device.Kind, device.Index, c.deviceLine(n, "index"))
		case device.ID != "" && strings.EqualFold(other.ID, device.ID):
			return "id", fmt.Errorf("%q is repeated from line %d; give each its own", device.ID, c.deviceLine(n, "id"))
		}
	}
	return "", nil
}

// deviceLine is the line of a key in the nth table, or else of that table.
func (c *Config) deviceLine(n int, key string) int {
	table, line := -1, 0
	for k, keyLine := range c.source.Keys() {
		if len(k) == 1 && isUnder(k, "device") {
			if table++; table <= n {
				line = keyLine
			}
		} else if table == n && isUnder(k, "device."+key) {
			line = keyLine
		}
	}
	return line
}

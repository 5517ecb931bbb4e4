// Package slurm describes a node's devices to Slurm, learns which of them Slurm gave a job, and leases those.
package slurm

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"accelgate/devices"
)

// GresLines returns a line of gres.conf for each device. Slurm numbers a kind's devices by their files' names, so that is their order.
func GresLines(list []devices.Device) (lines []string) {
	list = slices.Clone(list)
	slices.SortStableFunc(list, func(a, b devices.Device) int {
		first, second := filesOf(a)[0], filesOf(b)[0]
		return cmp.Or(strings.Compare(string(b.Kind), string(a.Kind)), compareNumbered(first, second))
	})
	for _, device := range list {
		files, key := filesOf(device), "File"
		if len(files) > 1 {
			key = "MultipleFiles"
		}
		lines = append(lines, fmt.Sprintf("Name=%s %s=%s", device.Kind, key, strings.Join(files, ",")))
	}
	return lines
}

// compareNumbered puts /dev/nvidia2 before /dev/nvidia10.
func compareNumbered(a, b string) int {
	const digits = "0123456789"
	return cmp.Or(strings.Compare(strings.TrimRight(a, digits), strings.TrimRight(b, digits)), cmp.Compare(len(a), len(b)), strings.Compare(a, b))
}

// filesOf lists the nodes that every job on the device needs.
func filesOf(device devices.Device) (files []string) {
	for _, node := range device.Nodes {
		if !node.Optional && len(node.Capabilities) == 0 {
			files = append(files, node.Source())
		}
	}
	if len(files) == 0 {
		return []string{""}
	}
	return files
}

// Describable says why gres.conf cannot list a device.
func Describable(device devices.Device) error {
	switch files := filesOf(device); {
	case device.Slice != nil:
		return fmt.Errorf("%s is left out, because it is a MIG instance", device)
	case files[0] == "" || strings.ContainsAny(strings.Join(files, ""), " \t\n\"#,[]\\"):
		return fmt.Errorf("%s is left out, because gres.conf cannot name its nodes %q", device, files)
	}
	return nil
}

// Numbered maps Slurm's index of each kind to the device, by the lines that GresLines wrote. A device that is gone has no Kind.
func Numbered(gresConf string, inv devices.Inventory) map[devices.Kind][]devices.Device {
	numbered := map[devices.Kind][]devices.Device{}
	for line := range strings.Lines(gresConf) {
		line = strings.TrimSpace(line)
		for _, kind := range devices.Kinds() {
			if !strings.HasPrefix(line, "Name="+string(kind)+" ") {
				continue
			}
			var found devices.Device
			if at := slices.IndexFunc(inv.Devices, func(d devices.Device) bool { return GresLines([]devices.Device{d})[0] == line }); at >= 0 {
				found = inv.Devices[at]
			}
			numbered[kind] = append(numbered[kind], found)
		}
	}
	return numbered
}

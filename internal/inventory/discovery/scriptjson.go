package discovery

import (
	"encoding/json"
	"errors"
	"fmt"
	"path"
	"slices"
	"strings"

	"accelgate/devices"
	"accelgate/internal/inventory/sysfs"
)

// scripted uses pointers to distinguish an omitted "index" or "usable" from 0 and false.
type scripted struct {
	devices.Device
	Index  *int  `json:"index"`
	Usable *bool `json:"usable"`
}

func parseJSONScript(output string) ([]devices.Device, error) {
	var printed struct {
		Devices *[]scripted `json:"devices"`
	}
	if err := json.Unmarshal([]byte(output), &printed); err != nil {
		return nil, explainJSON(output, err)
	}
	if printed.Devices == nil {
		return nil, errors.New(`it has no "devices" list; print what accelgate list --json prints`)
	}
	var found []devices.Device
	for n, entry := range *printed.Devices {
		device, err := entry.check()
		if err != nil {
			return nil, fmt.Errorf("devices[%d]: %w", n, err)
		}
		found = append(found, device)
	}
	return found, nil
}

func explainJSON(output string, err error) error {
	line := func(offset int64) int { return 1 + strings.Count(output[:min(int(offset), len(output))], "\n") }
	if syntax, ok := errors.AsType[*json.SyntaxError](err); ok {
		return fmt.Errorf("line %d is not JSON: %w; print anything else to stderr", line(syntax.Offset), err)
	}
	if wrong, ok := errors.AsType[*json.UnmarshalTypeError](err); ok {
		return fmt.Errorf("line %d: %q cannot be this %.60s; write it as accelgate list --json does",
			line(wrong.Offset), strings.ReplaceAll(wrong.Field, "Device.", ""), wrong.Value)
	}
	return err
}

func (s scripted) check() (devices.Device, error) {
	device := s.Device
	device.Kind = devices.Kind(strings.ToLower(strings.TrimSpace(string(s.Kind))))
	device.Vendor, device.ID = strings.ToLower(strings.TrimSpace(s.Vendor)), strings.TrimSpace(s.ID)
	device.Index, device.PCI = unnumbered, sysfs.Address(s.PCI)
	if s.Index != nil {
		device.Index = *s.Index
	}
	if s.Usable != nil && !*s.Usable && s.Problem == "" {
		device.Problem = "the discovery script says that it is unusable"
	}
	inRange := func(number *int) bool { return number == nil || *number >= 0 && *number <= devices.MaxIndex }
	switch {
	case !slices.Contains(devices.Kinds(), device.Kind):
		return device, fmt.Errorf(`%.60q is not a kind of device; write "kind": "gpu" or "fpga"`, s.Kind)
	case !inRange(s.Index) || !inRange(s.Slice):
		return device, fmt.Errorf("\"index\" and \"slice\" run from 0 to %d", devices.MaxIndex)
	case device.PCI == "" && strings.TrimSpace(s.PCI) != "":
		return device, fmt.Errorf(`%.60q is not a PCI address; write it as "0000:3b:00.0"`, s.PCI)
	}
	for i, node := range device.Nodes {
		node.Path, node.HostPath = strings.TrimSpace(node.Path), strings.TrimSpace(node.HostPath)
		if node.Path == "" && node.Major == 0 {
			return device, errors.New(`a node needs its "path", or its "major" and "minor"`)
		}
		for _, name := range []*string{&node.Path, &node.HostPath} {
			if *name == "" {
				continue
			}
			if !path.IsAbs(*name) || *name != plainText(*name) {
				return device, fmt.Errorf("%.200q is not a full path in plain text; start it with /", *name)
			}
			*name = path.Clean(*name)
		}
		device.Nodes[i] = node
	}
	return device, nil
}

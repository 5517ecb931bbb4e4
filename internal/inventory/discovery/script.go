package discovery

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"accelgate/devices"
	"accelgate/internal/inventory/vendortool"
)

const defaultScript = "/etc/accelgate/discover"

func discoverScript(ctx context.Context, h host) devices.Inventory {
	program := cmp.Or(h.Discovery.Script, h.root.Path(defaultScript))
	inv := devices.Inventory{Watch: []devices.Watch{{Path: program}}}
	if !h.requires("script", h.Discovery.Script) && !h.root.Exists(defaultScript) {
		return inv
	}
	output, err := vendortool.Text(ctx, "discovery.script", program, nil)
	if err == nil {
		if inv.Devices, err = parseScript(output); err != nil {
			err = fmt.Errorf("the output of %s: %w", program, err)
		}
	}
	if err != nil {
		inv.Problems = []string{"script: " + err.Error()}
	}
	for i := range inv.Devices {
		h.findNodes(&inv.Devices[i])
	}
	return inv
}

// findNodes turns the nodes that a script names, by path or by number, into the host's.
func (h host) findNodes(device *devices.Device) {
	var found []devices.Node
	for _, node := range device.Nodes {
		switch {
		case node.Path == "":
			numbered, exists := h.root.NodeByNumber(node.Major, node.Minor)
			if !exists {
				device.Problem = cmp.Or(device.Problem,
					fmt.Sprintf("no node in %s has the numbers %d:%d; load its driver or correct the script",
						h.root.Path("/dev"), node.Major, node.Minor))
				continue
			}
			node.Path, node.HostPath = numbered.Path, numbered.HostPath
		case node.HostPath == "":
			placed := h.Node(node.Path)
			node.Path, node.HostPath = placed.Path, placed.HostPath
		}
		found = append(found, node)
	}
	device.Nodes = found
}

// parseScript reads what `list --json` prints, or the line of a YARN FPGA
// script. A node that has no Path is known by its numbers.
func parseScript(output string) ([]devices.Device, error) {
	output = strings.TrimSpace(output)
	if output == "" {
		return nil, errors.New(`it is empty; for no devices, print {"devices":[]}`)
	}
	parse := parseYARNScript
	if strings.HasPrefix(output, "{") {
		parse = parseJSONScript
	}
	found, err := parse(output)
	if err != nil {
		return nil, err
	}
	if len(found) > devices.MaxIndex {
		return nil, fmt.Errorf("it has %d devices; the limit is %d", len(found), devices.MaxIndex)
	}
	return inOrder(found)
}

var (
	yarnEntryPattern = regexp.MustCompile(`^([\w.-]+)\s*/\s*(\d{1,4})\s*:\s*(\d{1,7})$`)
	boardPattern     = regexp.MustCompile(`^acl(\d{1,3})$`)
)

func parseYARNScript(output string) ([]devices.Device, error) {
	var found []devices.Device
	for entry := range strings.FieldsFuncSeq(output, func(r rune) bool { return r == ',' || r == '\n' || r == '\r' }) {
		if entry = strings.TrimSpace(entry); entry == "" {
			continue
		}
		parts := yarnEntryPattern.FindStringSubmatch(entry)
		if parts == nil {
			return nil, fmt.Errorf(`%.60q is neither {"devices":[…]} nor a device such as acl0/243:0; print anything else to stderr`, entry)
		}
		major, _ := strconv.ParseUint(parts[2], 10, 32)
		minor, _ := strconv.ParseUint(parts[3], 10, 32)
		device := devices.Device{
			Kind: devices.FPGA, Index: unnumbered, Name: parts[1], Minor: new(int(minor)),
			Nodes: []devices.Node{{Major: uint32(major), Minor: uint32(minor)}},
		}
		device.ID = device.Name
		if board := boardPattern.FindStringSubmatch(device.Name); board != nil {
			device.Index, _ = strconv.Atoi(board[1])
		}
		found = append(found, device)
	}
	if len(found) == 0 {
		return nil, errors.New(`it names no device; for no devices, print {"devices":[]}`)
	}
	return found, nil
}

// inOrder puts MIG instances after their GPU, and refuses two devices that one request would name.
func inOrder(found []devices.Device) ([]devices.Device, error) {
	instance := func(d devices.Device) int { return *cmp.Or(d.Slice, new(-1)) }
	slices.SortStableFunc(found, func(a, b devices.Device) int {
		return cmp.Or(cmp.Compare(a.Kind, b.Kind), cmp.Compare(a.Index, b.Index), cmp.Compare(instance(a), instance(b)))
	})
	seen := map[string]bool{}
	for _, device := range found {
		whole := devices.Device{Kind: device.Kind, Index: device.Index}
		id := fmt.Sprintf("the id %.60q", strings.ToLower(device.ID))
		switch {
		case device.Slice != nil && (device.Index == unnumbered || !seen[whole.String()]):
			return nil, fmt.Errorf("MIG instance %d has no GPU; print that too, and give both its index", *device.Slice)
		case device.Index != unnumbered && seen[device.String()]:
			return nil, fmt.Errorf("%s is repeated; give each device its own index", device)
		case device.ID != "" && seen[string(device.Kind)+id]:
			return nil, fmt.Errorf("%s is repeated; give each device its own", id)
		}
		seen[device.String()], seen[string(device.Kind)+id] = true, true
	}
	return found, nil
}

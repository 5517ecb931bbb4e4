package shim

import (
	"errors"
	"fmt"
	"strings"

	"accelgate/devices"
)

// fpgaName is made from the index, since aocl renumbers its devices when one fails, and recovery
// compares names. The NodeManager's pattern takes only a name that ends in 0, 1, 2 or 3.
func fpgaName(device devices.Device) string { return fmt.Sprintf("fpga%d_0", device.Index) }

// FPGAList is the output of an FPGA discovery script. The NodeManager refuses a newline after it.
func (h Host) FPGAList() (string, error) {
	listed, err := h.list(devices.FPGA)
	if err != nil {
		return "", err
	}
	if len(listed) == 0 {
		return "", errors.New("this host has no FPGA that policy.allowed permits; see `accelgate list`, " +
			"or take yarn.io/fpga out of yarn.nodemanager.resource-plugins")
	}
	var entries []string
	for _, o := range listed {
		var major uint32
		if len(o.Device.Nodes) > 0 {
			major = o.Device.Nodes[0].Major
		}
		entries = append(entries, fmt.Sprintf("%s/%d:%d", fpgaName(o.Device), major, o.Number))
	}
	return strings.Join(entries, ","), nil
}

// Diagnosis is the shim's output for `aocl diagnose`. Even with a discovery script, the NodeManager
// does not start unless that passes, so it passes even if a device has failed.
func (h Host) Diagnosis() (string, error) {
	list, err := h.FPGAList()
	if err != nil {
		return "", err
	}
	return "accelgate offers " + list + "\nDIAGNOSTIC_PASSED\n", nil
}

// AOCLName gives the real aocl's name for a device that FPGAList named.
func (h Host) AOCLName(name string) (string, error) {
	listed, err := h.list(devices.FPGA)
	if err != nil {
		return "", err
	}
	for _, o := range listed {
		switch {
		case fpgaName(o.Device) != name:
		case o.Device.Name == "":
			return "", fmt.Errorf(`%s has no name such as acl0; add "aocl" to discovery.providers, `+
				"or give its [[device]] a name", o.Device)
		default:
			return o.Device.Name, nil
		}
	}
	return "", fmt.Errorf("no FPGA is called %q; use a name that `accelgate yarn fpga-discovery` prints", name)
}

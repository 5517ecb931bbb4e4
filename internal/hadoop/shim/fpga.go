package shim

import (
	"errors"
	"fmt"
	"strings"

	"accelgate/devices"
)

// fpgaName is made from the index, since aocl renumbers its cards when one dies, and recovery
// compares names. The NodeManager's pattern takes only a name that ends in 0, 1, 2 or 3.
func fpgaName(card devices.Device) string { return fmt.Sprintf("fpga%d_0", card.Index) }

// FPGAList is the output of an FPGA discovery script. The NodeManager refuses a newline after it.
func (n Node) FPGAList() (string, error) {
	offered, err := n.offer(devices.FPGA)
	if err != nil {
		return "", err
	}
	if len(offered) == 0 {
		return "", errors.New("this host has no FPGA that policy.allowed permits; see `accelgate list`, " +
			"or take yarn.io/fpga out of yarn.nodemanager.resource-plugins")
	}
	var entries []string
	for _, o := range offered {
		var major uint32
		if len(o.Device.Nodes) > 0 {
			major = o.Device.Nodes[0].Major
		}
		entries = append(entries, fmt.Sprintf("%s/%d:%d", fpgaName(o.Device), major, o.Number))
	}
	return strings.Join(entries, ","), nil
}

// Diagnosis is the stand-in for `aocl diagnose`. Even with a discovery script, the NodeManager
// does not start unless that passes; so a dead card does not fail it.
func (n Node) Diagnosis() (string, error) {
	list, err := n.FPGAList()
	if err != nil {
		return "", err
	}
	return "accelgate offers " + list + "\nDIAGNOSTIC_PASSED\n", nil
}

// AOCLName gives the real aocl's name for a card that FPGAList named.
func (n Node) AOCLName(name string) (string, error) {
	offered, err := n.offer(devices.FPGA)
	if err != nil {
		return "", err
	}
	for _, o := range offered {
		switch {
		case fpgaName(o.Device) != name:
		case o.Device.Name == "":
			return "", fmt.Errorf(`%s has no name such as acl0; add "aocl" to discovery.providers, or give its [[device]] a name`, o.Device)
		default:
			return o.Device.Name, nil
		}
	}
	return "", fmt.Errorf("no FPGA is called %q; use a name that `accelgate yarn fpga-discovery` prints", name)
}

package assign

import (
	"fmt"
	"os"
	"strconv"
	"strings"

	"accelgate/devices"
	"accelgate/executor/internal/confine"
	"accelgate/executor/internal/job"
)

// The sizes of the kernel's device numbers.
const (
	MajorBits = 12
	MinorBits = 20
)

// ParseMinor reads a minor number.
func ParseMinor(text string) (int, error) {
	minor, err := strconv.ParseUint(text, 10, MinorBits)
	if err != nil {
		return 0, fmt.Errorf("%.40q is not a minor number", text)
	}
	return int(minor), nil
}

// ParseNumber reads MAJOR:MINOR.
func ParseNumber(text string) (devices.Node, error) {
	majorText, minorText, _ := strings.Cut(text, ":")
	major, majorErr := strconv.ParseUint(majorText, 10, MajorBits)
	minor, minorErr := strconv.ParseUint(minorText, 10, MinorBits)
	if majorErr != nil || minorErr != nil {
		return devices.Node{}, fmt.Errorf("%.40q is not MAJOR:MINOR", text)
	}
	return devices.Node{Major: uint32(major), Minor: uint32(minor)}, nil
}

// deniedNumbers returns the nodes of devices.denied-numbers.
func deniedNumbers(n *job.Node) ([]confine.Number, error) {
	if !n.Policy.Devices.Enabled {
		return nil, nil
	}
	var nodes []devices.Node
	for _, text := range n.Policy.Devices.DeniedNumbers {
		node, err := ParseNumber(text)
		if err != nil {
			return nil, fmt.Errorf("%s: devices.denied-numbers: %w", n.PolicyFile, err)
		}
		// The number does not say whether it is a block device. Hadoop asks sysfs too.
		_, err = os.Stat(fmt.Sprintf("/sys/dev/block/%d:%d", node.Major, node.Minor))
		node.Block = err == nil
		nodes = append(nodes, node)
	}
	return numbersOf(nodes), nil
}

// characterNumber takes numbers that were checked when they were parsed.
func characterNumber(major, minor int) confine.Number {
	return confine.Number{Major: uint32(major), Minor: uint32(minor)} //nolint:gosec // within MajorBits and MinorBits
}

package devices

import (
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"slices"

	"golang.org/x/sys/unix"
)

// ErrNoNode matches the error about a node that the host lacks.
var ErrNoNode = errors.New("missing")

// Node is a device file.
type Node struct {
	// Path is where a workload finds the node.
	Path string `json:"path"`
	// HostPath is where the host has it, when that is not Path.
	HostPath string `json:"host_path,omitempty"`
	Major    uint32 `json:"major"`
	Minor    uint32 `json:"minor"`
	// Block is false for a character device.
	Block bool `json:"block,omitempty"`
	// Optional nodes are left out of a plan when the host lacks them.
	Optional bool `json:"optional,omitempty"`
	// Capabilities, if any, keep the node to workloads that ask for one of
	// these driver capabilities.
	Capabilities []string `json:"capabilities,omitempty"`
}

// Source is the node's path on the host.
func (n Node) Source() string { return cmp.Or(n.HostPath, n.Path) }

// Type is the letter that cgroups and OCI specs use: c or b.
func (n Node) Type() string {
	if n.Block {
		return "b"
	}
	return "c"
}

// Rule is the cgroup rule that lets a workload use the node.
func (n Node) Rule() string {
	return fmt.Sprintf("%s %d:%d rw", n.Type(), n.Major, n.Minor)
}

// NumberedPath is where udev links the node, and how systemd names it.
func (n Node) NumberedPath() string {
	if n.Block {
		return fmt.Sprintf("/dev/block/%d:%d", n.Major, n.Minor)
	}
	return fmt.Sprintf("/dev/char/%d:%d", n.Major, n.Minor)
}

// Stat returns the node with the numbers that it has on the host now.
// Majors change between boots and driver loads, so no stored one is trusted.
func (n Node) Stat() (Node, error) {
	var stat unix.Stat_t
	if err := unix.Stat(n.Source(), &stat); errors.Is(err, fs.ErrNotExist) {
		return n, fmt.Errorf("node %q is %w; load its driver or correct the path", n.Source(), ErrNoNode)
	} else if err != nil {
		return n, fmt.Errorf("node %q: %w", n.Source(), err)
	}
	format := stat.Mode & unix.S_IFMT
	if format != unix.S_IFCHR && format != unix.S_IFBLK {
		return n, fmt.Errorf("node %q is not a device; name a character or block device", n.Source())
	}
	n.Block = format == unix.S_IFBLK
	n.Major, n.Minor = unix.Major(stat.Rdev), unix.Minor(stat.Rdev)
	return n, nil
}

// Examine is the former name of Stat.
func (n Node) Examine() (Node, error) { return n.Stat() }

// statNodes keeps a failed node in the list, so that it can be shown.
func statNodes(nodes []Node) (current []Node, first error) {
	current = make([]Node, 0, len(nodes))
	for _, node := range nodes {
		node, err := node.Stat()
		if err != nil && node.Optional {
			continue
		}
		current = append(current, node)
		first = cmp.Or(first, err)
	}
	return current, first
}

// serves reports whether a workload that asked for the wanted capabilities gets a node
// that is limited to the offered ones. A node with no such limit goes to every workload.
func serves(offered, wanted []string) bool {
	return len(offered) == 0 || slices.ContainsFunc(offered, func(c string) bool {
		return slices.Contains(wanted, c)
	})
}

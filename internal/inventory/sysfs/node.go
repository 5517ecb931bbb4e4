package sysfs

import (
	"fmt"
	"io/fs"
	"path"

	"accelgate/devices"
)

// Node is the node that a workload finds at name.
func (r Root) Node(name string) devices.Node {
	if r.Path(name) == name {
		return devices.Node{Path: name}
	}
	return devices.Node{Path: name, HostPath: r.Path(name)}
}

// OptionalNode is a node that a workload can do without. With capabilities, it
// goes only to workloads that ask for one of them.
func (r Root) OptionalNode(name string, capabilities ...string) devices.Node {
	node := r.Node(name)
	node.Optional, node.Capabilities = true, capabilities
	return node
}

// NodeByNumber finds the character node that has these numbers.
func (r Root) NodeByNumber(major, minor uint32) (devices.Node, bool) {
	named := r.Table(fmt.Sprintf("/sys/dev/char/%d:%d/uevent", major, minor), "=")["DEVNAME"]
	if node, ok := r.numbered(path.Join("/dev", named), major, minor); ok {
		return node, true
	}
	// Some board vendors' drivers tell sysfs nothing.
	for _, pattern := range []string{"/dev/*", "/dev/*/*"} {
		for _, name := range r.Glob(pattern) {
			if directory := path.Dir(name); directory == "/dev/shm" || directory == "/dev/fd" || !r.is(name, fs.ModeCharDevice) {
				continue
			}
			if node, ok := r.numbered(name, major, minor); ok {
				return node, true
			}
		}
	}
	return devices.Node{}, false
}

func (r Root) numbered(name string, major, minor uint32) (devices.Node, bool) {
	node, err := r.Node(name).Stat()
	return node, err == nil && !node.Block && node.Major == major && node.Minor == minor
}

// Watch makes an inventory stale when the file at name is replaced, or a directory's entries change.
func (r Root) Watch(name string) devices.Watch { return devices.Watch{Path: r.Path(name)} }

// WatchContent is Watch for /proc and /sys, whose timestamps do not change.
func (r Root) WatchContent(name string) devices.Watch {
	return devices.Watch{Path: r.Path(name), Content: true}
}

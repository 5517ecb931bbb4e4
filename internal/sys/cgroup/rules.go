package cgroup

import (
	"fmt"
	"os"

	"golang.org/x/sys/unix"

	"accelgate/devices"
)

// MaxNodes bounds one change, so that its program stays within what the kernel loads.
const MaxNodes = 8192

// Allow lets the processes of the open cgroup read and write the nodes, beside
// all that they could before.
func Allow(dir *os.File, nodes []devices.Node) error {
	return change(dir, nodes, allowV1, allowV2)
}

// Deny refuses the nodes to the processes of the open cgroup, beside all that
// was refused before.
func Deny(dir *os.File, nodes []devices.Node) error {
	return change(dir, nodes, denyV1, denyV2)
}

func change(dir *os.File, nodes []devices.Node, v1, v2 func(*os.File, []devices.Node) error) error {
	var err error
	switch version := VersionOf(int(dir.Fd())); {
	case version == 0:
		return fmt.Errorf("%q is not a cgroup; name a directory of the devices hierarchy, or of cgroup v2", dir.Name())
	case len(nodes) > MaxNodes:
		return fmt.Errorf("%d nodes are over the limit of %d for one cgroup", len(nodes), MaxNodes)
	case len(nodes) == 0:
	case version == 2:
		err = v2(dir, nodes)
	default:
		err = v1(dir, nodes)
	}
	if err != nil {
		return fmt.Errorf("device rules of cgroup %q: %w", dir.Name(), err)
	}
	return nil
}

func openIn(dir *os.File, name string, flags int) (*os.File, error) {
	fd, err := unix.Openat(int(dir.Fd()), name, flags|unix.O_NOFOLLOW|unix.O_CLOEXEC, 0)
	if err != nil {
		return nil, &os.PathError{Op: "open", Path: name, Err: err}
	}
	return os.NewFile(uintptr(fd), name), nil
}

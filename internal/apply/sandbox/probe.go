package sandbox

import (
	"context"
	"errors"
	"fmt"
	"os"

	"golang.org/x/sys/unix"

	"accelgate/devices"
	"accelgate/internal/sys/tool"
)

const nodeFormat = "%1s %d:%d"

// Probe starts a sandbox with no device, and fails unless the kernel refuses it each of the
// nodes, whose numbers must be current. It takes no lease, and leaves this process's descriptors and signals alone.
func Probe(ctx context.Context, stateDir string, denied []devices.Node) error {
	if err := Check(); err != nil {
		return err
	}
	if len(denied) == 0 {
		return errors.New("there is no device node to try")
	}
	self, err := os.Executable()
	if err != nil {
		return err
	}
	args := []string{probeVerb, stateDir}
	for _, node := range denied {
		args = append(args, fmt.Sprintf(nodeFormat, node.Type(), node.Major, node.Minor))
	}
	_, err = tool.Output(ctx, self, args...)
	return err
}

func probe(stateDir string, nodes []string) (code int, err error) {
	self, err := os.Executable()
	if err != nil {
		return 1, err
	}
	command, err := Inherit(append([]string{self, openVerb}, nodes...), nil, "")
	if err != nil {
		return 1, err
	}
	s, err := New(stateDir)
	if err != nil {
		return 1, err
	}
	exit, err := s.Run(devices.Plan{}, command)
	return exit.Code, err
}

// checkRefused runs inside. A copy of /dev/null must open, or a refusal would prove nothing.
func checkRefused(nodes []string) error {
	if _, err := open("c 1:3"); err != nil {
		return fmt.Errorf("a permitted device does not open in a sandbox: %w", err)
	}
	for _, node := range nodes {
		made, err := open(node)
		if !made {
			return err
		}
		if !errors.Is(err, unix.EPERM) {
			return fmt.Errorf("the kernel did not refuse the denied device %s", node)
		}
	}
	return nil
}

func open(node string) (made bool, err error) {
	const path = "/dev/.accelgate-probe"
	var kind string
	var major, minor uint32
	if _, err := fmt.Sscanf(node, nodeFormat, &kind, &major, &minor); err != nil {
		return false, fmt.Errorf("%q is not a device: %w", node, err)
	}
	mode := uint32(unix.S_IFCHR)
	if kind == "b" {
		mode = unix.S_IFBLK
	}
	if err := unix.Mknod(path, mode|0o600, int(unix.Mkdev(major, minor))); err != nil {
		return false, &os.PathError{Op: "mknod", Path: path, Err: err}
	}
	fd, err := unix.Open(path, unix.O_RDONLY|unix.O_NONBLOCK|unix.O_NOCTTY, 0)
	if err == nil {
		unix.Close(fd)
	}
	return true, errors.Join(err, os.Remove(path))
}

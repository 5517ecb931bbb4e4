package nvidia

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strconv"

	"golang.org/x/sys/unix"

	"accelgate/devices"
	"accelgate/internal/inventory/sysfs"
	"accelgate/internal/sys/proc"
	"accelgate/internal/sys/tool"
)

const (
	controlNode  = "/dev/nvidiactl"
	modesetNode  = "/dev/nvidia-modeset"
	uvmNode      = "/dev/nvidia-uvm"
	uvmToolsNode = "/dev/nvidia-uvm-tools"
)

func gpuNode(minor int) string { return fmt.Sprintf("/dev/nvidia%d", minor) }

func controlNodes(root sysfs.Root) []devices.Node {
	control := root.Node(controlNode)
	control.Optional = !root.Exists(procDir) // a tool may report GPUs that have no module here
	return []devices.Node{
		control, root.OptionalNode(uvmNode), root.OptionalNode(uvmToolsNode),
		root.OptionalNode(modesetNode, "graphics", "display"),
	}
}

// loadModules does what the first CUDA program on a host does and a container
// cannot. If it fails, the GPUs are listed with what they lack.
func loadModules(ctx context.Context, root sysfs.Root) {
	if root != "/" || !proc.HostRoot() {
		return
	}
	for _, module := range []struct{ name, flag string }{{"nvidia_uvm", "--unified-memory"}, {"nvidia_modeset", "--modeset"}} {
		if root.Exists("/sys/module/" + module.name) {
			continue
		}
		if program, err := tool.Find("nvidia-modprobe"); err == nil {
			_, _ = tool.Output(ctx, program, module.flag) // loads nvidia too
		} else if program, err := tool.Find("modprobe"); err == nil && root.Exists(procDir) {
			_, _ = tool.Output(ctx, program, module.name)
		}
	}
}

// makeNodes makes the nodes that udev does not, since the driver tells it nothing.
func makeNodes(root sysfs.Root, gpus []gpuInfo) error {
	settings := root.Table(paramsFile, ":")
	if settings["ModifyDeviceFiles"] == "0" || !proc.HostRoot() {
		return nil
	}
	var failures []error
	ensure := func(name string, minor int, settings map[string]string, drivers ...string) {
		if major, loaded := root.Major(drivers...); loaded && settings["DeviceFileModify"] != "0" {
			failures = append(failures, makeNode(root.Path(name), major, minor, settings))
		}
	}
	// Once the driver has had a user, a GPU's node that is missing was removed on purpose.
	if !root.Exists(controlNode) {
		for _, gpu := range gpus {
			if gpu.minor != unknown && !root.Exists(gpuNode(gpu.minor)) {
				ensure(gpuNode(gpu.minor), gpu.minor, settings, "nvidia", "nvidia-frontend")
			}
		}
		ensure(controlNode, 255, settings, "nvidia", "nvidia-frontend")
	}
	if root.Exists("/sys/module/nvidia_modeset") && !root.Exists(modesetNode) {
		ensure(modesetNode, 254, settings, "nvidia", "nvidia-frontend")
	}
	ensure(uvmNode, 0, nil, "nvidia-uvm")
	ensure(uvmToolsNode, 1, nil, "nvidia-uvm")
	for _, gpu := range gpus {
		for _, instance := range gpu.instances {
			capabilities, _ := capabilitiesOf(root, gpu.minor, instance) // the MIG instance is listed with that problem
			for _, capability := range capabilities {
				ensure(capability.node(), capability.minor, capability.settings, "nvidia-caps")
			}
		}
	}
	return cmp.Or(failures...)
}

// makeNode also replaces a node whose major an earlier load of the module gave it.
// The settings are the driver's, for the owner and the mode.
//
//nolint:gosec // device numbers come from the kernel, and settings are parsed as 32 bits
func makeNode(path string, major, minor int, settings map[string]string) error {
	number := unix.Mkdev(uint32(major), uint32(minor))
	var stat unix.Stat_t
	if unix.Stat(path, &stat) == nil && stat.Mode&unix.S_IFMT == unix.S_IFCHR && stat.Rdev == number {
		return nil
	}
	setting := func(name string, otherwise int) int {
		if value, err := strconv.ParseUint(settings[name], 10, 32); err == nil {
			return int(value)
		}
		return otherwise
	}
	temp := fmt.Sprintf("%s.%d", path, os.Getpid())
	err := os.MkdirAll(filepath.Dir(path), 0o755)
	if err == nil {
		err = unix.Mknod(temp, unix.S_IFCHR, int(number))
	}
	if err == nil {
		err = errors.Join(os.Chown(temp, setting("DeviceFileUID", 0), setting("DeviceFileGID", 0)),
			os.Chmod(temp, os.FileMode(setting("DeviceFileMode", 0o666)).Perm()))
	}
	if err == nil {
		err = os.Rename(temp, path)
	}
	if err != nil {
		_ = os.Remove(temp) // it may not have been made
		return fmt.Errorf("making the node %q: %w; make it with nvidia-modprobe", path, err)
	}
	return nil
}

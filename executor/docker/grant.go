package docker

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"

	"golang.org/x/sys/unix"

	"accelgate/devices"
	"accelgate/executor/internal/assign"
	"accelgate/internal/plan/driverfiles"
)

// How the NodeManager's nvidia-docker-v2 plugin marks a container that has GPUs.
const (
	gpuRuntime  = "nvidia"
	gpuVariable = "NVIDIA_VISIBLE_DEVICES="
)

// hints is what the command file says about devices. The plugin's GPU numbers are believed only on a first launch in
// script mode. In entry-point mode the job can write to the same environment file, and on a relaunch the saved numbers are stale.
func (l *launch) hints(nodes []string) assign.Hints {
	hints := assign.Hints{Nodes: nodes}
	for _, variable := range l.saved.Env {
		if indices, ok := strings.CutPrefix(variable, gpuVariable); ok && slices.Contains(l.list("runtime"), gpuRuntime) {
			hints.Possible, hints.Marked = true, true
			if !l.on("use-entry-point") && !l.relaunch {
				hints.Numbers = strings.Split(indices, ",")
			}
		}
	}
	return hints
}

// grant leases the container's devices. It returns the options that pass in their nodes; the plan has the rest.
func (l *launch) grant(mounts []mount) (options []string, err error) {
	var nodes, targets []string
	for _, device := range l.list("devices") {
		source, target, _ := strings.Cut(device, ":")
		node, err := l.tmpfs.PinDevice(source)
		if err != nil {
			return nil, err
		}
		nodes, targets = append(nodes, node), append(targets, target)
		options = append(options, "--device="+node+":"+target)
	}
	l.granted, err = l.plan(mounts, nodes)
	if err == nil && len(l.granted.Devices) > 0 {
		err = l.needTrust("devices")
	}
	if err != nil {
		return nil, err
	}
	for i, node := range l.granted.Nodes {
		if slices.Contains(targets, node.Path) {
			continue // a plugin passes it in
		}
		more, err := nodeOptions(node, filepath.Join(l.tmpfs.Dir, "node"+strconv.Itoa(i)))
		if err != nil {
			return nil, err
		}
		options = append(options, more...)
	}
	return options, nil
}

func (l *launch) plan(mounts []mount, pluginNodes []string) (devices.Plan, error) {
	image := driverfiles.Image{Root: filepath.Join(l.tmpfs.Dir, "image"), ReadOnly: true, Copy: true, Scratch: l.tmpfs.Dir}
	if err := os.Mkdir(image.Root, 0o755); err != nil {
		return devices.Plan{}, err
	}
	for _, m := range mounts {
		image.Mounts = append(image.Mounts, devices.Mount{Destination: m.target})
	}
	sample := func() (*driverfiles.Image, error) {
		if err := l.needTrust("devices"); err != nil {
			return nil, err
		}
		config, err := l.imageConfig()
		if err != nil {
			return nil, err
		}
		image.Env = slices.Concat(config.Env, l.saved.Env)
		return &image, l.sampleImage(driverfiles.Consulted(), image.Root)
	}
	plan, err := assign.Admit(l.node, l.job, assign.Container{LogDir: l.logDir, Hints: l.hints(pluginNodes), Image: sample})
	if err != nil {
		return plan, err
	}
	// The plan already mounts the loader files that were edited. Those that the image lacked were created in
	// the sample, which the container does not see, so they need mounts too.
	made, err := os.ReadDir(filepath.Join(image.Root, "etc"))
	if errors.Is(err, os.ErrNotExist) {
		return plan, nil
	}
	for _, file := range made {
		if path := "/etc/" + file.Name(); !slices.ContainsFunc(mounts, func(m mount) bool { return m.covers(path) }) {
			plan.AddMount(devices.Mount{Source: filepath.Join(image.Root, path), Destination: path})
		}
	}
	return plan, err
}

// nodeOptions hands Docker a copy of the device node that everyone may open. Docker keeps a node's owner and mode
// in the container, and the job's user is seldom in the host's video or render group.
func nodeOptions(node devices.Node, copyPath string) ([]string, error) {
	format := uint32(unix.S_IFCHR)
	if node.Block {
		format = unix.S_IFBLK
	}
	if err := unix.Mknod(copyPath, format, int(unix.Mkdev(node.Major, node.Minor))); err != nil {
		return nil, fmt.Errorf("copy the device node %q: %w", node.Source(), err)
	}
	options := []string{"--device=" + copyPath + ":" + node.Path + ":rw"}
	if strings.Contains(copyPath+node.Path, ":") { // as in a PCI address; --device cannot quote it
		options = []string{"--device-cgroup-rule=" + node.Rule(), mount{source: copyPath, target: node.Path, writable: true}.option()}
	}
	return options, os.Chmod(copyPath, 0o666) //nolint:gosec // only root and this container can reach the copy
}

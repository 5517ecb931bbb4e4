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

// claim is what the command says of devices. Only in script mode is the file of variables the plugin's
// alone: an entry point gets the job's own there too. A relaunch is allocated anew, and the record is not.
func (l *launch) claim() assign.Hints {
	var claim assign.Hints
	for _, device := range l.list("devices") {
		source, _, _ := strings.Cut(device, ":")
		claim.Nodes = append(claim.Nodes, source)
	}
	for _, variable := range l.variables {
		if indices, ok := strings.CutPrefix(variable, gpuVariable); ok && slices.Contains(l.list("runtime"), gpuRuntime) {
			claim.Possible = true
			if !l.on("use-entry-point") && l.made == nil {
				claim.Numbers = strings.Split(indices, ",")
			}
		}
	}
	return claim
}

// grant returns the options that bring the container's devices, and all of its variables.
func (l *launch) grant(config []string) (options, variables []string, err error) {
	plan, err := l.plan(config)
	if err == nil && len(plan.Devices) > 0 {
		err = l.needTrust("devices")
	}
	if err != nil {
		return nil, nil, err
	}
	l.granted = plan
	for i, node := range plan.Nodes {
		if slices.ContainsFunc(l.list("devices"), func(device string) bool { return strings.HasSuffix(device, ":"+node.Path) }) {
			continue // a plugin passes it in
		}
		more, err := nodeOptions(node, filepath.Join(l.stage.Dir, "node"+strconv.Itoa(i)))
		if err != nil {
			return nil, nil, err
		}
		options = append(options, more...)
	}
	for _, m := range plan.Mounts {
		options = append(options, mount{source: m.Source, target: m.Destination}.option())
	}
	return options, assign.Environment(l.variables, plan.Env), nil
}

func (l *launch) plan(config []string) (devices.Plan, error) {
	image := driverfiles.Image{Root: filepath.Join(l.stage.Dir, "image"), ReadOnly: true, Scratch: l.stage.Dir}
	if err := os.Mkdir(image.Root, 0o755); err != nil {
		return devices.Plan{}, err
	}
	mounts, err := l.mounts()
	if err != nil {
		return devices.Plan{}, err
	}
	for _, m := range mounts {
		image.Mounts = append(image.Mounts, devices.Mount{Destination: m.target})
	}
	sample := func() (*driverfiles.Image, error) {
		if err := l.needTrust("devices"); err != nil {
			return nil, err
		}
		own, err := l.sampleImage(config, image.Root)
		image.Env = slices.Concat(own, l.variables)
		return &image, err
	}
	plan, err := assign.Admit(l.node, l.job, assign.Container{LogDir: l.logDir, Hints: l.claim(), Image: sample})
	if err != nil {
		return plan, err
	}
	// ConfigureLoader has mounted its copies of the loader's files, but made the missing ones in what it takes for the image.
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

// nodeOptions hands Docker a copy of the node. Docker repeats a node's owner and mode
// inside, and the job's user is seldom in the host's video or render group.
func nodeOptions(node devices.Node, copyPath string) ([]string, error) {
	format := uint32(unix.S_IFCHR)
	if node.Block {
		format = unix.S_IFBLK
	}
	if err := unix.Mknod(copyPath, format, int(unix.Mkdev(node.Major, node.Minor))); err != nil {
		return nil, fmt.Errorf("copying the node %q: %w", node.Source(), err)
	}
	options := []string{"--device=" + copyPath + ":" + node.Path + ":rw"}
	if strings.Contains(copyPath+node.Path, ":") { // as in a PCI address; --device cannot quote it
		options = []string{"--device-cgroup-rule=" + node.Rule(), mount{source: copyPath, target: node.Path, writable: true}.option()}
	}
	return options, os.Chmod(copyPath, 0o666)
}

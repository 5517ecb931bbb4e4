// Package nvidia finds NVIDIA's GPUs, their MIG instances and their driver.
package nvidia

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"accelgate/devices"
	"accelgate/internal/inventory/sysfs"
)

const vendor = "nvidia"

// Options say where to look, and what to query besides /proc and /sys.
type Options struct {
	// Root holds /sys, /proc and /dev, and DriverRoot the driver's files.
	Root, DriverRoot string
	// NVML enables querying that library.
	NVML bool
	// SMI enables querying nvidia-smi. If it fails, the GPUs are unusable.
	SMI bool
	// SMIFallback enables querying nvidia-smi when NVML gives no answer.
	SMIFallback bool
	// SMIPath is the program or its directory; it is looked for if empty.
	SMIPath string
}

// Discover lists the GPUs, dead ones too. Run by root, it also makes the nodes
// that the driver leaves to its first user.
func Discover(ctx context.Context, options Options) devices.Inventory {
	root := sysfs.Root(options.Root)
	inv := devices.Inventory{Watch: []devices.Watch{root.WatchContent(versionFile)}}
	onBus := gpusOnBus(root)
	if len(onBus) == 0 && !options.SMI && !root.Exists(procDir) {
		return inv
	}
	loadModules(ctx, root)
	installed := findInstallation(sysfs.Root(options.DriverRoot), moduleVersion(root))
	answers, failures := options.query(ctx, root, installed)

	kernel := readProc(root) // after the tools, which make it learn the GPUs' ids
	gpus := join(onBus, kernel, answers)
	version, cuda := kernel.driverVersion, ""
	for _, answer := range answers {
		version, cuda = cmp.Or(version, answer.driverVersion), cmp.Or(cuda, answer.cudaVersion)
	}
	if version != installed.version {
		installed = findInstallation(installed.root, version)
	}
	inv.Drivers = []devices.Driver{installed.driver(root, cuda)}
	inv.Drivers[0].LimitsMemory = slices.ContainsFunc(answers, func(a answer) bool { return a.limitsMemory })
	if err := makeNodes(root, gpus); err != nil {
		failures = append(failures, err)
	}
	for _, failure := range failures {
		inv.Problems = append(inv.Problems, failure.Error())
	}
	inv.Devices = devicesOf(root, gpus)
	inv.Watch = slices.Concat(inv.Watch, watchKernel(root, gpus), installed.watch(), options.watchSMI())
	return inv
}

// gpusOnBus leaves out GPUs that another driver has, as nvidia-smi does.
func gpusOnBus(root sysfs.Root) []sysfs.Function {
	return slices.DeleteFunc(root.Functions(), func(function sysfs.Function) bool {
		family, known := function.Family()
		return !known || family.Vendor != vendor || !function.DrivenBy(family.Drivers...)
	})
}

func watchKernel(root sysfs.Root, gpus []gpuInfo) []devices.Watch {
	watched := []devices.Watch{
		root.WatchContent("/proc/devices"), root.WatchContent(procDir + "/gpus"), root.WatchContent(paramsFile), root.Watch(uvmNode),
	}
	for _, gpu := range gpus {
		if gpu.minor == unknown {
			continue
		}
		watched = append(watched, root.WatchContent(migDir(gpu.minor)))
		for _, instance := range root.Glob(migDir(gpu.minor) + "/gi*") {
			watched = append(watched, root.WatchContent(instance))
		}
	}
	return watched
}

// devicesOf lists each GPU, and after it its MIG instances.
func devicesOf(root sysfs.Root, gpus []gpuInfo) []devices.Device {
	var found []devices.Device
	for _, gpu := range gpus {
		whole := devices.Device{
			Kind: devices.GPU, Vendor: vendor, Model: gpu.model, ID: gpu.uuid, PCI: gpu.address,
			MemoryBytes: gpu.memory, Links: gpu.nvlinks, Problem: gpu.problem,
		}
		if gpu.minor == unknown {
			whole.Problem = cmp.Or(whole.Problem,
				"its minor number is unknown, and so is its device node; check that the nvidia module is loaded")
		} else {
			whole.Minor, whole.Nodes = &gpu.minor, []devices.Node{root.Node(gpuNode(gpu.minor))}
		}
		instances, withoutDRM := instancesOf(root, gpu, whole), len(whole.Nodes)
		if gpu.address != "" {
			render, display := root.DRMNodes(sysfs.Bus + "/" + gpu.address)
			for _, node := range append(render, display...) {
				whole.Nodes = append(slices.Clip(whole.Nodes), root.OptionalNode(node.Path, "graphics", "display"))
			}
		}
		for i, instance := range instances {
			if strings.Contains(instance.Model, "gfx") { // a profile such as 1g.24gb+gfx, which can render
				instances[i].Nodes = slices.Concat(instance.Nodes, whole.Nodes[withoutDRM:])
			}
		}
		found = append(append(found, whole), instances...)
	}
	return found
}

func instancesOf(root sysfs.Root, gpu gpuInfo, whole devices.Device) []devices.Device {
	var found []devices.Device
	for index, instance := range gpu.instances {
		device := whole
		device.Slice, device.Links, device.MemoryBytes = &index, nil, instance.memory
		device.Model, device.ID = cmp.Or(instance.model, gpu.model), instance.uuid
		if device.ID == "" && gpu.uuid != "" { // the older form, which CUDA still takes
			device.ID = fmt.Sprintf("MIG-%s/%d/%d", gpu.uuid, instance.gpuInstance, instance.compute)
		}
		capabilities, err := capabilitiesOf(root, gpu.minor, instance)
		if err != nil {
			device.Problem = cmp.Or(device.Problem, err.Error())
		}
		for _, capability := range capabilities {
			device.Nodes = append(slices.Clip(device.Nodes), root.Node(capability.node()))
		}
		found = append(found, device)
	}
	return found
}

// A capability is the right to use a GPU instance or a compute instance.
type capability struct {
	minor    int
	settings map[string]string
}

func (c capability) node() string { return fmt.Sprintf("/dev/nvidia-caps/nvidia-cap%d", c.minor) }

func capabilitiesOf(root sysfs.Root, gpuMinor int, instance migInstance) ([]capability, error) {
	var found []capability
	gi := fmt.Sprintf("gi%d", instance.gpuInstance)
	for _, name := range []string{gi + "/access", fmt.Sprintf("%s/ci%d/access", gi, instance.compute)} {
		settings := root.Table(migDir(gpuMinor)+"/"+name, ":")
		minor := number(settings["DeviceFileMinor"])
		if minor == unknown {
			minor = number(root.Table("/proc/driver/nvidia-caps/mig-minors", " ")[fmt.Sprintf("gpu%d/%s", gpuMinor, name)])
		}
		if minor == unknown {
			return nil, errors.New("the driver lists no capability nodes for this MIG instance; make it again with nvidia-smi mig")
		}
		found = append(found, capability{minor, settings})
	}
	return found, nil
}

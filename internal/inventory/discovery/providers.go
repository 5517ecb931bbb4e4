package discovery

import (
	"context"
	"slices"

	"accelgate/config"
	"accelgate/devices"
	"accelgate/devices/amd"
	"accelgate/devices/intel"
	"accelgate/devices/nvidia"
	"accelgate/devices/xilinx"
	"accelgate/internal/inventory/sysfs"
)

// A provider finds devices. One whose hardware is absent finds none, and runs no tool.
type provider struct {
	// names are the values of discovery.providers that choose it.
	names    []string
	discover func(context.Context, host) devices.Inventory
	// numbers is set if it gives its devices their indices, or unnumbered.
	numbers bool
}

// providers are in order of precedence: if two find a device, the first one's values are used.
func providers() []provider {
	return []provider{
		{names: []string{"static"}, discover: discoverStatic, numbers: true},
		{names: []string{"script"}, discover: discoverScript, numbers: true},
		{names: []string{"nvidia", "nvidia-smi"}, discover: discoverNVIDIA},
		{names: []string{"amd"}, discover: fromRoot(amd.Discover)},
		{names: []string{"intel-gpu"}, discover: fromRoot(intel.DiscoverGPUs)},
		{names: []string{"intel-fpga", "aocl"}, discover: discoverIntelFPGAs},
		{names: []string{"xilinx"}, discover: fromRoot(xilinx.Discover)},
	}
}

// host is the machine as the config describes it.
type host struct {
	*config.Config
	root sysfs.Root
}

// lists reports whether discovery.providers has the name itself.
func (h host) lists(name string) bool { return slices.Contains(h.Discovery.Providers, name) }

// wants reports whether discovery.providers has one of the names, or auto.
func (h host) wants(names ...string) bool {
	return h.lists("auto") || slices.ContainsFunc(names, h.lists)
}

// requires reports whether the operator asked for a provider's tool, so that its absence is an error.
func (h host) requires(name, setting string) bool {
	return h.lists(name) || h.lists("auto") && setting != ""
}

func discoverStatic(_ context.Context, h host) devices.Inventory {
	found, err := h.StaticDevices()
	if err != nil {
		return devices.Inventory{Problems: []string{err.Error()}}
	}
	return devices.Inventory{Devices: found}
}

// fromRoot adapts a provider that only reads the files below discovery.root.
func fromRoot(discover func(root string) devices.Inventory) func(context.Context, host) devices.Inventory {
	return func(_ context.Context, h host) devices.Inventory { return discover(h.Discovery.Root) }
}

func discoverNVIDIA(ctx context.Context, h host) devices.Inventory {
	return nvidia.Discover(ctx, nvidia.Options{
		Root: h.Discovery.Root, DriverRoot: h.Discovery.DriverRoot, NVML: h.wants("nvidia"),
		SMI: h.requires("nvidia-smi", h.Discovery.NvidiaSMI), SMIFallback: h.lists("auto"), SMIPath: h.Discovery.NvidiaSMI,
	})
}

func discoverIntelFPGAs(ctx context.Context, h host) devices.Inventory {
	return intel.DiscoverFPGAs(ctx, intel.FPGAOptions{
		Root: h.Discovery.Root, Ports: h.wants("intel-fpga"),
		AOCL: h.requires("aocl", h.Discovery.AOCL), AOCLIfPresent: h.lists("auto"), AOCLPath: h.Discovery.AOCL,
	})
}

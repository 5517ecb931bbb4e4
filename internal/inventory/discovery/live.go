package discovery

import (
	"context"
	"maps"
	"slices"

	"accelgate/config"
	"accelgate/devices"
	"accelgate/devices/amd"
	"accelgate/devices/nvidia"
)

// Activity asks the vendors how busy their devices are now. The result is by PCI address.
func Activity(ctx context.Context, cfg *config.Config, inv devices.Inventory) map[string]devices.Activity {
	ctx, cancel := context.WithTimeout(ctx, cfg.Discovery.Timeout.Duration)
	defer cancel()
	found := amd.Activity(cfg.Discovery.Root)
	if slices.ContainsFunc(inv.Drivers, func(d devices.Driver) bool { return d.Vendor == "nvidia" }) {
		maps.Copy(found, nvidia.Activity(ctx, nvidiaRoots(cfg)))
	}
	return found
}

// LimitMemory has the vendor's driver enforce a limit on the cgroup in a directory.
func LimitMemory(ctx context.Context, cfg *config.Config, limit devices.MemoryLimit, cgroup string) error {
	ctx, cancel := context.WithTimeout(ctx, cfg.Discovery.Timeout.Duration)
	defer cancel()
	return nvidia.LimitMemory(ctx, nvidiaRoots(cfg), limit, cgroup)
}

func nvidiaRoots(cfg *config.Config) nvidia.Options {
	return nvidia.Options{Root: cfg.Discovery.Root, DriverRoot: cfg.Discovery.DriverRoot}
}

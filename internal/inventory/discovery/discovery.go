// Package discovery runs the providers and joins what they find into one inventory.
package discovery

import (
	"context"
	"fmt"
	"slices"
	"sync"
	"time"

	"accelgate/config"
	"accelgate/devices"
	"accelgate/internal/inventory/sysfs"
)

// gracePeriod lets a provider report what it knows after its tool was stopped.
const gracePeriod = 3 * time.Second

// A result is one provider's part of the inventory.
type result struct {
	provider
	devices.Inventory
}

// Run finds the host's devices. It never fails: what went wrong is in a device's
// Problem, or in the inventory's Problems.
func Run(ctx context.Context, cfg *config.Config) devices.Inventory {
	return run(ctx, host{cfg, sysfs.Root(cfg.Discovery.Root)}, providers())
}

func run(ctx context.Context, h host, all []provider) devices.Inventory {
	chosen := slices.DeleteFunc(all, func(p provider) bool { return !h.wants(p.names...) })
	results := make([]result, len(chosen))
	var running sync.WaitGroup
	for i, p := range chosen {
		running.Go(func() { results[i] = result{p, p.runWithTimeout(ctx, h)} })
	}
	running.Wait()
	keepIndices(h, results)

	var inv devices.Inventory
	for _, found := range results {
		inv.Drivers = append(inv.Drivers, found.Drivers...)
		inv.Watch = append(inv.Watch, found.Watch...)
		for _, problem := range found.Problems {
			inv.Problems = append(inv.Problems, plainText(problem))
		}
	}
	inv.Watch = withoutRepeats(inv.Watch)
	inv.Devices = number(merge(results))
	for i := range inv.Devices {
		locate(h.root, &inv.Devices[i])
		makePlain(&inv.Devices[i])
	}
	return inv
}

// runWithTimeout abandons a provider that is stuck in a driver call, which cannot be cancelled.
func (p provider) runWithTimeout(ctx context.Context, h host) devices.Inventory {
	limit := h.Discovery.Timeout.Duration
	ctx, cancel := context.WithTimeout(ctx, limit)
	defer cancel()
	answer := make(chan devices.Inventory, 1)
	go func() { answer <- p.discover(ctx, h) }()
	select {
	case found := <-answer:
		return found
	case <-time.After(limit + gracePeriod):
		return devices.Inventory{Problems: []string{fmt.Sprintf(
			"the %s provider timed out after %s; see in dmesg whether its driver hangs, or raise discovery.timeout",
			p.names[0], limit)}}
	}
}

// locate adds the device's NUMA node and PCI bridges, which the allocator uses.
func locate(root sysfs.Root, device *devices.Device) {
	if device.PCI == "" {
		return
	}
	if node, ok := root.Int(sysfs.Bus + "/" + device.PCI + "/numa_node"); ok && node >= 0 && device.NUMANode == nil {
		device.NUMANode = &node
	}
	if len(device.Bridges) == 0 {
		device.Bridges = root.Bridges(device.PCI)
	}
}

func withoutRepeats[T comparable](values []T) []T {
	var kept []T
	for _, value := range values {
		if !slices.Contains(kept, value) {
			kept = append(kept, value)
		}
	}
	return kept
}

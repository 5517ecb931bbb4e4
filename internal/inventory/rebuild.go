package inventory

import (
	"context"
	"fmt"
	"os"
	"path/filepath"
	"time"

	"accelgate/config"
	"accelgate/devices"
	"accelgate/internal/inventory/hostview"
	"accelgate/internal/sys/proc"
	"accelgate/internal/sys/safefs"
)

// maxDiscoveries bounds the wait for a host that keeps changing.
const maxDiscoveries = 2

// refreshTimeout leaves time to copy a driver's files from another filesystem.
func refreshTimeout(cfg *config.Config) time.Duration {
	return 2*cfg.Discovery.Timeout.Duration + 30*time.Second
}

// Rebuild runs discover and stores its result, one process at a time. A fresh
// cache that was built since the given time is returned instead.
func Rebuild(ctx context.Context, cfg *config.Config, since time.Time,
	discover func(context.Context, *config.Config) devices.Inventory,
) (devices.Inventory, error) {
	if err := cfg.CheckDevices(); err != nil {
		return devices.Inventory{}, err
	}
	cfg = forCaller(cfg)
	ctx, cancel := context.WithTimeout(ctx, 2*refreshTimeout(cfg)) // for the lock, then for discovery
	defer cancel()
	// A user with no home has nowhere to store it. Inside a sandbox it would be wrong for the host.
	if !proc.HostRoot() && !writable(cfg.StateDir) || hostview.Check(cfg.StateDir) != nil {
		return discover(ctx, cfg), nil
	}
	if err := safefs.MkdirAll(cfg.StateDir); err != nil {
		return devices.Inventory{}, fmt.Errorf("state_dir %q: %w; name a writable directory", cfg.StateDir, err)
	}
	// The lock only saves repeated work, so go on without it after a timeout:
	// its holder may be a tenant's child process, which the tenant has stopped.
	if lock, err := safefs.LockPath(filepath.Join(cfg.StateDir, "inventory.lock"), cfg.Discovery.Timeout.Duration); err == nil {
		defer lock.Close()
	}
	inv, fresh := readFresh(cfg, cfg.StateDir, since)
	if fresh {
		return inv, nil
	}
	// Discovery that overlaps a change, such as a driver's upgrade, may see half of it. Storing that
	// under the fingerprint of the finished change would keep it for good.
	cache := filepath.Join(cfg.StateDir, cacheName)
	for range maxDiscoveries {
		before := newBaseline(cfg, inv.Watch)
		inv = discover(ctx, cfg)
		text, err := encode(cfg, inv) // first, so that the check below covers the moment of its fingerprint
		if before.changed(cfg, inv.Watch) {
			continue
		}
		if err == nil {
			err = safefs.WriteFile(cache, text, 0o644)
		}
		if err != nil {
			return inv, fmt.Errorf("%w; make state_dir writable, with room to spare", err)
		}
		return inv, nil
	}
	return inv, os.RemoveAll(cache) // the host is still changing, so the next caller looks again
}

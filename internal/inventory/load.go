// Package inventory keeps the cache of what exists. Programs on a container's
// start path only read it; `accelgate refresh` rebuilds it.
package inventory

import (
	"context"
	"encoding/json"
	"fmt"
	"os"
	"os/exec"
	"strconv"
	"syscall"
	"time"

	"accelgate/config"
	"accelgate/devices"
	"accelgate/internal/sys/proc"
	"accelgate/internal/sys/tool"
)

// However many container starts are refused, discovery runs no more often than this.
const reloadInterval = 2 * time.Second

// Cached returns the cache, unless it is absent, damaged or stale.
func Cached(cfg *config.Config) (inv devices.Inventory, fresh bool) {
	return cachedSince(cfg, time.Time{})
}

// Load returns the inventory, without a stat of its device nodes. It rebuilds a stale cache.
func Load(cfg *config.Config) (devices.Inventory, error) {
	return loadSince(cfg, time.Unix(0, 0))
}

// Reload is Load for a caller that missed a device, which may have been fixed since.
func Reload(cfg *config.Config) (devices.Inventory, error) {
	return loadSince(cfg, time.Now().Add(-reloadInterval))
}

func cachedSince(cfg *config.Config, since time.Time) (devices.Inventory, bool) {
	if inv, fresh := readFresh(cfg, cfg.StateDir, since); fresh || proc.HostRoot() {
		return inv, fresh
	}
	return readFresh(cfg, forCaller(cfg).StateDir, since)
}

func loadSince(cfg *config.Config, since time.Time) (inv devices.Inventory, err error) {
	if err := cfg.CheckDevices(); err != nil {
		return inv, err
	}
	if inv, fresh := cachedSince(cfg, since); fresh {
		return inv, nil
	}
	program, err := tool.Sibling("accelgate")
	if err != nil {
		return inv, err
	}
	ctx, cancel := context.WithTimeout(context.Background(), 2*refreshTimeout(cfg))
	defer cancel()
	command := exec.Command(program, "refresh", "--config", cfg.Path(),
		"--unless-built-since", strconv.FormatInt(since.UnixNano(), 10))
	command.Env = tool.Env()
	if !proc.HostRoot() {
		command.Env = append(command.Env, callerEnv()...)
	} else if os.Getuid() != 0 { // under setuid, a vendor's shell script would drop to the real user
		command.SysProcAttr = &syscall.SysProcAttr{Credential: &syscall.Credential{}}
	}
	printed, err := tool.Run(ctx, command)
	if err == nil {
		err = json.Unmarshal(printed, &inv)
	}
	if err != nil {
		return inv, fmt.Errorf("refreshing the inventory: %w", err)
	}
	return inv, nil
}

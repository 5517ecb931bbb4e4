// Package memorylimit limits the GPU memory that a workload's cgroup may use. NVIDIA's driver enforces the limit.
package memorylimit

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"math"
	"slices"
	"strconv"
	"strings"

	"accelgate/config"
	"accelgate/devices"
	"accelgate/internal/sys/cgroup"
	"accelgate/internal/sys/environ"
	"accelgate/internal/sys/tool"
)

// The toolkit's variables for the hard and the soft limit, in MiB.
const (
	limitVariable   = "NVIDIA_GPU_MEMORY_LIMIT"
	requestVariable = "NVIDIA_GPU_MEMORY_REQUEST"
)

// Command is the hidden command of accelgate that calls NVML, which the static programs cannot load.
const Command = "limit-memory"

const unlimited = math.MaxUint64

// Enforceable says why the driver cannot limit a workload's memory on a device.
func Enforceable(inv devices.Inventory, device devices.Device) error {
	limits := func(d devices.Driver) bool {
		return d.Vendor == device.Vendor && d.Kind == device.Kind && d.LimitsMemory
	}
	switch {
	case device.Vendor != "nvidia":
		return fmt.Errorf("a memory limit cannot be enforced on %s, because only NVIDIA's driver has one", device)
	case device.Slice != nil || slices.ContainsFunc(inv.Devices, func(d devices.Device) bool { return d.Parent != "" && d.Parent == device.ID }):
		return fmt.Errorf("a memory limit cannot be enforced on %s, because NVIDIA's driver has none for MIG", device)
	case !slices.ContainsFunc(inv.Drivers, limits):
		return errors.New("a memory limit cannot be enforced, because this NVIDIA driver lacks nvmlDeviceSetMemoryLimits_v1")
	case !cgroup.Unified():
		return errors.New("a memory limit cannot be enforced, because NVIDIA's driver needs cgroup v2 for it")
	}
	return nil
}

// For returns the limit that a share and the environment ask for on the granted GPUs, or nil if there is none.
// The environment can only lower a share.
func For(inv devices.Inventory, granted []devices.Device, share uint64, env []string) (*devices.MemoryLimit, error) {
	hard, err := mebibytes(env, limitVariable)
	if err != nil {
		return nil, err
	}
	soft, err := mebibytes(env, requestVariable)
	switch {
	case err != nil:
		return nil, err
	case share == 0 && hard == 0 && soft == 0:
		return nil, nil
	case hard != 0 && soft > hard:
		return nil, fmt.Errorf("%s is more than %s; lower it", requestVariable, limitVariable)
	}
	limit := &devices.MemoryLimit{Hard: min(cmp.Or(hard, unlimited), cmp.Or(share, unlimited))}
	limit.Soft = min(cmp.Or(soft, limit.Hard), limit.Hard)
	for _, device := range granted {
		if device.Kind != devices.GPU {
			continue
		}
		if err := Enforceable(inv, device); err != nil {
			return nil, fmt.Errorf("%w; unset %s and %s", err, limitVariable, requestVariable)
		}
		limit.GPUs = append(limit.GPUs, device.PCI)
	}
	if len(limit.GPUs) == 0 {
		return nil, nil
	}
	return limit, nil
}

func mebibytes(env []string, name string) (uint64, error) {
	text := strings.TrimSpace(environ.Get(env, name))
	if text == "" {
		return 0, nil
	}
	size, err := strconv.ParseUint(text, 10, 32)
	if err != nil || size == 0 {
		return 0, fmt.Errorf("%s is %.60q; write a whole number of MiB above zero, such as 4096", name, text)
	}
	return size << 20, nil
}

// Apply sets a limit, which may be nil, for the cgroup in a directory. It lasts until that cgroup is removed.
func Apply(cfg *config.Config, limit *devices.MemoryLimit, dir string) error {
	if limit == nil {
		return nil
	}
	program, err := tool.Sibling("accelgate")
	if err != nil {
		return err
	}
	ctx, cancel := context.WithTimeout(context.Background(), 2*cfg.Discovery.Timeout.Duration)
	defer cancel()
	args := []string{
		Command, "--config", cfg.Path(), "--cgroup", dir,
		"--soft", strconv.FormatUint(limit.Soft, 10), "--hard", strconv.FormatUint(limit.Hard, 10), "--",
	}
	if _, err := tool.Output(ctx, program, append(args, limit.GPUs...)...); err != nil {
		return fmt.Errorf("the GPU memory limit cannot be enforced: %w", err)
	}
	return nil
}

package nvidia

import (
	"context"
	"errors"
	"fmt"

	"github.com/NVIDIA/go-nvml/pkg/nvml"

	"accelgate/devices"
	"accelgate/internal/inventory/sysfs"
)

const limitSymbol = "nvmlDeviceSetMemoryLimits_v1"

// LimitMemory has the driver limit the memory that the cgroup in a directory may use on each of the limit's GPUs.
func LimitMemory(ctx context.Context, options Options, limit devices.MemoryLimit, cgroup string) error {
	_, loaded, err := withNVML(ctx, options.library(), func(library nvml.Interface) (none struct{}, err error) {
		if library.Extensions().LookupSymbol(limitSymbol) != nil {
			return none, fmt.Errorf("NVML lacks %s; upgrade the driver", limitSymbol)
		}
		handles := handlesByAddress(library)
		for _, address := range limit.GPUs {
			handle, found := handles[address]
			if !found {
				return none, fmt.Errorf("NVML does not list the GPU at %q; %s", address, resetAdvice)
			}
			if status := handle.SetMemoryLimits_v1(cgroup, limit.Soft, limit.Hard); status != nvml.SUCCESS {
				return none, fmt.Errorf("NVML refuses the limit for the GPU at %s: %w", address, status)
			}
		}
		return none, nil
	})
	if !loaded && err == nil {
		return errors.New("NVML cannot be loaded; install the driver's libraries")
	}
	return err
}

// Activity returns how busy each GPU is now, by PCI address. It leaves out what NVML does not tell.
func Activity(ctx context.Context, options Options) map[string]devices.Activity {
	found, _, _ := withNVML(ctx, options.library(), func(library nvml.Interface) (map[string]devices.Activity, error) {
		found, hasRates := map[string]devices.Activity{}, library.Extensions().LookupSymbol("nvmlDeviceGetUtilizationRates") == nil
		for address, handle := range handlesByAddress(library) {
			var activity devices.Activity
			if memory, status := handle.GetMemoryInfo(); status == nvml.SUCCESS {
				activity.MemoryUsedBytes = &memory.Used
			}
			if hasRates {
				if rates, status := handle.GetUtilizationRates(); status == nvml.SUCCESS {
					activity.UtilizationPercent = new(int(rates.Gpu))
				}
			}
			found[address] = activity
		}
		return found, nil
	})
	return found
}

func (o Options) library() string {
	return findInstallation(sysfs.Root(o.DriverRoot), moduleVersion(sysfs.Root(o.Root))).nvml()
}

func handlesByAddress(library nvml.Interface) map[string]nvml.Device {
	handles := map[string]nvml.Device{}
	count, _ := library.DeviceGetCount()
	for index := range count {
		if handle, status := library.DeviceGetHandleByIndex(index); status == nvml.SUCCESS {
			if pci, status := handle.GetPciInfo(); status == nvml.SUCCESS {
				handles[nvmlAddress(pci)] = handle
			}
		}
	}
	return handles
}

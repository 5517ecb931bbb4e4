package nvidia

import (
	"context"
	"fmt"
	"path/filepath"
	"slices"

	"github.com/NVIDIA/go-nvml/pkg/dl"
	"github.com/NVIDIA/go-nvml/pkg/nvml"

	"accelgate/internal/inventory/sysfs"
	"accelgate/internal/inventory/vendortool"
)

// withNVML loads and starts the NVML at path, and calls ask. It reports false for a file that cannot be loaded or is
// no NVML: calling a function that is missing would end the process. It abandons the library if that
// hangs, because a call into it cannot be stopped.
func withNVML[T any](ctx context.Context, path string, ask func(nvml.Interface) (T, error)) (answer T, loaded bool, err error) {
	if path == "" {
		return answer, false, nil
	} else if filepath.IsAbs(path) {
		if err := vendortool.Vet(path); err != nil {
			return answer, false, fmt.Errorf("NVML is not loaded: %w", err)
		}
	}
	type result struct {
		answer T
		loaded bool
		err    error
	}
	done := make(chan result, 1)
	go func() {
		var got result
		got.loaded, got.err = loadNVML(path, func(library nvml.Interface) (err error) {
			got.answer, err = ask(library)
			return err
		})
		done <- got
	}()
	select {
	case got := <-done:
		return got.answer, got.loaded, got.err
	case <-ctx.Done():
		return answer, false, fmt.Errorf("NVML timed out; start nvidia-persistenced or raise discovery.timeout, or else %s", resetAdvice)
	}
}

func loadNVML(path string, use func(nvml.Interface) error) (loaded bool, err error) {
	file := dl.New(path, dl.RTLD_LAZY)
	if file.Open() != nil {
		return false, nil
	}
	defer file.Close()
	for _, symbol := range []string{
		"nvmlInit_v2", "nvmlShutdown", "nvmlErrorString", "nvmlDeviceGetCount_v2", "nvmlDeviceGetHandleByIndex_v2",
		"nvmlDeviceGetPciInfo_v3", "nvmlDeviceGetUUID", "nvmlDeviceGetName", "nvmlDeviceGetMinorNumber", "nvmlDeviceGetMemoryInfo",
	} {
		if file.Lookup(symbol) != nil {
			return false, nil
		}
	}
	library := nvml.New(nvml.WithLibraryPath(path))
	if status := library.Init(); status != nvml.SUCCESS {
		return true, fmt.Errorf("NVML does not start: %w", status)
	}
	defer library.Shutdown() //nolint:errcheck // The answers are in by then.
	return true, use(library)
}

// queryNVML lists the GPUs that answer. One that gives no handle has no
// address either: it shows by being on the bus and not in the report.
func queryNVML(library nvml.Interface) (report, error) {
	count, status := library.DeviceGetCount()
	if status != nvml.SUCCESS {
		return report{}, fmt.Errorf("NVML cannot count the GPUs: %w", status)
	}
	has := func(symbols ...string) bool {
		return !slices.ContainsFunc(symbols, func(symbol string) bool { return library.Extensions().LookupSymbol(symbol) != nil })
	}
	found := report{limitsMemory: has(limitSymbol)}
	if has("nvmlSystemGetDriverVersion") {
		found.driverVersion, _ = library.SystemGetDriverVersion()
	}
	if has("nvmlSystemGetCudaDriverVersion") {
		if version, status := library.SystemGetCudaDriverVersion(); status == nvml.SUCCESS {
			found.cudaVersion = fmt.Sprintf("%d.%d", version/1000, version%1000/10)
		}
	}
	for index := range count {
		handle, status := library.DeviceGetHandleByIndex(index)
		if status != nvml.SUCCESS {
			continue
		}
		pci, status := handle.GetPciInfo()
		if status != nvml.SUCCESS {
			continue
		}
		gpu := nvmlGPU(handle, pci)
		if gpu.problem == "" && has("nvmlDeviceGetMigMode", "nvmlDeviceGetMaxMigDeviceCount",
			"nvmlDeviceGetMigDeviceHandleByIndex", "nvmlDeviceGetGpuInstanceId", "nvmlDeviceGetComputeInstanceId") {
			gpu.instances = nvmlInstances(handle)
		}
		if gpu.problem == "" && has("nvmlDeviceGetNvLinkState", "nvmlDeviceGetNvLinkRemotePciInfo_v2") {
			gpu.nvlinks = nvmlLinks(handle)
		}
		found.gpus = append(found.gpus, gpu)
	}
	return found, nil
}

func nvmlGPU(handle nvml.Device, pci nvml.PciInfo) gpuInfo {
	gpu := gpuInfo{address: nvmlAddress(pci), minor: unknown}
	answered := func(status nvml.Return) bool {
		if status != nvml.SUCCESS && status != nvml.ERROR_NOT_SUPPORTED && status != nvml.ERROR_NO_PERMISSION {
			gpu.problem = fmt.Sprintf("NVML reports %q for it; %s", status.Error(), resetAdvice)
		}
		return status == nvml.SUCCESS
	}
	if uuid, status := handle.GetUUID(); answered(status) {
		gpu.uuid = uuid
	}
	if model, status := handle.GetName(); answered(status) {
		gpu.model = model
	}
	if minor, status := handle.GetMinorNumber(); answered(status) {
		gpu.minor = minor
	}
	if memory, status := handle.GetMemoryInfo(); answered(status) {
		gpu.memory = memory.Total
	}
	return gpu
}

// nvmlAddress prefers the text, which alone has the function's number.
func nvmlAddress(pci nvml.PciInfo) string {
	var text []byte
	for _, letter := range pci.BusId {
		if letter == 0 {
			break
		}
		text = append(text, byte(letter)) //nolint:gosec // a C char
	}
	if address := sysfs.Address(string(text)); address != "" {
		return address
	}
	return fmt.Sprintf("%04x:%02x:%02x.0", pci.Domain, pci.Bus, pci.Device)
}

func nvmlInstances(gpu nvml.Device) []migInstance {
	if mode, _, status := gpu.GetMigMode(); status != nvml.SUCCESS || mode != nvml.DEVICE_MIG_ENABLE {
		return nil
	}
	count, _ := gpu.GetMaxMigDeviceCount()
	var found []migInstance
	for index := range count {
		handle, status := gpu.GetMigDeviceHandleByIndex(index)
		if status != nvml.SUCCESS { // an unused index
			continue
		}
		instance := migInstance{gpuInstance: unknown, compute: unknown}
		if id, status := handle.GetGpuInstanceId(); status == nvml.SUCCESS {
			instance.gpuInstance = id
		}
		if id, status := handle.GetComputeInstanceId(); status == nvml.SUCCESS {
			instance.compute = id
		}
		instance.uuid, _ = handle.GetUUID()
		instance.model, _ = handle.GetName()
		memory, _ := handle.GetMemoryInfo()
		instance.memory = memory.Total
		found = append(found, instance)
	}
	return found
}

func nvmlLinks(gpu nvml.Device) map[string]int {
	links := map[string]int{}
	for link := range nvml.NVLINK_MAX_LINKS {
		if state, status := gpu.GetNvLinkState(link); status != nvml.SUCCESS || state != nvml.FEATURE_ENABLED {
			continue
		}
		if remote, status := gpu.GetNvLinkRemotePciInfo(link); status == nvml.SUCCESS {
			links[nvmlAddress(remote)]++
		}
	}
	return links
}

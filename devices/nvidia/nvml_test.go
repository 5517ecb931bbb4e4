package nvidia

import (
	"fmt"
	"strings"
	"testing"

	"github.com/NVIDIA/go-nvml/pkg/nvml"
	"github.com/NVIDIA/go-nvml/pkg/nvml/mock"
	"github.com/NVIDIA/go-nvml/pkg/nvml/mock/dgxa100"
	nvmlserver "github.com/NVIDIA/go-nvml/pkg/nvml/mock/server"

	"accelgate/devices"
	"accelgate/internal/inventory/sysfs"
	"accelgate/internal/testrig/machine"
)

// newDGX adds what the mock lacks: addresses, and two NVLinks from each GPU to its neighbour.
func newDGX() (*nvmlserver.Server, []*nvmlserver.Device) {
	server := dgxa100.New()
	var gpus []*nvmlserver.Device
	for i, handle := range server.Devices {
		gpu := handle.(*nvmlserver.Device)
		gpu.GetPciInfoFunc = func() (nvml.PciInfo, nvml.Return) { return nvml.PciInfo{Bus: uint32(0x10 + i)}, nvml.SUCCESS }
		gpu.GetNvLinkStateFunc = func(link int) (nvml.EnableState, nvml.Return) {
			if link > 2 {
				return 0, nvml.ERROR_INVALID_ARGUMENT
			}
			return []nvml.EnableState{nvml.FEATURE_ENABLED, nvml.FEATURE_DISABLED, nvml.FEATURE_ENABLED}[link], nvml.SUCCESS
		}
		gpu.GetNvLinkRemotePciInfoFunc = func(int) (nvml.PciInfo,
			nvml.Return) {
			return nvml.PciInfo{Bus: uint32(0x10 + i ^ 1)}, nvml.SUCCESS
		}
		gpus = append(gpus, gpu)
	}
	return server, gpus
}

func listWith(t *testing.T, library nvml.Interface) []devices.Device {
	t.Helper()
	m := machine.New(t)
	m.LoadNVIDIA("550.54.15", "12.4")
	m.AddGPUs(8)
	found, err := queryNVML(library)
	if err != nil || found.cudaVersion != "12.4" {
		t.Fatalf("NVML gives CUDA %q, %v", found.cudaVersion, err)
	}
	root := sysfs.Root(m.Root)
	return devicesOf(root, join(gpusOnBus(root), readProc(root), []answer{answered("NVML", found)}))
}

func TestDGX(t *testing.T) {
	server, gpus := newDGX()
	listed := listWith(t, server)
	if len(listed) != 8 {
		t.Fatalf("listed %v", listed)
	}
	for i, d := range listed {
		got := fmt.Sprintln(d.ID, d.Model, d.MemoryBytes>>30, d.Nodes[0].Path, d.Links, d.Problem)
		if want := fmt.Sprintf("%s %s 40 /dev/nvidia%d map[0000:%x:00.0:2] \n", gpus[i].UUID, gpus[i].Config.Name, i,
			0x10+i^1); got != want {
			t.Errorf("got %swant %s", got, want)
		}
	}
}

func TestLostDevicesKeepTheirIndices(t *testing.T) {
	server, gpus := newDGX()
	handle := server.DeviceGetHandleByIndexFunc
	server.DeviceGetHandleByIndexFunc = func(index int) (nvml.Device, nvml.Return) {
		if index == 1 {
			return nil, nvml.ERROR_GPU_IS_LOST
		}
		return handle(index)
	}
	gpus[2].GetMemoryInfoFunc = func() (nvml.Memory, nvml.Return) { return nvml.Memory{}, nvml.ERROR_GPU_IS_LOST }
	gpus[3].GetMemoryInfoFunc = func() (nvml.Memory, nvml.Return) { return nvml.Memory{}, nvml.ERROR_NOT_SUPPORTED }
	listed := listWith(t, server)
	if len(listed) != 8 || !strings.Contains(listed[1].Problem, "NVML does not list it") ||
		!strings.Contains(listed[2].Problem, "GPU_IS_LOST") || listed[3].Problem != "" || listed[3].ID != gpus[3].UUID {
		t.Errorf("listed %#v", listed)
	}
}

func TestMIGInstancesFromNVML(t *testing.T) {
	server, gpus := newDGX()
	gpus[1].MigMode = nvml.DEVICE_MIG_ENABLE
	gpus[1].GetMaxMigDeviceCountFunc = func() (int, nvml.Return) { return 7, nvml.SUCCESS }
	gpus[1].GetMigDeviceHandleByIndexFunc = func(index int) (nvml.Device, nvml.Return) {
		if index > 1 {
			return nil, nvml.ERROR_NOT_FOUND
		}
		return &mock.Device{
			GetGpuInstanceIdFunc:     func() (int, nvml.Return) { return 9 - index, nvml.SUCCESS },
			GetComputeInstanceIdFunc: func() (int, nvml.Return) { return index, nvml.SUCCESS },
			GetUUIDFunc:              func() (string, nvml.Return) { return fmt.Sprint("MIG-", index), nvml.SUCCESS },
			GetNameFunc:              func() (string, nvml.Return) { return "A100 MIG 1g.5gb", nvml.SUCCESS },
			GetMemoryInfoFunc:        func() (nvml.Memory, nvml.Return) { return nvml.Memory{Total: 5 << 30}, nvml.SUCCESS },
		}, nvml.SUCCESS
	}
	listed := listWith(t, server)
	d, first := listed[3], machine.CapabilityMinor(1, 8)
	got := fmt.Sprintln(len(listed), *d.Slice, d.ID, d.Model, d.MemoryBytes>>30, d.Nodes[0].Path, d.Nodes[1].Path, d.Nodes[2].Path)
	want := fmt.Sprintf("10 1 MIG-1 A100 MIG 1g.5gb 5 /dev/nvidia1 /dev/nvidia-caps/nvidia-cap%d /dev/nvidia-caps/nvidia-cap%d\n", first, first+2)
	if got != want {
		t.Errorf("got %swant %s", got, want)
	}
}

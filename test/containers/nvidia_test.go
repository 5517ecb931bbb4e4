package containers

import (
	"fmt"
	"os"
	"slices"
	"strings"
	"testing"

	"accelgate/internal/testrig"
	"accelgate/internal/testrig/machine"
)

const (
	driverVersion = "550.54.15"
	newerVersion  = "560.35.03"
)

// nvidiaHost discovers its GPUs in a tree that imitates a host with NVIDIA's driver.
type nvidiaHost struct {
	*testrig.Host
	machine *machine.Machine
	gpus    int // their minors count from 0
}

func newMachineHost(t *testing.T) (*testrig.Host, *machine.Machine) {
	host, m := testrig.NewHost(t, 0, 0), machine.At(t, testrig.Dir(t))
	host.Discovery = fmt.Sprintf("root = %q", m.Root)
	host.Save(t)
	return host, m
}

func newNVIDIAHost(t *testing.T, gpus int) *nvidiaHost {
	host, m := newMachineHost(t)
	m.InstallNVIDIA(driverVersion, "12.4")
	m.AddGPUs(gpus)
	return &nvidiaHost{host, m, gpus}
}

func (h *nvidiaHost) number(driver string, minor int) string {
	return fmt.Sprintf("%d:%d", h.machine.Major(driver), minor)
}

// probe tries the control nodes and each GPU, the latter also by a node made inside (nvidia-docker#170).
func (h *nvidiaHost) probe() []string {
	command := []string{"/bin/probe", "/dev/nvidiactl", "/dev/nvidia-uvm", "/dev/nvidia-uvm-tools"}
	for minor := range h.gpus {
		command = append(command, fmt.Sprint("/dev/nvidia", minor), h.number("nvidia-frontend", minor))
	}
	return command
}

func (h *nvidiaHost) checkProbe(t *testing.T, output string, minors ...int) {
	t.Helper()
	want := map[string]string{}
	for minor := range h.gpus {
		node, number := fmt.Sprint("/dev/nvidia", minor), h.number("nvidia-frontend", minor)
		want[node], want[number] = "absent", "refused"
		if slices.Contains(minors, minor) {
			want[node], want[number] = "open", "open"
		}
	}
	if len(minors) > 0 {
		want["/dev/nvidiactl"], want["/dev/nvidia-uvm"], want["/dev/nvidia-uvm-tools"] = "open", "open", "open"
	}
	testrig.CheckVerdicts(t, output, want)
}

// workload is probe, and then a dynamically linked program that loads CUDA.
func (h *nvidiaHost) workload() []string {
	return []string{"/bin/sh", "-c", strings.Join(h.probe(), " ") + "; /bin/load libcuda.so.1"}
}

func (h *nvidiaHost) checkWorkload(t *testing.T, output string, minors ...int) {
	t.Helper()
	h.checkProbe(t, output, minors...)
	testrig.CheckVerdicts(t, output, map[string]string{"libcuda.so.1": driverVersion})
}

// eachIntegrationOnNVIDIA gives each integration a host of its own, as after a boot.
func eachIntegrationOnNVIDIA(t *testing.T, gpus int, body func(t *testing.T, host *nvidiaHost, way testrig.Integration)) {
	testrig.Isolated(t, testrig.V2, func(t *testing.T) {
		t.Run("hook", func(t *testing.T) {
			host := newNVIDIAHost(t, gpus)
			body(t, host, host.ByHook(t, "runc"))
		})
		t.Run("wrapper", func(t *testing.T) {
			host := newNVIDIAHost(t, gpus)
			body(t, host, host.ByWrapper(t))
		})
	})
}

// nvidia-docker#288
func TestFirstContainerAfterBootGetsUVM(t *testing.T) {
	eachIntegrationOnNVIDIA(t, 1, func(t *testing.T, host *nvidiaHost, way testrig.Integration) {
		if _, err := os.Stat(host.machine.Path("/dev/nvidia-uvm")); err == nil {
			t.Fatal("the node exists before anything made it")
		}
		host.checkProbe(t, way.Run(t, way.Bundle(t, testrig.Busybox(t), "gpu=0", host.probe()...)).Must(t), 0)
	})
}

// toolkit#1934
func TestUVMMajorFollowsAReboot(t *testing.T) {
	eachIntegrationOnNVIDIA(t, 1, func(t *testing.T, host *nvidiaHost, way testrig.Integration) {
		host.Accelgate(t, "refresh").Must(t)
		old := host.number("nvidia-uvm", 0)
		host.machine.ChangeMajor("nvidia-uvm")
		host.machine.Remove("/dev/nvidia-uvm*")
		host.machine.Reboot()
		current := host.number("nvidia-uvm", 0)
		testrig.CheckVerdicts(t, way.Run(t,
			way.Bundle(t, testrig.Busybox(t), "gpu=0", "probe", "/dev/nvidia-uvm", old, current)).Must(t),
			map[string]string{"/dev/nvidia-uvm": "open", current: "open", old: "refused"})
	})
}

// google/gvisor#9389
func TestIndexIsNotAMinor(t *testing.T) {
	eachIntegrationOnNVIDIA(t, 0, func(t *testing.T, host *nvidiaHost, way testrig.Integration) {
		host.gpus = 4
		for index, minor := range []int{1, 2, 3, 0} {
			host.machine.AddNVIDIA(machine.NVIDIA{Address: fmt.Sprintf("0000:2%d:00.0", index), Minor: minor})
		}
		host.checkProbe(t, way.Run(t, way.Bundle(t, testrig.Busybox(t), "gpu=0", host.probe()...)).Must(t), 1)
	})
}

// microsoft/pai#4344
func TestDeadGPUKeepsItsIndex(t *testing.T) {
	eachIntegrationOnNVIDIA(t, 3, func(t *testing.T, host *nvidiaHost, way testrig.Integration) {
		host.machine.DropFromSMI("0000:11:00.0")
		rootfs := testrig.Busybox(t)
		checkRefused(t, host.Host, way, way.Bundle(t, rootfs, "gpu=1"), "gpu=1", "nvidia-smi")
		host.checkProbe(t, way.Run(t, way.Bundle(t, rootfs, "gpu=2", host.probe()...)).Must(t), 2)
		host.checkProbe(t, way.Run(t, way.Bundle(t, rootfs, "gpu=all", host.probe()...)).Must(t), 0, 2)
	})
}

func TestMIGInstanceGetsOnlyItsCapabilities(t *testing.T) {
	eachIntegrationOnNVIDIA(t, 2, func(t *testing.T, host *nvidiaHost, way testrig.Integration) {
		host.machine.SetMIG("0000:11:00.0", 1, 2)
		own, other := machine.CapabilityMinor(1, 2), machine.CapabilityMinor(1, 1)
		want := map[string]string{}
		for _, minor := range []int{own, own + 1} {
			want[fmt.Sprint("/dev/nvidia-caps/nvidia-cap", minor)] = "open"
		}
		for _, minor := range []int{other, other + 1, 1, 2} { // 1 and 2 configure and monitor every MIG instance
			want[host.number("nvidia-caps", minor)] = "refused"
		}
		command := host.probe()
		for argument := range want {
			command = append(command, argument)
		}
		output := way.Run(t, way.Bundle(t, testrig.Busybox(t), "gpu=1:1", command...)).Must(t)
		host.checkProbe(t, output, 1)
		testrig.CheckVerdicts(t, output, want)
	})
}

func TestOtherVendorsVariables(t *testing.T) {
	testrig.Isolated(t, testrig.V2, func(t *testing.T) {
		host, m := newMachineHost(t)
		first, second := m.AddAMD(machine.AMD{Address: "0000:20:00.0"})[0], m.AddAMD(machine.AMD{Address: "0000:21:00.0"})[0]
		fpga, management := m.AddXilinx(machine.Xilinx{Address: "0000:30:00.1"})
		rootfs := testrig.Busybox(t)
		host.EachIntegration(t, func(t *testing.T, way testrig.Integration) {
			for variable, open := range map[string][]string{"AMD_VISIBLE_DEVICES=1": {second, "/dev/kfd"},
				"XILINX_VISIBLE_DEVICES=all": {fpga}} {
				nodes := []string{first, second, "/dev/kfd", fpga, management}
				want := map[string]string{}
				for _, node := range nodes {
					if want[node] = "absent"; slices.Contains(open, node) {
						want[node] = "open"
					}
				}
				bundle := way.Bundle(t, rootfs, "", append([]string{"probe"}, nodes...)...)
				bundle.Setenv(variable)
				becomeUser(bundle)
				testrig.CheckVerdicts(t, way.Run(t, bundle).Must(t), want)
			}
		})
	})
}

package discovery_test

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"accelgate/internal/testrig"
	"accelgate/internal/testrig/machine"
)

const (
	gpu0, gpu1, gpu2 = "gpu0 0000:10:00.0 ", "gpu1 0000:11:00.0 ", "gpu2 0000:12:00.0 "
	// short is for tools that are meant to hang.
	short = `timeout = "2s"`
)

func TestAnIndexIsNotAMinor(t *testing.T) {
	testrig.EachMode(t, func(t *testing.T) {
		h := newGPUHost(t, 0)
		for i, minor := range []int{1, 2, 3, 0} {
			h.AddNVIDIA(machine.NVIDIA{Address: fmt.Sprintf("0000:%d:00.0", 10+i), Minor: minor})
		}
		h.expect(gpu0+"nvidia1", gpu1+"nvidia2", gpu2+"nvidia3", "gpu3 0000:13:00.0 nvidia0")
		h.checkOpens(t, "gpu=0", []string{"/dev/nvidia1", "/dev/nvidiactl", "/dev/nvidia-uvm"},
			[]string{"/dev/nvidia0", "/dev/nvidia-modeset"})
	})
}

func TestNUMANodeAndBridges(t *testing.T) {
	h := newGPUHost(t, 0)
	h.AddNVIDIA(machine.NVIDIA{Address: "0000:10:00.0", NUMA: 1, Bridges: []string{"0000:00:03.0", "0000:0e:00.0"}})
	h.AddNVIDIA(machine.NVIDIA{Address: "0000:11:00.0", Minor: 1, NUMA: -1, DRM: true})
	listed := h.expect(gpu0+"nvidia0", gpu1+"nvidia1,renderD128,card0")
	equal(t, "the first's place", fmt.Sprint(*listed[0].NUMA, listed[0].Bridges), "1 [0000:00:03.0 0000:0e:00.0]")
	equal(t, "the second's NUMA node", listed[1].NUMA, nil)
	h.expectNodes("gpu=1", "nvidia1", "nvidiactl", "nvidia-uvm", "nvidia-uvm-tools")
}

func TestADeadDeviceKeepsItsIndex(t *testing.T) {
	const address = "0000:11:00.0"
	for name, test := range map[string]struct {
		kill    func(h *host)
		problem string
	}{
		"dropped from the tool":  {func(h *host) { h.DropFromSMI(address) }, "nvidia-smi does not list it"},
		"given up by its driver": {func(h *host) { h.DropFromSMI(address); h.Unbind(address) }, "no driver is bound"},
		"without its node":       {func(h *host) { h.Remove("/dev/nvidia1") }, "is missing"},
		"taken off the bus": {func(h *host) {
			h.DropFromSMI(address)
			h.Unbind(address)
			h.Remove("/sys/bus/pci/devices/" + address)
		}, "has left the PCI bus"},
		"failing the whole tool": {func(h *host) {
			h.WriteProgram(machine.SMI, "#!/bin/sh\necho 'Unable to determine the device handle for GPU1: 0000:11:00.0: Unknown Error'\nexit 255\n")
		}, "Unknown Error"},
	} {
		t.Run(name, func(t *testing.T) {
			h := newGPUHost(t, 3)
			h.expect(gpu0+"nvidia0", gpu1+"nvidia1", gpu2+"nvidia2")
			test.kill(h)
			h.refresh()
			listed := h.expect(gpu0+"nvidia0", gpu1+"!"+test.problem, gpu2+"nvidia2")
			equal(t, "gpu=2", listed[2].ID, machine.GPUUUID(2))
			h.accelgate("plan", "gpu=1").MustFail(t, test.problem)
			h.expectNodes("gpu=all", "nvidia0", "nvidia2", "nvidiactl", "nvidia-uvm", "nvidia-uvm-tools")
		})
	}
}

func TestADeviceRemovedBetweenBootsIsForgotten(t *testing.T) {
	h := newGPUHost(t, 2, `providers = ["nvidia"]`)
	h.expect(gpu0+"nvidia0", gpu1+"nvidia1")
	h.Unbind("0000:10:00.0")
	h.Remove("/sys/bus/pci/devices/0000:10:00.0")
	h.Reboot()
	h.expect("gpu0 0000:11:00.0 nvidia1")
}

func TestDevicesThatNvidiaSMIDoesNotCount(t *testing.T) {
	h := newGPUHost(t, 2)
	h.AddPCI(machine.PCI{Address: "0000:05:00.0", Vendor: 0x10de, Device: 0x20b0, Class: 0x030200, Driver: "vfio-pci"})
	h.AddPCI(machine.PCI{Address: "0000:06:00.0", Vendor: 0x10de, Device: 0x1af1, Class: 0x068000}) // an NVSwitch
	h.AddPCI(machine.PCI{Address: "0000:10:00.1", Vendor: 0x10de, Device: 0x1aef, Class: 0x040300}) // audio
	h.DropFromSMI("0000:10:00.0")
	h.Write("/proc/driver/nvidia/gpus/0000:10:00.0/information", "Device Minor: \t 0\nGPU Excluded:\t Yes\n")
	h.expect("gpu0 0000:11:00.0 nvidia1")
}

func TestAFailingSMICostsOnlyItsDevices(t *testing.T) {
	for name, test := range map[string]struct{ script, problem string }{
		"hangs":     {"sleep 600", "timed out"},
		"babbles":   {`printf 'all \033[2Jwell'`, `all \x1b[2Jwell`},
		"floods":    {"yes", "more than the limit"},
		"is cut":    {"echo '<nvidia_smi_log><gpu>'", "damaged"},
		"complains": {"echo 'Driver/library version mismatch'; exit 18", "version mismatch"},
	} {
		t.Run(name, func(t *testing.T) {
			h := newGPUHost(t, 2)
			h.AddAMD(machine.AMD{Address: "0000:12:00.0"})
			timeout := ""
			if name == "hangs" {
				timeout = short
			}
			h.configure(h.tool("nvidia_smi", test.script), timeout)
			h.expect(gpu0+"!"+test.problem, gpu1+"!"+test.problem, gpu2+"renderD128,card0")
		})
	}
}

func TestWaysToNameSMI(t *testing.T) {
	h := newGPUHost(t, 1)
	h.Link("/opt/any name", machine.SMI)
	for _, setting := range []string{machine.SMI, "/opt/any name", "/usr/bin", "/usr/bin/"} {
		h.configure(`providers = ["nvidia-smi"]`, fmt.Sprintf("nvidia_smi = %q", h.Root+setting))
		equal(t, "memory by "+setting, h.expect(gpu0 + "nvidia0")[0].Memory, 40960<<20)
	}
	h.configure(`nvidia_smi = "/no/such"`)
	h.expect(gpu0 + "!correct discovery.nvidia_smi")
}

func TestTheKernelAloneIsEnough(t *testing.T) {
	h := newHost(t)
	h.LoadNVIDIA("550.54.15", "12.4")
	h.AddGPUs(1)
	listed := h.expect(gpu0 + "nvidia0")
	equal(t, "identity", listed[0].ID+" "+listed[0].Model, machine.GPUUUID(0)+" NVIDIA A100-SXM4-40GB")
}

func TestNVMLThroughItsRealBindings(t *testing.T) {
	const library = machine.LibraryDir + "/libnvidia-ml.so.550.54.15"
	install := func(t *testing.T, init string, discovery ...string) *host {
		h := newGPUHost(t, 3, discovery...)
		h.CompileLibrary(library, "libnvidia-ml.so.1", testrig.ReadFile(t, "../../testdata/programs/nvml.c"), "-DCARDS=3",
			"-DLOST=1", "-DINIT="+init)
		return h
	}
	t.Run("answers", func(t *testing.T) {
		listed := install(t, "return 0").expect(gpu0+"nvidia0", gpu1+"!NVML does not list it", gpu2+"nvidia2")
		equal(t, "the GPU", fmt.Sprintln(listed[2].Model, listed[2].Memory>>30, listed[2].ID),
			"Named by NVML 24 "+machine.GPUUUID(2)+"\n")
	})
	t.Run("does not start", func(t *testing.T) {
		h := install(t, "return 9")
		equal(t, "memory, from nvidia-smi", h.expect(gpu0+"nvidia0", gpu1+"nvidia1", gpu2+"nvidia2")[0].Memory, 40960<<20)
		equal(t, "the warning", strings.Contains(h.accelgate("list").Stderr, "NVML does not start: Driver Not Loaded"), true)
	})
	t.Run("hangs", func(t *testing.T) {
		install(t, "int pause(void); for (;;) pause()", short).expect(gpu0+"!NVML timed out", gpu1+"!NVML timed out",
			gpu2+"!NVML timed out")
	})
	t.Run("is another user's", func(t *testing.T) {
		h := install(t, "return 0")
		testrig.Check(t, os.Chown(h.Path(library), 1234, 1234))
		equal(t, "the model", h.list()[0].Model, "NVIDIA A100-SXM4-40GB")
	})
}

func TestMIGInstances(t *testing.T) {
	for _, provider := range []string{"nvidia", "nvidia-smi"} {
		t.Run(provider, func(t *testing.T) {
			testrig.Isolated(t, testrig.V2, func(t *testing.T) {
				h := newGPUHost(t, 0, fmt.Sprintf("providers = [%q]", provider))
				h.AddNVIDIA(machine.NVIDIA{Address: "0000:10:00.0", Minor: 1}) // capabilities go by minor
				h.expect(gpu0 + "nvidia1")
				h.SetMIG("0000:10:00.0", 2, 10)
				listed := h.expect(gpu0+"nvidia1", gpu0+"nvidia1,nvidia-cap156,nvidia-cap157",
					gpu0+"nvidia1,nvidia-cap228,nvidia-cap229")
				equal(t, "the slice", listed[2].Parent+" "+listed[2].ID, fmt.Sprintf("%s MIG-%[1]s/10/0", machine.GPUUUID(1)))
				const capability = "/dev/nvidia-caps/nvidia-cap"
				h.checkOpens(t, "gpu=0:1", []string{"/dev/nvidia1", capability + "228", capability + "229"},
					[]string{capability + "156", capability + "157"})

				h.SetMIG("0000:10:00.0", 0)
				h.expect(gpu0+"nvidia1", gpu0+"nvidia1,nvidia-cap138,nvidia-cap139")
			})
		})
	}
}

func TestNodesAreMadeAfterBoot(t *testing.T) {
	h := newGPUHost(t, 1)
	h.Remove("/dev/nvidia*")
	h.Write("/proc/driver/nvidia/params", "ModifyDeviceFiles: 1\nDeviceFileUID: 0\nDeviceFileGID: 44\nDeviceFileMode: 432\n")
	h.expectNodes("gpu=0", "nvidia0", "nvidiactl", "nvidia-uvm", "nvidia-uvm-tools")
	listing := testrig.Run(t, "stat", "-c", "%a %g", h.Path("/dev/nvidia0"), h.Path("/dev/nvidia-uvm")).Must(t)
	equal(t, "modes and groups", listing, "660 44\n666 0\n")
	equal(t, "nvidia-uvm-tools", h.number("/dev/nvidia-uvm-tools"), fmt.Sprint(h.Major("nvidia-uvm"), ":1"))
}

func TestNoNodeIsMadeWhenTheDriverForbidsIt(t *testing.T) {
	h := newGPUHost(t, 1)
	h.Write("/proc/driver/nvidia/params", "ModifyDeviceFiles: 0\n")
	h.expectNodes("gpu=0", "nvidia0", "nvidiactl")
}

func TestAChangedMajorReachesTheNextPlan(t *testing.T) {
	h := newGPUHost(t, 1)
	h.plan("gpu=0")
	major := h.ChangeMajor("nvidia-uvm")
	h.Reboot()
	got := fmt.Sprint(h.plan("gpu=0").Nodes)
	if want := fmt.Sprintf("{/dev/nvidia-uvm %d 0}", major); !strings.Contains(got, want) {
		t.Errorf("the plan has %s, want %s", got, want)
	}
}

// mountedFiles lists the names of the files that a plan mounts, also within directories.
func (h *host) mountedFiles(request string) string {
	var found []string
	for _, mount := range h.plan(request).Mounts {
		testrig.Check(h.t, filepath.WalkDir(mount.Source, func(path string, _ os.DirEntry, err error) error {
			found = append(found, filepath.Base(path))
			return err
		}))
	}
	return " " + strings.Join(found, " ") + " "
}

func TestLibrariesFollowTheLoadedModule(t *testing.T) {
	h := newGPUHost(t, 1)
	expect := func(version, other string) {
		t.Helper()
		if got := h.mountedFiles("gpu=0"); !strings.Contains(got, " libcuda.so."+version+" ") || strings.Contains(got, other) {
			t.Errorf("with module %s, the plan brings%s", version, got)
		}
	}
	expect("550.54.15", "570")
	h.InstallNVIDIAFiles("570.86.15", "12.8")
	expect("550.54.15", "570")
	h.Remove(machine.LibraryDir+"/*.550.54.15", machine.LibraryDir+"/vdpau/*.550.54.15")
	h.accelgate("plan", "gpu=0").MustFail(t, "module is version 550.54.15", "570.86.15", "reboot")
	h.LoadNVIDIA("570.86.15", "12.8")
	expect("570.86.15", "550")
}

func TestTheCacheRunsNoToolUntilSomethingChanges(t *testing.T) {
	h := newGPUHost(t, 1)
	setting := h.tool("nvidia_smi", fmt.Sprintf("echo >>%s; exec %s -q -x", h.Path("/runs"), h.Path(machine.SMI)))
	h.configure(setting)
	runs := 0
	for _, step := range []struct {
		name   string
		change func()
		runs   int
	}{
		{"the first list", func() {}, 1},
		{"nothing", func() {}, 0},
		{"a GPU waking", func() { testrig.Check(t, os.MkdirAll(h.Path("/proc/driver/nvidia/capabilities/gpu0/mig"), 0o755)) }, 0},
		{"a reboot", h.Reboot, 1},
		{"a MIG change", func() { h.SetMIG("0000:10:00.0", 1) }, 1},
		{"a new compute instance", func() { h.Write("/proc/driver/nvidia/capabilities/gpu0/mig/gi1/ci1/access", "") }, 1},
		{"an upgrade", func() { h.InstallNVIDIA("570.86.15", "12.8") }, 1},
		{"a new GPU", func() { h.AddGPUs(1) }, 1},
		{"a deleted nvidia-uvm", func() { h.Remove("/dev/nvidia-uvm") }, 1},
		{"an edited config", func() { h.configure(setting, `timeout = "1m"`) }, 1},
		{"nothing again", func() {}, 0},
	} {
		step.change()
		h.list()
		now := len(testrig.ReadFile(t, h.Path("/runs")))
		equal(t, "the number of runs after "+step.name, now-runs, step.runs)
		runs = now
	}
}

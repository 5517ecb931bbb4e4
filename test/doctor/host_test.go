package doctor_test

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"testing"

	"accelgate/internal/testrig"
	"accelgate/internal/testrig/machine"
	"accelgate/internal/testrig/yarn"
)

func TestTheProbeInEachCgroupMode(t *testing.T) {
	testrig.EachMode(t, func(t *testing.T) {
		host := hostOf(t, testrig.NewHost(t, 2, 1))
		report := host.doctor(t, "--probe")
		report.one(t, "host.cgroup", "ok", map[testrig.Mode]string{testrig.V1: "cgroup v1", testrig.V2: "cgroup v2", testrig.Hybrid: "hybrid"}[testrig.CurrentMode()])
		report.one(t, "host.probe", "ok", "refused gpu=0, gpu=1, fpga=0")
		host.asNobody().doctor(t, "--probe").one(t, "host.probe", "error", "takes root")

		host.configure(t, "")
		host.doctor(t, "--probe").one(t, "host.probe", "ok", "a fake device")
		// Every container may open /dev/zero, so this probe has to fail.
		host.configure(t, "[discovery]\nproviders = ['static']\n[[device]]\nkind = 'gpu'\nindex = 0\nnodes = ['/dev/zero']")
		host.doctor(t, "--probe").one(t, "host.probe", "error", "did not refuse")
	})
}

func TestCgroupsThatTakeNoRule(t *testing.T) {
	testrig.Isolated(t, testrig.V2, func(t *testing.T) {
		host := hostOf(t, testrig.NewHost(t, 1, 0))
		// Both mounts are this test's own, and MS_BIND keeps the change to that one view.
		testrig.Check(t, syscall.Mount("", "/sys/fs/cgroup", "", syscall.MS_REMOUNT|syscall.MS_BIND|syscall.MS_RDONLY, ""))
		host.doctor(t).one(t, "host.cgroup", "error", "read-only")
		testrig.Tmpfs(t, "/sys/fs/cgroup", 1<<20)
		host.doctor(t).one(t, "host.cgroup", "error", "no cgroup governs devices")
		host.asNobody().doctor(t).one(t, "host.cgroup", "warning", "no cgroup governs devices")
	})
}

func nvidiaHost(t *testing.T) (*host, *machine.Machine) {
	host, m := newHost(t), machine.At(t, testrig.Dir(t))
	m.InstallNVIDIA("550.54.15", "12.4")
	m.AddGPUs(2)
	host.configure(t, fmt.Sprintf("[discovery]\nroot = %q\n", m.Root))
	return host, m
}

func TestDevicesAndDrivers(t *testing.T) {
	const nvidia, amd, display3D = 0x10de, 0x1002, 0x030200
	for name, test := range map[string]struct {
		change                  func(m *machine.Machine)
		id, severity, says, fix string
	}{
		"healthy": {func(*machine.Machine) {}, "host.driver", "ok", "550.54.15", ""},
		"no driver": {
			func(m *machine.Machine) {
				m.AddPCI(machine.PCI{Address: "0000:61:00.0", Vendor: amd, Device: 0x740f, Class: 0x038000})
			},
			"host.no-driver", "error", "0000:61:00.0", "modprobe amdgpu",
		},
		"another driver": {
			func(m *machine.Machine) {
				m.AddPCI(machine.PCI{Address: "0000:61:00.0", Vendor: nvidia, Device: 0x20b0, Class: display3D, Driver: "vfio-pci"})
			},
			"host.no-driver", "warning", "vfio-pci", "driver/unbind",
		},
		"no node":         {func(m *machine.Machine) { m.Remove("/dev/nvidia1") }, "host.no-node", "error", "gpu=1", "nvidia-modprobe -u -c 1"},
		"off the bus":     {func(m *machine.Machine) { m.DropFromSMI("0000:11:00.0") }, "host.device", "error", "gpu=1", "dmesg"},
		"versions differ": {func(m *machine.Machine) { m.LoadNVIDIA("560.35.03", "12.6") }, "host.driver", "error", "560.35.03", "reboot"},
		"no libraries":    {func(m *machine.Machine) { m.Remove(machine.LibraryDir) }, "host.driver", "warning", "no libcuda", "driver_root"},
		"MIG instances":   {func(m *machine.Machine) { m.SetMIG("0000:10:00.0", 1, 2) }, "host.devices", "ok", "gpu=0:1", ""},
	} {
		t.Run(name, func(t *testing.T) {
			host, m := nvidiaHost(t)
			test.change(m)
			report := host.doctor(t)
			if found := report.one(t, test.id, test.severity, test.says); !strings.Contains(found.Fix, test.fix) {
				t.Errorf("the fix is %q, want %q", found.Fix, test.fix)
			}
			if test.severity != "error" && report.exit != 0 {
				t.Errorf("%+v", report.troubles(""))
			}
		})
	}
}

func TestWhatKeepsWorkingDevicesFromUse(t *testing.T) {
	fakes := testrig.NewHost(t, 2, 1)
	host := hostOf(t, fakes)
	fakes.Accelgate(t, "drain", "gpu=1", "--reason", "hot").Must(t)
	host.shell(t, host.doctor(t).one(t, "host.drained", "warning", `gpu=1 is drained: "hot"`).Fix)
	host.doctor(t).none(t, "host.drained")

	fakes.Tables, fakes.Runtime = "[policy]\nallowed = 'gpu=all'", "/absent/runc"
	fakes.Discovery = "providers = ['static', 'script']\nscript = '/absent/discover'"
	fakes.Save(t)
	write(t, fakes.StateDir+"/leases", "{")
	report := host.doctor(t)
	report.one(t, "host.policy", "warning", "excludes fpga=0")
	report.one(t, "host.discovery", "error", "/absent/discover")
	report.one(t, "host.state", "error", "/leases")
	if len(report.troubles("host.runtime")) != 1 {
		t.Errorf("no word of the runtime in %+v", report.Findings)
	}
}

func TestABrokenConfigDoesNotHideHadoopsFindings(t *testing.T) {
	host := newHost(t)
	host.configure(t, "[policy]\nacept_env = false")
	report := host.doctor(t, "--hadoop-conf", workingDirectory(t, edit{scheduler, "Dominant", "Default"}))
	if found := report.one(t, "host.config", "error", "accept_env"); found.place() != host.config+":4" {
		t.Errorf("at %s", found.place())
	}
	report.one(t, "yarn.calculator", "error", "")
}

func TestEngines(t *testing.T) {
	testrig.Isolated(t, testrig.V1, func(t *testing.T) {
		fakes := testrig.NewHost(t, 1, 0)
		host := hostOf(t, fakes)
		testrig.Overlay(t, "/usr")
		testrig.CopyFile(t, testrig.Tool(t, "dockerd"), "/usr/bin/dockerd")
		testrig.WriteFile(t, "/usr/bin/nvidia-container-runtime-hook", "", 0o755)
		write(t, "/etc/docker/daemon.json", "{")
		host.doctor(t).one(t, "host.engine", "warning", "docker's settings cannot be read")

		write(t, "/etc/docker/daemon.json", `{"default-runtime": "nvidia", "runtimes": {"nvidia": {"path": "nvidia-container-runtime"}}}`)
		for _, trouble := range [][2]string{
			{"host.engine", "docker is installed, but"}, {"host.nvidia-toolkit", `runtime "nvidia" is NVIDIA's`}, {"host.nvidia-toolkit", "--gpus"},
		} {
			host.shell(t, host.doctor(t).one(t, trouble[0], "warning", trouble[1]).Fix)
		}
		report := host.doctor(t)
		report.one(t, "host.engine", "ok", "docker has accelgate")
		report.none(t, "host.nvidia-toolkit")
		report.one(t, "host.default-runtime", "warning", "NVIDIA_VISIBLE_DEVICES=all")

		fakes.Tables = "[policy]\naccept_env = false"
		fakes.Save(t)
		host.doctor(t).none(t, "host.default-runtime")

		write(t, "/etc/docker/daemon.json", `{"runtimes": {"accelgate": {"path": "/moved/accelgate-runtime"}}}`)
		host.shell(t, host.doctor(t).one(t, "host.engine", "error", "does not exist").Fix)
		host.doctor(t).one(t, "host.engine", "ok", "docker has accelgate")
	})
}

func TestCDISpecs(t *testing.T) {
	testrig.Isolated(t, testrig.V1, func(t *testing.T) {
		host, m := nvidiaHost(t)
		host.run(t, "cdi", "generate").Must(t)
		host.doctor(t).one(t, "host.cdi", "ok", "accelgate/gpu")
		for _, change := range []func(){
			func() { m.InstallNVIDIA("560.35.03", "12.6") },
			func() { m.AddNVIDIA(machine.NVIDIA{Address: "0000:61:00.0", Minor: 2}) },
		} {
			change()
			found := host.doctor(t).one(t, "host.cdi", "error", "is stale")
			if filepath.Dir(found.File) != "/run/cdi" {
				t.Errorf("the spec is not named: %+v", found)
			}
			host.shell(t, found.Fix)
			host.doctor(t).none(t, "host.cdi")
		}

		testrig.Check(t, os.MkdirAll("/etc/cdi", 0o755))
		for _, output := range []string{"/etc/cdi/", "/etc/cdi/site.json"} {
			host.run(t, "cdi", "generate", "--vendor", "example.org", "--output", output).Must(t)
			m.InstallNVIDIA(fmt.Sprint("570.1.", len(output)), "12.8")
			for _, stale := range host.doctor(t).troubles("host.cdi") {
				host.shell(t, stale.Fix)
			}
			report := host.doctor(t)
			report.none(t, "host.cdi")
			report.one(t, "host.cdi", "ok", "example.org/gpu")
		}

		const theirs = "kind: nvidia.com/gpu\ndevices:\n- name: all\n  containerEdits:\n    "
		for text, want := range map[string][3]string{
			theirs + "deviceNodes: [{path: /dev/null}]":                      {"host.nvidia-toolkit", "warning", "no lease"},
			theirs + "deviceNodes: [{path: /dev/null, major: 7}]":            {"host.cdi", "error", "7:0, which are now 1:3"},
			theirs + "mounts: [{hostPath: /usr/lib/libcuda.so.470.1}, null]": {"host.cdi", "error", "libcuda.so.470.1\" is gone"},
			"kind: [": {"host.cdi", "warning", "cannot be read"},
		} {
			write(t, "/etc/cdi/nvidia.yaml", text)
			host.shell(t, host.doctor(t).one(t, want[0], want[1], want[2]).Fix)
			host.doctor(t).none(t, want[0])
		}
	})
}

// What doctor says of the executor is compared with what the executor says of itself.
func TestTheExecutorsFileAndConfig(t *testing.T) {
	testrig.Isolated(t, testrig.V1, func(t *testing.T) {
		fakes := testrig.NewHost(t, 1, 0)
		host, cluster := hostOf(t, fakes), yarn.New(t, fakes)
		works := func() bool {
			return testrig.Finish(t, cluster.Command(t, yarn.Daemons, yarn.Executor, "--checksetup")).Code == 0
		}
		const setuid = os.ModeSetuid | os.ModeSetgid | 0o050
		chown := func(uid, gid int) {
			testrig.Check(t, os.Chown(yarn.Executor, uid, gid))
			testrig.Check(t, os.Chmod(yarn.Executor, setuid))
		}
		bin := filepath.Dir(yarn.Executor)
		for _, fault := range []struct {
			id, says string
			cause    func()
		}{
			{"host.executor", "mode is 0750", func() { testrig.Check(t, os.Chmod(yarn.Executor, 0o750)) }},
			{"host.executor", "mode is 6055", func() { testrig.Check(t, os.Chmod(yarn.Executor, setuid|0o005)) }},
			{"host.executor", "owned by uid 4001", func() { chown(4001, yarn.ID(yarn.Group)) }},
			{"host.executor", "has the group 4010", func() { chown(0, 4010) }},
			{"host.executor-config", "writable by group or others", func() { testrig.Check(t, os.Chmod(yarn.ConfDir, 0o775)) }},
			{"host.executor-config", "not owned by root", func() { testrig.Check(t, os.Chown(yarn.ConfDir+"/"+cfg, 4000, 0)) }},
			{"host.executor", "nosuid", func() {
				testrig.Check(t, syscall.Mount(bin, bin, "", syscall.MS_BIND, ""))
				t.Cleanup(func() { testrig.Check(t, syscall.Unmount(bin, syscall.MNT_DETACH)) })
				testrig.Check(t, syscall.Mount("", bin, "", syscall.MS_REMOUNT|syscall.MS_BIND|syscall.MS_NOSUID, ""))
			}},
		} {
			fault.cause()
			host.doctor(t).one(t, fault.id, "error", fault.says)
			found := host.doctor(t, "--hadoop-conf", yarn.ConfDir).one(t, fault.id, "error", fault.says)
			if works() {
				t.Errorf("the executor works in spite of %q", found.Message)
			}
			host.shell(t, found.Fix)
			host.doctor(t, "--hadoop-conf", yarn.ConfDir).one(t, "host.executor", "ok", "setuid root")
			if !works() {
				t.Fatalf("the executor does not work after %q", found.Fix)
			}
		}
		host.asNobody().doctor(t, "--hadoop-conf", yarn.ConfDir).one(t, "host.executor", "ok", "setuid root")

		copied := testrig.Dir(t)
		testrig.Check(t, os.CopyFS(copied, os.DirFS(yarn.ConfDir)))
		host.shell(t, host.doctor(t, "--hadoop-conf", copied).one(t, "host.executor-config", "warning", "the executor reads").Fix)
		host.doctor(t, "--hadoop-conf", copied).none(t, "host.executor")
		cluster.Set(t, yarn.Site, yarn.LinuxExecutor+"path", "/bin/true")
		host.doctor(t, "--hadoop-conf", yarn.ConfDir).one(t, "host.executor", "warning", "not accelgate's")
	})
}

func TestTheNodeManagersCgroupAndDiscovery(t *testing.T) {
	testrig.EachMode(t, func(t *testing.T) {
		fakes := testrig.NewHost(t, 1, 0)
		host, cluster := hostOf(t, fakes), yarn.New(t, fakes)
		check := func() report { return host.doctor(t, "--hadoop-conf", yarn.ConfDir) }
		check().one(t, "host.yarn-cgroup", "ok", cluster.CgroupDir)

		testrig.Check(t, os.Remove(cluster.CgroupDir))
		host.shell(t, check().one(t, "host.yarn-cgroup", "error", "is absent and only root can create it").Fix)
		testrig.Finish(t, cluster.Command(t, yarn.Daemons, "/bin/mkdir", cluster.CgroupDir+"/container")).Must(t)
		check().none(t, "host.yarn-")

		cluster.Set(t, yarn.Site, yarn.Plugins+".gpu.path-to-discovery-executables", "/bin/true")
		paste(t, check().one(t, "host.yarn-discovery", "error", "not named nvidia-smi").Fix)
		check().none(t, "host.yarn-")

		cluster.Set(t, yarn.Site, yarn.LinuxExecutor+"cgroups.mount-path", "/run")
		paste(t, check().one(t, "host.yarn-cgroup", "error", "not on a cgroup file system").Fix)
		check().none(t, "host.yarn-cgroup")
	})
}

func TestWSLAndJetsonAreNamedAsUnsupported(t *testing.T) {
	for name, file := range map[string]string{"WSL 2": "/dev/dxg", "Jetson": "/etc/nv_tegra_release"} {
		host, m := newHost(t), machine.At(t, testrig.Dir(t))
		m.Write(file, "")
		host.configure(t, fmt.Sprintf("[discovery]\nroot = %q\n", m.Root))
		host.doctor(t).one(t, "host.platform", "error", name+" is not supported")
	}
}

func TestDocker26NeedsCDITurnedOn(t *testing.T) {
	testrig.Isolated(t, testrig.V1, func(t *testing.T) {
		testrig.UseEngines(t, testrig.Docker26)
		rig := testrig.NewHost(t, 1, 0)
		testrig.Overlay(t, "/usr")
		testrig.CopyFile(t, testrig.Tool(t, "dockerd"), "/usr/local/sbin/dockerd")
		rig.Accelgate(t, "cdi", "generate").Must(t)
		hostOf(t, rig).doctor(t).one(t, "host.docker-cdi", "warning", "has CDI turned off")

		testrig.WriteFile(t, "/etc/docker/daemon.json", `{"features": {"cdi": true}}`, 0o644)
		hostOf(t, rig).doctor(t).none(t, "host.docker-cdi")
		docker := testrig.StartDocker(t)
		docker.Import(t, "busybox", testrig.Busybox(t))
		rig.CheckProbe(t, docker.Run(t, append([]string{"--device", "accelgate/gpu=0", "busybox"}, rig.Probe()...)...).Must(t), "gpu0")
	})
}

package containers

import (
	"fmt"
	"os"
	"slices"
	"strings"
	"sync"
	"testing"

	"github.com/opencontainers/runtime-spec/specs-go"

	"accelgate/internal/testrig"
)

// eachRuntime runs body by both integrations, on each runtime that runs under the current cgroup mode.
func eachRuntime(t *testing.T, host *testrig.Host, body func(t *testing.T, way testrig.Integration)) {
	runtimes := []string{"runc", "runc-current"}
	// crun refuses a hybrid host, and on v2 must raise the locked-memory limit; test/vm has that case.
	if testrig.CurrentMode() == testrig.V1 {
		runtimes = append(runtimes, "crun")
	}
	for _, runtime := range runtimes {
		host.Runtime = testrig.Tool(t, runtime)
		host.Save(t)
		t.Run("hook-"+runtime, func(t *testing.T) { body(t, host.ByHook(t, runtime)) })
		t.Run("wrapper-"+runtime, func(t *testing.T) { body(t, host.ByWrapper(t)) })
	}
}

func idle() []string { return []string{"sleep", "3600"} }

// addToSpec grants a device as an engine's --device does.
func addToSpec(bundle *testrig.Bundle, device testrig.FakeDevice) {
	major, minor, linux := int64(device.Major), int64(device.Minor), bundle.Spec.Linux
	linux.Devices = append(linux.Devices, specs.LinuxDevice{Path: device.Inside(), Type: "c", Major: major, Minor: minor})
	linux.Resources.Devices = append(linux.Resources.Devices,
		specs.LinuxDeviceCgroup{Allow: true, Type: "c", Major: &major, Minor: &minor, Access: "rwm"})
}

func enterUserNamespace(bundle *testrig.Bundle) {
	linux, mapping := bundle.Spec.Linux, []specs.LinuxIDMapping{{HostID: 200000, Size: 65536}}
	linux.Namespaces = append(linux.Namespaces, specs.LinuxNamespace{Type: specs.UserNamespace})
	linux.UIDMappings, linux.GIDMappings = mapping, mapping
}

func becomeUser(bundle *testrig.Bundle) {
	bundle.Spec.Process.User = specs.User{UID: 1000, GID: 1000}
	bundle.Spec.Process.Capabilities = &specs.LinuxCapabilities{}
}

func TestGrant(t *testing.T) {
	testrig.EachMode(t, func(t *testing.T) {
		host, rootfs := testrig.NewHost(t, 3, 2), testrig.Busybox(t)
		eachRuntime(t, host, func(t *testing.T, way testrig.Integration) {
			bundle := way.Bundle(t, rootfs, "gpu=1,fpga=0", host.Probe()...)
			host.CheckProbe(t, way.Run(t, bundle).Must(t), "gpu1", "fpga0")

			bundle = way.Bundle(t, rootfs, "gpu=0,2", idle()...)
			way.Start(t, bundle).Must(t)
			host.CheckProbe(t, way.Exec(t, bundle, host.Probe()...).Must(t), "gpu0", "gpu2")
			way.Delete(t, bundle).Must(t)

			host.CheckProbe(t, way.Run(t, way.Bundle(t, rootfs, "", host.Probe()...)).Must(t))
			host.CheckNoLeases(t)
		})
	})
}

func TestHookAsCreateRuntime(t *testing.T) {
	testrig.EachMode(t, func(t *testing.T) {
		host, rootfs := testrig.NewHost(t, 2, 0), testrig.Busybox(t)
		for _, runtime := range []string{"runc", "runc-current"} {
			bundle := testrig.NewBundle(t, rootfs, host.Probe()...)
			bundle.Setenv("ACCELGATE_DEVICES=gpu=1")
			bundle.Spec.Hooks = &specs.Hooks{CreateRuntime: []specs.Hook{
				{Path: testrig.Program(t, "accelgate-hook"), Args: []string{"accelgate-hook", "prestart"}},
			}}
			host.CheckProbe(t, testrig.NewRuntime(t, runtime).Run(t, bundle).Must(t), "gpu1")
		}
	})
}

func TestRuntimesOwnGrantsAreKept(t *testing.T) {
	testrig.EachMode(t, func(t *testing.T) {
		host, rootfs := testrig.NewHost(t, 3, 0), testrig.Busybox(t)
		eachRuntime(t, host, func(t *testing.T, way testrig.Integration) {
			bundle := way.Bundle(t, rootfs, "gpu=1", append(host.Probe(), "/dev/null", "/dev/urandom", "/dev/ptmx")...)
			addToSpec(bundle, host.Devices[2])
			output := way.Run(t, bundle).Must(t)
			host.CheckProbe(t, output, "gpu1", "gpu2", "null", "urandom", "ptmx")
		})
	})
}

// libnvidia-container#125
func TestNodeAlreadyInSpec(t *testing.T) {
	testrig.Isolated(t, testrig.V2, func(t *testing.T) {
		host, rootfs := testrig.NewHost(t, 2, 0), testrig.Busybox(t)
		host.EachIntegration(t, func(t *testing.T, way testrig.Integration) {
			bundle := way.Bundle(t, rootfs, "gpu=1", host.Probe()...)
			addToSpec(bundle, host.Devices[1])
			host.CheckProbe(t, way.Run(t, bundle).Must(t), "gpu1")
			if nodes := bundle.Saved(t).Linux.Devices; len(nodes) != 1 {
				t.Errorf("want one copy of the node, got %+v", nodes)
			}
		})
	})
}

// ROCm/ROCm-docker#90: the host's nodes belong to a group that no image has.
func TestConfinedContainers(t *testing.T) {
	readOnly := func(bundle *testrig.Bundle) { bundle.Spec.Root.Readonly = true }
	confinements := map[string][]func(*testrig.Bundle){
		"read-only": {readOnly},
		"user":      {becomeUser},
		"userns":    {enterUserNamespace},
		"all":       {readOnly, becomeUser, enterUserNamespace},
	}
	testrig.EachMode(t, func(t *testing.T) {
		host, rootfs := testrig.NewHost(t, 2, 0), testrig.Busybox(t)
		granted, other := host.Devices[0], host.Devices[1]
		testrig.Check(t, os.Chown(granted.Path, 0, 4711))
		testrig.Check(t, os.Chmod(granted.Path, 0o660))
		testrig.Check(t, os.Mkdir(rootfs+"/host", 0o755))
		before := listing(t, host.NodeDir)
		eachRuntime(t, host, func(t *testing.T, way testrig.Integration) {
			for name, steps := range confinements {
				t.Run(name, func(t *testing.T) {
					// These cannot make a node, so the other one is put in the container.
					bundle := way.Bundle(t, rootfs, "gpu=0", "probe", granted.Inside(), other.Inside(), "/host/gpu1")
					bundle.Bind(host.NodeDir, "/host")
					for _, step := range steps {
						step(bundle)
					}
					testrig.CheckVerdicts(t, way.Run(t, bundle).Must(t),
						map[string]string{granted.Inside(): "open", other.Inside(): "absent", "/host/gpu1": "refused"})
				})
			}
		})
		checkUnchanged(t, host.NodeDir, before)
	})
}

func TestNeighboursGainNothing(t *testing.T) {
	testrig.EachMode(t, func(t *testing.T) {
		host, rootfs := testrig.NewHost(t, 3, 0), testrig.Busybox(t)
		host.EachIntegration(t, func(t *testing.T, way testrig.Integration) {
			pod := testrig.Cgroup(t)
			grants := [][]string{nil, {"gpu0"}, {"gpu1"}}
			var bundles []*testrig.Bundle
			for _, request := range []string{"", "gpu=0", "gpu=1"} {
				bundle := way.Bundle(t, rootfs, request, idle()...)
				bundle.Spec.Linux.CgroupsPath = pod + "/" + bundle.ID
				way.Start(t, bundle).Must(t)
				bundles = append(bundles, bundle)
			}
			for i, bundle := range bundles {
				host.CheckProbe(t, way.Exec(t, bundle, host.Probe()...).Must(t), grants[i]...)
				way.Delete(t, bundle).Must(t)
			}
		})
	})
}

func TestHookLeavesAnotherContainersCgroupAlone(t *testing.T) {
	testrig.EachMode(t, func(t *testing.T) {
		host, rootfs := testrig.NewHost(t, 1, 0), testrig.Busybox(t)
		way := host.ByHook(t, "runc")
		other := way.Bundle(t, rootfs, "", idle()...)
		way.Start(t, other).Must(t)

		// As if the pid had been reused since the runtime wrote the state.
		stale := way.Bundle(t, rootfs, "gpu=0", idle()...)
		stale.Save(t)
		callHook(t, fmt.Sprintf(`{"ociVersion":"1.0.2","id":%q,"status":"creating","pid":%d,"bundle":%q}`,
			stale.ID, way.State(t, other).Pid, stale.Dir)).MustFail(t, "cgroup")
		host.CheckProbe(t, way.Exec(t, other, host.Probe()...).Must(t))
	})
}

func TestTwoIntegrationsGrantOnce(t *testing.T) {
	testrig.EachMode(t, func(t *testing.T) {
		host := testrig.NewHost(t, 2, 0)
		way := host.ByWrapper(t)
		bundle := way.Bundle(t, testrig.Busybox(t), "gpu:1", host.Probe()...)
		bundle.AddHook(t, host)
		host.CheckProbe(t, way.Run(t, bundle).Must(t), "gpu1")
	})
}

func TestTheHookAddsToACDIName(t *testing.T) {
	testrig.Isolated(t, testrig.V2, func(t *testing.T) {
		host := testrig.NewHost(t, 2, 2)
		way := host.ByHook(t, "runc")
		bundle := way.Bundle(t, testrig.Busybox(t), "fpga:1", host.Probe()...)
		addToSpec(bundle, host.Devices[1])
		hook := bundle.Spec.Hooks.Poststop[0]
		command := func(words ...string) specs.Hook {
			return specs.Hook{Path: hook.Path, Args: slices.Concat(hook.Args[:len(hook.Args)-1], words)}
		}
		// The hook is configured twice, and must not pick a second FPGA.
		bundle.Spec.Hooks = &specs.Hooks{CreateRuntime: []specs.Hook{command("cdi", "gpu=1"), command("prestart"), command("prestart")}}
		host.CheckProbe(t, way.Run(t, bundle).Must(t), "gpu1", "fpga1")
	})
}

// atOnce runs the containers side by side.
func atOnce(t *testing.T, way testrig.Integration, bundles []*testrig.Bundle) []testrig.Result {
	results := make([]testrig.Result, len(bundles))
	var running sync.WaitGroup
	for i, bundle := range bundles {
		running.Go(func() { results[i] = way.Run(t, bundle) })
	}
	running.Wait()
	return results
}

func TestFiftyAtOnce(t *testing.T) {
	for _, mode := range []testrig.Mode{testrig.V1, testrig.V2} {
		t.Run(string(mode), func(t *testing.T) {
			testrig.Isolated(t, mode, func(t *testing.T) {
				host, rootfs := testrig.NewHost(t, 10, 5), testrig.Busybox(t)
				host.EachIntegration(t, func(t *testing.T, way testrig.Integration) {
					testrig.Check(t, os.RemoveAll(host.StateDir)) // they race to build the cache too
					var bundles []*testrig.Bundle
					for i := range 50 {
						bundles = append(bundles, way.Bundle(t, rootfs, fmt.Sprintf("gpu=%d,fpga=%d", i/5, i%5), host.Probe()...))
					}
					for i, result := range atOnce(t, way, bundles) {
						host.CheckProbe(t, result.Must(t), fmt.Sprint("gpu", i/5), fmt.Sprint("fpga", i%5))
					}
					host.CheckNoLeases(t)
				})
			})
		})
	}
}

func TestDeviceNumbersAreReadAtStart(t *testing.T) {
	testrig.Isolated(t, testrig.V2, func(t *testing.T) {
		host, rootfs := testrig.NewHost(t, 1, 0), testrig.Busybox(t)
		host.EachIntegration(t, func(t *testing.T, way testrig.Integration) {
			host.Accelgate(t, "refresh").Must(t)
			device := &host.Devices[0]
			old := device.Number()
			device.Minor++
			testrig.Check(t, os.Remove(device.Path))
			testrig.Mknod(t, device.Path, device.Major, device.Minor)

			output := way.Run(t, way.Bundle(t, rootfs, "gpu=0", append(host.Probe(), old)...)).Must(t)
			host.CheckProbe(t, output, "gpu0")
			testrig.CheckVerdicts(t, output, map[string]string{old: "refused"})
		})
	})
}

func TestExtraNodesAndMountsGoWithAnyGrant(t *testing.T) {
	testrig.Isolated(t, testrig.V2, func(t *testing.T) {
		host, rootfs, extras := testrig.NewHost(t, 1, 0), testrig.Busybox(t), testrig.Dir(t)
		adapter, topology := extras+"/infiniband/uverbs0", extras+"/topology.xml"
		testrig.Mknod(t, adapter, testrig.FreeMajor(t), 192)
		testrig.WriteFile(t, topology, "topology: found\n", 0o666)
		host.Tables = fmt.Sprintf("[policy]\nextra_nodes = [%q]\nextra_mounts = [%q]", extras+"/infiniband/*", topology)
		host.Save(t)
		number := fmt.Sprint(testrig.FreeMajor(t), ":192")
		script := fmt.Sprintf("probe %s %s; cat %s; true", adapter, number, topology)
		host.EachIntegration(t, func(t *testing.T, way testrig.Integration) {
			testrig.CheckVerdicts(t, way.Run(t, way.Bundle(t, testrig.Busybox(t), "gpu=0", "sh", "-c", script)).Must(t),
				map[string]string{adapter: "open", number: "open", "topology": "found"})
			testrig.CheckVerdicts(t, way.Run(t, way.Bundle(t, rootfs, "", "sh", "-c", script)).Must(t),
				map[string]string{adapter: "absent", number: "refused", "topology": ""})
		})
	})
}

// listing shows every file's name, kind, mode and owner, and a link's target.
func listing(t *testing.T, dir string) string {
	lines := strings.Split(testrig.Run(t, "find", dir, "-printf", `%P %M %U:%G %l\n`).Must(t), "\n")
	slices.Sort(lines)
	return strings.Join(lines, "\n")
}

func checkUnchanged(t *testing.T, dir, before string) {
	t.Helper()
	if after := listing(t, dir); after != before {
		t.Errorf("%s changed from:\n%s\nto:\n%s", dir, before, after)
	}
}

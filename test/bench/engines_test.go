//go:build bench

package bench

import (
	"cmp"
	"encoding/json"
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/opencontainers/runtime-spec/specs-go"
	"golang.org/x/sys/unix"
	cdispec "tags.cncf.io/container-device-interface/specs-go"

	"accelgate/internal/apply/cdi"
	"accelgate/internal/testrig"
)

// byClaim has what containerd takes from the spec of a prepared Kubernetes claim. A hold stands in for the claim's lease.
func byClaim(t *testing.T, host *testrig.Host, rootfs string, variables ...string) starter {
	cfg, inv := loadConfig(t, host)
	host.Accelgate(t, "hold", "--devices", "gpu=1", "claim").Must(t)
	dir, source := testrig.Dir(t), cdi.Source{Config: cfg, Inventory: inv, Hook: testrig.Program(t, "accelgate-hook")}
	testrig.Check(t, source.WriteClaim(dir, "uid", []cdi.ClaimDevice{{Name: "gpu-1", Device: inv.Devices[1], Lease: "hold:claim"}}))
	var spec cdispec.Spec
	testrig.Check(t, json.Unmarshal([]byte(testrig.ReadFile(t, dir+"/accelgate-claim-uid.json")), &spec))
	s, edits := bare(t, rootfs), spec.Devices[0].ContainerEdits
	s.bundle.Setenv(variables...)
	linux := s.bundle.Spec.Linux
	for _, listed := range edits.DeviceNodes {
		var stat unix.Stat_t
		testrig.Check(t, unix.Stat(cmp.Or(listed.HostPath, listed.Path), &stat))
		node := specs.LinuxDevice{Path: listed.Path, Type: "c", Major: int64(unix.Major(stat.Rdev)), Minor: int64(unix.Minor(stat.Rdev))}
		linux.Devices = append(linux.Devices, node)
		linux.Resources.Devices = append(linux.Resources.Devices,
			specs.LinuxDeviceCgroup{Allow: true, Type: "c", Major: &node.Major, Minor: &node.Minor, Access: "rwm"})
	}
	hook := edits.Hooks[0]
	s.bundle.Spec.Hooks = &specs.Hooks{CreateRuntime: []specs.Hook{{Path: hook.Path, Args: hook.Args, Env: hook.Env}}}
	return s
}

func TestDockerRun(t *testing.T) {
	bench(t, func(t *testing.T) {
		testrig.UseEngines(t, testrig.Current)
		host, rootfs := driverHost(t, testrig.NewHost(t, 0, 0)), testrig.GlibcImage(t)
		peer := byPeer(t, host, rootfs)
		_, peerConfig, _ := strings.Cut(peer.env[len(peer.env)-1], "=")
		testrig.WriteFile(t, "/etc/nvidia-container-runtime/config.toml", testrig.ReadFile(t, peerConfig+"/nvidia-container-runtime/config.toml"), 0o644)
		host.Accelgate(t, "cdi", "generate", "--vendor", "accelgate", "--output", "/run/cdi/accelgate.json").Must(t)
		docker := testrig.StartConfiguredDocker(t, "--add-runtime", "peer="+peer.Path)
		docker.Import(t, "work", rootfs)
		var all []*contender
		for _, way := range [][2]string{
			{"no device", ""}, {"--runtime accelgate", "--runtime accelgate -e NVIDIA_VISIBLE_DEVICES=1"}, {"--gpus, by the hook", "--gpus device=1"},
			{"--device, by CDI", "--device accelgate/gpu=1"}, {"NVIDIA's runtime", "--runtime peer -e NVIDIA_VISIBLE_DEVICES=1"},
		} {
			run := func(command ...string) string {
				return docker.Run(t, slices.Concat(strings.Fields(way[1]), []string{"work"}, command)...).Must(t)
			}
			if way[1] != "" {
				testrig.CheckVerdicts(t, run("probe", "/dev/nvidia0", "/dev/nvidia1"), map[string]string{"/dev/nvidia0": "absent", "/dev/nvidia1": "open"})
			}
			all = append(all, &contender{name: way[0], work: func() { run("true") }})
		}
		race(*rounds/4, all...)
		table("docker run --rm, with NVIDIA's driver", all...)
	})
}

func TestUnderSystemd(t *testing.T) {
	passthrough(t)
	testrig.Isolated(t, testrig.V2, func(t *testing.T) {
		testrig.UseEngines(t, testrig.Current)
		host, systemd, rootfs := testrig.NewHost(t, 8, 0), testrig.StartSystemd(t), testrig.Busybox(t)
		var all []*contender
		for _, way := range []struct {
			name, request string
			testrig.Integration
		}{
			{"runc", "", testrig.Integration{Runtime: testrig.NewRuntime(t, "runc")}},
			{"accelgate-runtime", "gpu=1", host.ByWrapper(t)}, {"accelgate-hook", "gpu=1", host.ByHook(t, "runc")},
		} {
			bundle := way.Bundle(t, rootfs, way.request, "true")
			bundle.Spec.Linux.CgroupsPath = "system.slice:test:" + bundle.ID
			all = append(all, &contender{name: way.name, prepare: func() { bundle.Save(t) }, work: func() {
				systemd.Run(t, "dash", "-c", fmt.Sprintf("%s --root %s --systemd-cgroup run --bundle %s %s </dev/null >/dev/null 2>&1",
					way.Path, way.Root, bundle.Dir, bundle.ID)).Must(t)
			}})
		}
		race(*rounds/2, all...)
		table("run under systemd's cgroup driver, with the exec that enters systemd's container", all...)
	})
}

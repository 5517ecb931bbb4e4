//go:build bench

package bench

import (
	"encoding/json"
	"fmt"
	"path/filepath"
	"strings"
	"testing"

	cdispec "tags.cncf.io/container-device-interface/specs-go"

	"accelgate/config"
	"accelgate/devices"
	"accelgate/internal/testrig"
	"accelgate/internal/testrig/machine"
)

func loadConfig(t *testing.T, host *testrig.Host) (*config.Config, devices.Inventory) {
	host.Accelgate(t, "refresh").Must(t)
	cfg, err := config.Load(host.Config)
	testrig.Check(t, err)
	// As the static programs ask: a cache is good only for the release that wrote it.
	var inv devices.Inventory
	testrig.Check(t, json.Unmarshal([]byte(host.Accelgate(t, "refresh", "--unless-built-since", "0").Must(t)), &inv))
	return cfg, inv.Stat()
}

// byPeer is NVIDIA's runtime in CDI mode, asked for GPU 1. Its spec has the host's nodes
// and driver files, and the link and ldconfig hooks that its own generator adds for them.
func byPeer(t *testing.T, host *testrig.Host, rootfs string) starter {
	_, inv := loadConfig(t, host)
	nodesOf := func(nodes []devices.Node) (edits []*cdispec.DeviceNode) {
		for _, node := range nodes {
			if _, err := node.Stat(); err == nil {
				edits = append(edits, &cdispec.DeviceNode{Path: node.Path, HostPath: node.Source()})
			}
		}
		return edits
	}
	spec := cdispec.Spec{Version: "0.5.0", Kind: "nvidia.com/gpu"}
	for _, device := range inv.Devices {
		spec.Devices = append(spec.Devices, cdispec.Device{Name: fmt.Sprint(device.Index),
			ContainerEdits: cdispec.ContainerEdits{DeviceNodes: nodesOf(device.Nodes)}})
	}
	for _, driver := range inv.Drivers {
		spec.ContainerEdits = peerDriverEdits(t, driver)
		spec.ContainerEdits.DeviceNodes = nodesOf(driver.Nodes)
	}
	text, err := json.Marshal(spec)
	testrig.Check(t, err)
	dir := testrig.Dir(t)
	testrig.WriteFile(t, dir+"/cdi/nvidia.json", string(text), 0o644)
	testrig.WriteFile(t, dir+"/nvidia-container-runtime/config.toml", fmt.Sprintf(
		"[nvidia-container-runtime]\nmode = 'cdi'\nruntimes = [%q]\n[nvidia-container-runtime.modes.cdi]\nspec-dirs = [%q]\n",
		host.Runtime, dir+"/cdi"), 0o644)
	s := newStarter(t, testrig.Tool(t, "nvidia-container-runtime"), rootfs, "XDG_CONFIG_HOME="+dir)
	s.bundle.Setenv("NVIDIA_VISIBLE_DEVICES=1")
	return s
}

func peerDriverEdits(t *testing.T, driver devices.Driver) (edits cdispec.ContainerEdits) {
	mount := func(source, destination string) {
		edits.Mounts = append(edits.Mounts, &cdispec.Mount{HostPath: source, ContainerPath: destination,
			Options: []string{"ro", "nosuid", "nodev", "rbind", "rprivate"}})
	}
	for _, library := range driver.Libraries {
		mount(library.Source, filepath.Join(machine.LibraryDir, filepath.Base(library.Source)))
	}
	for _, file := range driver.Files {
		if !file.Live && file.Source != "" {
			mount(file.Source, file.Destination)
		}
	}
	for _, args := range []string{"create-symlinks --link libcuda.so.1::" + machine.LibraryDir + "/libcuda.so",
		"update-ldcache --folder " + machine.LibraryDir} {
		edits.Hooks = append(edits.Hooks, &cdispec.Hook{HookName: "createContainer",
			Path: testrig.Tool(t, "nvidia-cdi-hook"), Args: strings.Fields("nvidia-cdi-hook " + args)})
	}
	return edits
}

// driverHost gives a host eight GPUs and NVIDIA's own driver files.
func driverHost(t *testing.T, host *testrig.Host) *testrig.Host {
	m := machine.At(t, testrig.Dir(t))
	m.InstallRealNVIDIA(machine.Debian)
	m.AddGPUs(8)
	// Run by root, these two would create nodes in this machine's /dev.
	m.ReplaceNVML(8)
	m.Remove("/usr/bin/nvidia-modprobe")
	host.Discovery = fmt.Sprintf("root = %q", m.Root)
	host.Save(t)
	return host
}

func TestWithDriverFiles(t *testing.T) {
	bench(t, func(t *testing.T) {
		host, layers := driverHost(t, ownHost(t, 0)), newLayers(t)
		variables := []string{"NVIDIA_VISIBLE_DEVICES=1", "NVIDIA_DRIVER_CAPABILITIES=all"}
		starters := []starter{
			bare(t, testrig.Busybox(t)), byWrapper(t, host, testrig.Busybox(t), variables...),
			byHook(t, host, testrig.Busybox(t), variables...), byPeer(t, host, testrig.Busybox(t)),
			byClaim(t, driverHost(t, ownHost(t, 0)), testrig.Busybox(t), variables[1]),
		}
		names := []string{"runc", "accelgate-runtime", "accelgate-hook", "NVIDIA's runtime", "a Kubernetes claim"}
		if *other != "" {
			starters = append(starters, otherBuild(t, driverHost(t, ownHost(t, 0)), variables...)...)
			names = append(names, "the other build's runtime", "the other build's hook")
		}
		var all []*contender
		for i, name := range names {
			s := starters[i]
			c, renewRoot := s.timed(t, name), layers.renewer(t, s.bundle)
			c.prepare = func() {
				s.bundle.Save(t)
				renewRoot()
			}
			if all = append(all, c); i > 0 {
				c.prepare()
				testrig.CheckVerdicts(t, s.inside(t, "sh", "-c",
					`probe /dev/nvidia0 /dev/nvidia1; test -s "$(strings /etc/ld.so.cache | grep '^/.*/libcuda.so.1$')" && echo 'libcuda: listed'`),
					map[string]string{"/dev/nvidia0": "absent", "/dev/nvidia1": "open", "libcuda": "listed"})
			}
		}
		race(*rounds, all...)
		table("create, start, delete; with all of NVIDIA's driver", all...)
		for _, c := range all[1:3] {
			goal("what "+c.name+" adds, as a share of what NVIDIA's runtime adds,", c.over(all[0])/all[3].over(all[0]), 0.20)
		}
		goal("what a claim adds, as a share of what the hook adds,", all[4].over(all[0])/all[2].over(all[0]), 1)
	})
}

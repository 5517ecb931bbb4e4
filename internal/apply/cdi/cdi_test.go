package cdi

import (
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	specs "tags.cncf.io/container-device-interface/specs-go"

	"accelgate/config"
	"accelgate/devices"
	"accelgate/internal/apply/ocispec"
	"accelgate/internal/grant"
	"accelgate/internal/grant/lease"
	"accelgate/internal/testrig"
)

// newSource has an AMD GPU, two NVIDIA GPUs and an FPGA. Nodes that every Linux has stand for theirs.
func newSource(t *testing.T, vendor, tables string) Source {
	dir := testrig.Dir(t)
	cfg, err := config.Parse(dir+"/config.toml", fmt.Sprintf("state_dir = %q\ndata_dir = %q\n%s", dir+"/state", dir+"/data", tables))
	testrig.Check(t, err)
	nodes := func(path string) []devices.Node { return []devices.Node{{Path: path}} }
	return Source{Config: cfg, Hook: "/usr/bin/accelgate-hook", Vendor: vendor, Inventory: devices.Inventory{
		Devices: []devices.Device{
			{Kind: devices.GPU, Index: 0, Vendor: "amd", ID: "1", Nodes: nodes("/dev/null")},
			{Kind: devices.GPU, Index: 1, Vendor: "nvidia", ID: "GPU-a", Nodes: nodes("/dev/zero")},
			{Kind: devices.GPU, Index: 2, Vendor: "nvidia", ID: "all", Nodes: nodes("/dev/full")},
			{Kind: devices.FPGA, Index: 0, Vendor: "intel", Nodes: nodes("/dev/random")},
		},
		Drivers: []devices.Driver{{Vendor: "nvidia", Kind: devices.GPU, Version: "550.1", Nodes: nodes("/dev/urandom")}},
	}}
}

func specsOf(t *testing.T, s Source) []specs.Spec {
	t.Helper()
	all, err := s.Specs()
	testrig.Check(t, err)
	return all
}

// checkNames compares a line for each name: the request that its hook leases, then its nodes.
func checkNames(t *testing.T, s Source, want ...string) {
	t.Helper()
	var got []string
	for _, spec := range specsOf(t, s) {
		for _, device := range spec.Devices {
			line, _ := ocispec.CDIRequest(device.ContainerEdits.Hooks[0].Args)
			for _, node := range device.ContainerEdits.DeviceNodes {
				line += " " + filepath.Base(node.Path)
			}
			got = append(got, spec.Kind+"="+device.Name+": "+line)
		}
	}
	if !slices.Equal(got, want) {
		t.Errorf("got:\n%s\nwant:\n%s", strings.Join(got, "\n"), strings.Join(want, "\n"))
	}
}

func TestAnIDNeverTakesTheNameOfAnIndexOrOfAll(t *testing.T) {
	checkNames(t, newSource(t, DefaultVendor, ""),
		"accelgate/gpu=0: gpu=0 null",
		"accelgate/gpu=1: gpu=1 zero urandom",
		"accelgate/gpu=GPU-a: gpu=1 zero urandom",
		"accelgate/gpu=2: gpu=2 full urandom",
		"accelgate/gpu=all: gpu=0,gpu=1,gpu=2 null zero full urandom",
		"accelgate/fpga=0: fpga=0 random",
		"accelgate/fpga=all: fpga=0 random")
}

func checkNVIDIANames(t *testing.T, s Source) {
	t.Helper()
	checkNames(t, s,
		"nvidia.com/gpu=0: gpu=1 zero urandom",
		"nvidia.com/gpu=GPU-a: gpu=1 zero urandom",
		"nvidia.com/gpu=1: gpu=2 full urandom",
		"nvidia.com/gpu=all: gpu=1,gpu=2 zero full urandom")
}

func TestAVendorsNamesCountOnlyItsDevices(t *testing.T) {
	checkNVIDIANames(t, newSource(t, "nvidia.com", ""))
}

func TestLeasesAndABrokenDriverAreLeftToTheHook(t *testing.T) {
	s := newSource(t, "nvidia.com", "")
	request, err := devices.ParseRequest("gpu:3")
	testrig.Check(t, err)
	_, err = grant.Take(s.Config, s.Inventory, request, lease.Holder{Key: "other", Pid: os.Getpid()})
	testrig.Check(t, err)
	s.Inventory.Drivers[0].Problem = "its libraries are of another version"
	checkNVIDIANames(t, s)
}

func TestADeviceThatCannotBeGrantedIsNotInAll(t *testing.T) {
	forbidden, broken := newSource(t, "nvidia.com", "[policy]\nallowed = 'gpu=0,2'"), newSource(t, "nvidia.com", "")
	broken.Inventory.Devices[1].Problem = "it fell off the bus"
	for _, s := range []Source{forbidden, broken} {
		spec := specsOf(t, s)[0]
		if got := nodesAndRequest(spec, "all"); slices.Contains(got, "/dev/zero") || got[len(got)-1] != "gpu=2" {
			t.Errorf("all is %q", got)
		}
	}
}

func TestOutdated(t *testing.T) {
	for want, change := range map[string]func(*devices.Inventory){
		"":                                  func(*devices.Inventory) {},
		`"nvidia 560.1" is loaded`:          func(inv *devices.Inventory) { inv.Drivers[0].Version = "560.1" },
		`"nvidia.com/gpu=1" stands for has`: func(inv *devices.Inventory) { inv.Devices[2].Nodes[0].Path = "/dev/tty" },
		"no such device":                    func(inv *devices.Inventory) { inv.Devices = inv.Devices[:1] },
	} {
		s := newSource(t, "nvidia.com", "")
		spec := specsOf(t, s)[0]
		change(&s.Inventory)
		if got := Outdated(s.Config, s.Inventory, spec); !strings.Contains(got, want) || want == "" && got != "" {
			t.Errorf("got %q, want %q", got, want)
		}
	}
}

func TestIsOurs(t *testing.T) {
	spec := specsOf(t, newSource(t, "nvidia.com", ""))[0]
	if !IsOurs(spec) || !IsOurs(specs.Spec{Kind: "accelgate/gpu"}) {
		t.Error("our own spec is not recognised")
	}
	for _, device := range spec.Devices {
		device.ContainerEdits.Hooks[0].Args = []string{"nvidia-ctk", "hook", "cdi", "update-ldcache"}
	}
	spec.Devices[0].ContainerEdits.Hooks = []*specs.Hook{nil, {}}
	if IsOurs(spec) || IsOurs(specs.Spec{Kind: "accelgate.example/gpu"}) {
		t.Error("another tool's spec counts as ours")
	}
}

func TestWriteRemovesOnlyOurSpecOfAKindThatIsGone(t *testing.T) {
	dir := testrig.Dir(t)
	all, fpgas := specsOf(t, newSource(t, DefaultVendor, "")), dir+"/devices-fpga.json"
	write := func(all []specs.Spec, want ...string) {
		t.Helper()
		_, err := Write(all, DefaultVendor, dir+"/devices.json")
		testrig.Check(t, err)
		if files, _ := filepath.Glob(dir + "/*.json"); !slices.Equal(files, append(want, dir+"/devices.json")) {
			t.Errorf("the files are %q", files)
		}
	}
	write(all, fpgas)
	write(all[:1])
	testrig.WriteFile(t, fpgas, `{"kind":"xilinx.com/fpga"}`, 0o644)
	write(all[:1], fpgas)
}

package assign

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"accelgate/config"
	"accelgate/devices"
	"accelgate/executor/internal/confine"
	"accelgate/executor/internal/job"
	"accelgate/internal/sys/environ"
)

func node(major, minor uint32) devices.Node {
	return devices.Node{Path: fmt.Sprintf("/absent/%d-%d", major, minor), Major: major, Minor: minor}
}

// testInventory has a GPU with two MIG instances, two GPUs that share a control node, and an FPGA.
func testInventory() devices.Inventory {
	return devices.Inventory{Devices: []devices.Device{
		{Kind: devices.GPU, Nodes: []devices.Node{node(195, 0)}},
		{Kind: devices.GPU, Slice: new(0), Nodes: []devices.Node{node(195, 0), node(510, 12)}},
		{Kind: devices.GPU, Slice: new(1), Nodes: []devices.Node{node(195, 0), node(510, 21)}},
		{Kind: devices.GPU, Index: 1, Nodes: []devices.Node{node(226, 128), node(226, 1), node(235, 0)}},
		{Kind: devices.GPU, Index: 2, Nodes: []devices.Node{node(226, 129), node(226, 2), node(235, 0)}},
		{Kind: devices.FPGA, Nodes: []devices.Node{node(243, 0)}},
	}}
}

func show(numbers []confine.Number) string {
	var texts []string
	for _, number := range numbers {
		texts = append(texts, fmt.Sprint(number.Major, ":", number.Minor))
	}
	slices.Sort(texts)
	return strings.Join(slices.Compact(texts), " ")
}

func TestDevicesAt(t *testing.T) {
	for want, nodes := range map[string][]devices.Node{
		"":             {node(235, 0), node(1, 3), {Major: 243, Block: true}},
		"gpu=0":        {node(195, 0)},
		"gpu=0:1":      {node(195, 0), node(510, 21)},
		"gpu=2,fpga=0": {node(243, 0), node(226, 2), node(235, 0)},
	} {
		if got := devices.Names(devicesAt(testInventory(), numbersOf(nodes))); got != want {
			t.Errorf("%s: got %q, want %q", show(numbersOf(nodes)), got, want)
		}
	}
}

func TestOnlyDeviceNodesArePassedIn(t *testing.T) {
	for _, path := range []string{"/dev", "/absent"} {
		if _, err := numbersAt([]string{"/dev/null", path}); err == nil || !strings.Contains(err.Error(), path+`"`) {
			t.Errorf("%s: got %v", path, err)
		}
	}
}

func TestExactChoice(t *testing.T) {
	gpu := func(minor int) yarnDevice { return yarnDevice{Source: gpuPlugin, Minor: &minor} }
	plugged := func(major, minor int) yarnDevice {
		return yarnDevice{Source: devicePlugin, Major: &major, Minor: &minor}
	}
	for name, c := range map[string]struct {
		managed, own []yarnDevice
		passed       []devices.Node
		container    bool
		want         string
	}{
		"a whole GPU has its instances": {[]yarnDevice{gpu(0)}, []yarnDevice{gpu(0)}, nil, false, "gpu=0 / 226:1 226:128 226:129 226:2 235:0"},
		"an instance":                   {[]yarnDevice{plugged(510, 12)}, []yarnDevice{plugged(510, 12)}, nil, false, "gpu=0:0 / 226:1 226:128 226:129 226:2 235:0 510:21"},
		"none":                          {[]yarnDevice{plugged(243, 0), plugged(10, 1)}, nil, nil, false, " / 10:1 243:0"},
		"no accelerator":                {[]yarnDevice{plugged(10, 1), plugged(10, 2)}, []yarnDevice{plugged(10, 1)}, nil, false, " / 10:2"},
		"no accelerator, in runc":       {nil, []yarnDevice{plugged(10, 1)}, nil, true, "only devices of accelgate's inventory"},
		"no accelerator, passed in":     {nil, []yarnDevice{plugged(10, 1)}, []devices.Node{node(10, 1)}, true, " / "},
		"another device is passed in":   {nil, []yarnDevice{gpu(128)}, []devices.Node{node(226, 2)}, true, "passes in gpu=2"},
		"a GPU that is gone":            {nil, []yarnDevice{gpu(7)}, nil, false, "which this node lacks"},
	} {
		cfg, inv := config.Default(), testInventory()
		l := launch{n: &job.Node{Config: cfg, Policy: &cfg.Executor}, confined: &confine.Launch{}, plain: !c.container}
		chosen, err := l.chooseExactly(inv, &allocation{Managed: c.managed, Devices: c.own}, numbersOf(c.passed))
		got := devices.Names(chosen.Devices) + " / " + show(chosen.rules(inv, chosen.Devices).Denied)
		if err == nil && got != c.want || err != nil && !strings.Contains(err.Error(), c.want) {
			t.Errorf("%s: got %q, %v; want %q", name, got, err, c.want)
		}
	}
}

func TestABlockDriverIsNoCharacterDriver(t *testing.T) {
	const table = "Character devices:\n  1 mem\n195 nvidia\n195 nvidiactl\n\nBlock devices:\n246 aclblock\n"
	if got := fmt.Sprint(characterDrivers(table, 195), characterDrivers(table, 246)); got != "[nvidia nvidiactl] []" {
		t.Errorf("got %s", got)
	}
}

func TestAContainerCannotAskARuntimeForMore(t *testing.T) {
	env := Environment([]string{"NVIDIA_VISIBLE_DEVICES=all", "A=own"}, []string{"A=planned"})
	if environ.Get(env, "NVIDIA_VISIBLE_DEVICES") != "void" || environ.Get(env, "A") != "planned" {
		t.Errorf("got %q", env)
	}
	for target, refused := range map[string]bool{"/run/nvidia-container-devices/0": true, "/var/run/nvidia-container-devices/./all": true, "/run": false} {
		if err := CheckMountTarget(target); (err != nil) != refused {
			t.Errorf("%s: got %v", target, err)
		}
	}
}

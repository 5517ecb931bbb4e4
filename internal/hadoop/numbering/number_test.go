package numbering

import (
	"slices"
	"testing"

	"pgregory.net/rapid"

	"accelgate/devices"
)

const missing = -1

// gpus makes a device for each minor.
func gpus(minors ...int) []devices.Device {
	var all []devices.Device
	for index, minor := range minors {
		node := devices.Node{Path: "/dev/gpu"}
		if minor != missing {
			node.Major, node.Minor = 195, uint32(minor)
		}
		all = append(all, devices.Device{Kind: devices.GPU, Index: index, Nodes: []devices.Node{node}})
	}
	return all
}

func numbers(all []devices.Device) []int {
	var numbers []int
	for _, offered := range Offer(all, devices.GPU) {
		numbers = append(numbers, offered.Number)
	}
	return numbers
}

func indices(list []devices.Device) []int {
	var indices []int
	for _, device := range list {
		indices = append(indices, device.Index)
	}
	return indices
}

func TestOffer(t *testing.T) {
	knownByItsDriver := gpus(0, missing)
	knownByItsDriver[1].Minor = new(5)
	partitioned := append(gpus(0), devices.Device{Kind: devices.GPU, Slice: new(0), Minor: new(0)})
	for name, c := range map[string]struct {
		all  []devices.Device
		want []int
	}{
		"minors, not indices":              {gpus(1, 2, 3, 0), []int{1, 2, 3, 0}},
		"a dead device keeps its place":    {gpus(0, missing, 2), []int{0, 1001, 2}},
		"a dead device keeps its minor":    {knownByItsDriver, []int{0, 5}},
		"a shared minor names neither":     {gpus(0, 0, 128), []int{1000, 1001, 128}},
		"a minor like an alias":            {gpus(1001, 3), []int{1000, 3}},
		"a MIG instance goes with its GPU": {partitioned, []int{0}},
		"another kind is no contention":    {append(gpus(0), devices.Device{Kind: devices.FPGA, Minor: new(0)}), []int{0}},
	} {
		if got := numbers(c.all); !slices.Equal(got, c.want) {
			t.Errorf("%s: got %v, want %v", name, got, c.want)
		}
	}
}

func TestSplit(t *testing.T) {
	for name, c := range map[string]struct {
		all            []devices.Device
		excluded, left []int
	}{
		"by minor":                          {gpus(1, 2, 0), []int{0, 2}, []int{0}},
		"a shared minor withholds both":     {gpus(0, 0, 1), []int{0}, []int{2}},
		"another's device died":             {gpus(0, missing, 2), []int{0, 1}, []int{2}},
		"its own device died":               {gpus(0, missing, 2), []int{0, 2}, []int{1}},
		"a device that was dead is healthy": {gpus(0, 1), []int{1001}, []int{0}},
	} {
		left, withheld := Scheme{Devices: c.all, Kind: devices.GPU}.Split(c.excluded)
		if got := indices(left); !slices.Equal(got, c.left) || len(left)+len(withheld) != len(c.all) {
			t.Errorf("%s: left %v and withheld %v, want %v left", name, got, indices(withheld), c.left)
		}
	}
}

func TestFindRefusesWhatNamesNoneOrTwo(t *testing.T) {
	for _, number := range []int{0, 7, 1003} {
		if device, ok := Find(gpus(0, 0, 1), devices.GPU, number); ok {
			t.Errorf("%d found %s", number, device)
		}
	}
}

// Devices fail and recover between the NodeManager's start and a launch.
func TestAHealthyDeviceIsGrantedWhateverHappensToTheOthers(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		minors := rapid.SliceOfNDistinct(rapid.IntRange(0, 255), 1, 8, rapid.ID).Draw(t, "minors")
		mine := rapid.IntRange(0, len(minors)-1).Draw(t, "mine")
		someDead := func() []devices.Device {
			now := slices.Clone(minors)
			for index := range now {
				if index != mine && rapid.Bool().Draw(t, "dead") {
					now[index] = missing
				}
			}
			return gpus(now...)
		}
		atStart, atLaunch := numbers(someDead()), someDead()
		if device, ok := Find(atLaunch, devices.GPU, atStart[mine]); !ok || device.Index != mine {
			t.Fatalf("%d found %s", atStart[mine], device)
		}
		if left, _ := (Scheme{Devices: atLaunch, Kind: devices.GPU}).Split(slices.Delete(atStart, mine, mine+1)); !slices.Equal(indices(left), []int{mine}) {
			t.Fatalf("left %v", indices(left))
		}
	})
}

func TestMIGInstancesByMinor(t *testing.T) {
	const caps = 510
	all := gpus(0)
	for position, minor := range []uint32{12, 21} {
		nodes := []devices.Node{all[0].Nodes[0], {Major: caps, Minor: minor}, {Major: caps, Minor: minor + 1}}
		all = append(all, devices.Device{Kind: devices.GPU, Slice: &position, Minor: new(0), Nodes: nodes})
	}
	all = append(all, gpus(0, 1)[1])
	scheme := Scheme{all, devices.GPU, caps}
	if left, withheld := scheme.Split([]int{21, 1}); devices.Names(left) != "gpu=0:0" || devices.Names(withheld) != "gpu=0:1,gpu=1" {
		t.Errorf("left %v, withheld %v", left, withheld)
	}
	for number, want := range map[int]string{12: "gpu=0:0", 1: "gpu=1", 0: "", 30: ""} {
		if got := devices.Names(scheme.Find(number)); got != want {
			t.Errorf("%d found %q, want %q", number, got, want)
		}
	}
	scheme.Major = 195
	if left, _ := scheme.Split([]int{1}); devices.Names(left) != "gpu=0" {
		t.Errorf("with the GPUs' own major, left %v", left)
	}
}

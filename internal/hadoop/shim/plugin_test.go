package shim

import (
	"encoding/json"
	"slices"
	"strings"
	"testing"

	"pgregory.net/rapid"

	"accelgate/devices"
)

func TestPluginDevices(t *testing.T) {
	h := newHost(t, devices.GPU, 4, "gpu=0-2")
	h.Inventory.Devices[1].Nodes = nil
	list := func(among string) (string, error) {
		request, err := devices.ParseRequest(among)
		if err != nil {
			t.Fatal(err)
		}
		return h.PluginDevices(devices.GPU, request)
	}
	const first, third = `{"number":10,"path":"/dev/null","major":240,"minor":10,"pci":""}`,
		`{"number":12,"path":"/dev/null","major":240,"minor":12,"pci":""}`
	for among, want := range map[string]string{"gpu=all": first + "," + third, "gpu=2,3": third, "gpu=3": ""} {
		if got, err := list(among); got != "["+want+"]\n" || err != nil {
			t.Errorf("%s: got %s, %v", among, got, err)
		}
	}
	for _, among := range []string{"gpu=4", "gpu:2", "fpga=all"} {
		if got, err := list(among); err == nil || !strings.Contains(err.Error(), among) {
			t.Errorf("%s: got %s, %v", among, got, err)
		}
	}
}

func TestChoose(t *testing.T) {
	h := newHost(t, devices.GPU, 4, "gpu=all")
	for i := range h.Inventory.Devices {
		numa := i % 2
		h.Inventory.Devices[i].NUMANode = &numa
	}
	firstDrained := map[devices.Key]int{h.Inventory.Devices[0].Key(): 1}
	for _, c := range []struct {
		count int
		free  []int
		costs map[devices.Key]int
		want  string
	}{
		{2, []int{10, 11, 12, 13}, nil, "[10,12]"},
		{2, []int{10, 11, 12, 13}, firstDrained, "[11,13]"},
		{2, []int{10, 11, 12}, firstDrained, "[11,12]"},
		{2, []int{5, 10, 11}, firstDrained, "[11,10]"},
	} {
		if got, err := h.Choose(devices.GPU, c.count, c.free, c.costs); got != c.want+"\n" || err != nil {
			t.Errorf("%+v: got %s, %v", c, got, err)
		}
	}
}

// The NodeManager fails a launch unless it gets exactly the count, all different and all free.
func TestChooseGivesTheCountOrRefuses(t *testing.T) {
	h := newHost(t, devices.GPU, 6, "gpu=all")
	rapid.Check(t, func(t *rapid.T) {
		free := rapid.SliceOfDistinct(rapid.IntRange(8, 18), rapid.ID).Draw(t, "free")
		count := rapid.IntRange(-1, 8).Draw(t, "count")
		costs := map[devices.Key]int{}
		for _, device := range h.Inventory.Devices {
			costs[device.Key()] = rapid.IntRange(0, 2).Draw(t, "cost")
		}
		text, err := h.Choose(devices.GPU, count, free, costs)
		if possible := count > 0 && count <= len(free); possible != (err == nil) {
			t.Fatalf("got %s, %v", text, err)
		} else if !possible {
			return
		}
		var chosen []int
		err = json.Unmarshal([]byte(text), &chosen)
		left := slices.DeleteFunc(slices.Clone(free), func(number int) bool { return slices.Contains(chosen, number) })
		if err != nil || len(chosen) != count || len(left) != len(free)-count {
			t.Fatalf("got %s, %v", text, err)
		}
	})
}

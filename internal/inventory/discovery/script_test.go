package discovery

import (
	"encoding/json"
	"fmt"
	"path"
	"reflect"
	"slices"
	"strings"
	"testing"

	"pgregory.net/rapid"

	"accelgate/devices"
)

func TestScriptErrorsAreNamed(t *testing.T) {
	list := func(entries string) string { return `{"devices": [` + entries + `]}` }
	for output, phrase := range map[string]string{
		"":                                   "it is empty",
		",":                                  "names no device",
		"Loading\n" + list(""):               `"Loading" is neither`,
		"acl0/243":                           `"acl0/243" is neither`,
		"acl0/1:0,acl0/2:0":                  "fpga=0 is repeated",
		"a/1:0,A/2:0":                        `the id "a" is repeated`,
		"{}":                                 `no "devices" list`,
		list("") + "\ndone":                  "line 2 is not JSON",
		list(`{"kind": "tpu"}`):              `devices[0]: "tpu" is not a kind`,
		list("\n" + `{"index": "0"}`):        `line 2: "devices.index" cannot be this string`,
		list(`{"kind": "gpu", "index": -1}`): "run from 0",
		list(`{"kind": "gpu", "pci": "3b"}`): "not a PCI address",
		list(`{"kind": "gpu", "index": 0, "slice": 0}`):                                "has no GPU",
		list(`{"kind": "gpu", "nodes": [{}]}`):                                         `needs its "path"`,
		list(`{"kind": "gpu", "nodes": [{"path": "dev/x"}]}`):                          "not a full path",
		list(`{"kind": "gpu", "nodes": [{"path": "/dev/x\nc"}]}`):                      "plain text",
		list(strings.Repeat(`{"kind": "gpu"},`, devices.MaxIndex) + `{"kind": "gpu"}`): "the limit is",
	} {
		if found, err := parseScript(output); err == nil || !strings.Contains(err.Error(), phrase) {
			t.Errorf("%.80q gives %.80v, %v; want an error with %q", output, found, err, phrase)
		}
	}
}

func TestScriptJSONIsReadInAnyOrder(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		var want []devices.Device
		for _, index := range slices.Sorted(slices.Values(rapid.SliceOfDistinct(rapid.IntRange(0, 99), rapid.ID).Draw(t, "indices"))) {
			gpu := devices.Device{
				Kind: devices.GPU, Index: index, Model: rapid.String().Draw(t, "model"), Usable: true,
				Nodes: []devices.Node{{Path: fmt.Sprint("/dev/gpu", index)}},
			}
			want = append(want, gpu)
			for place := range rapid.IntRange(0, 2).Draw(t, "slices") {
				gpu.Slice = &place
				want = append(want, gpu)
			}
		}
		printed, _ := json.Marshal(devices.Inventory{Devices: append([]devices.Device{}, rapid.Permutation(want).Draw(t, "order")...)})
		got, err := parseScript(string(printed))
		for i := range got {
			got[i].Usable = true // that is for Stat to say
		}
		if err != nil || !reflect.DeepEqual(got, want) {
			t.Fatalf("%s gives %v, %v", printed, got, err)
		}
	})
}

func TestYARNLinesAreReadHoweverSpaced(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		minors := rapid.SliceOfN(rapid.Uint32Range(0, 1<<20-1), 1, 12).Draw(t, "minors")
		var printed string
		for i, minor := range minors {
			printed += fmt.Sprintf("acl%d/243:%d%s", i, minor, rapid.StringMatching(` ?(,|\r?\n)[ ,\n]{0,2}`).Draw(t, "gap"))
		}
		got, err := parseScript(printed)
		if err != nil || len(got) != len(minors) {
			t.Fatalf("%q gives %v, %v", printed, got, err)
		}
		for i, device := range got {
			if device.Index != i || device.Name != fmt.Sprint("acl", i) ||
				device.Nodes[0].Rule() != fmt.Sprintf("c 243:%d rw", minors[i]) {
				t.Fatalf("%q gives %#v", printed, device)
			}
		}
	})
}

func FuzzScript(f *testing.F) {
	f.Add("acl0/243:0,board/244:0")
	f.Add(`{"devices":[{"kind":"gpu","index":0,"pci":"3b:00.0","nodes":[{"path":"/dev/a"}]},{"kind":"gpu","index":0,"slice":1},{"kind":"gpu"}]}`)
	f.Fuzz(func(t *testing.T, output string) {
		found, err := parseScript(output)
		if err != nil {
			return
		}
		seen := map[string]bool{}
		for _, device := range number(groupByPhysical(found, true)) {
			if device.Index < 0 || seen[device.String()] {
				t.Fatalf("%s is no index, or is listed twice", device)
			}
			seen[device.String()] = true
			for _, node := range device.Nodes {
				if node.Path != "" && !path.IsAbs(node.Path) {
					t.Fatalf("%s has the node %q", device, node.Path)
				}
			}
		}
		if len(seen) != len(found) {
			t.Fatalf("%d devices were read and %d listed", len(found), len(seen))
		}
	})
}

package discovery_test

import (
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"accelgate/internal/testrig"
	"accelgate/internal/testrig/machine"
)

// stated is what a tool's output says of one whole device.
type stated struct {
	device
	Slices int `json:"mig_slices"`
}

// eachSample goes through a tool's outputs in testdata, and those from the field where they are at hand.
func eachSample(t *testing.T, tool string, body func(t *testing.T, output string, want []stated)) {
	dirs := []string{"../../testdata/" + tool}
	field := filepath.Join(testrig.Root(t), "../shared/field", tool)
	if _, err := os.Stat(field); err == nil {
		dirs = append(dirs, field)
	}
	for _, dir := range dirs {
		var expected map[string]struct{ Devices []stated }
		testrig.Check(t, json.Unmarshal([]byte(testrig.ReadFile(t, dir+"/expected.json")), &expected))
		for name, want := range expected {
			t.Run(name, func(t *testing.T) { body(t, testrig.ReadFile(t, dir+"/"+name), want.Devices) })
		}
	}
}

// agree compares what the sample states, and returns the whole devices.
func agree(t *testing.T, listed []device, want []stated) []device {
	t.Helper()
	whole := slices.DeleteFunc(slices.Clone(listed), func(d device) bool { return d.Parent != "" })
	if len(whole) != len(want) {
		t.Fatalf("listed %+v, want %d devices", whole, len(want))
	}
	cut := 0
	for i, d := range whole {
		w := want[i]
		equal(t, "identity", fmt.Sprintln(d.Kind, d.Index, d.ID, d.PCI, d.Model, d.Memory),
			fmt.Sprintln(w.Kind, w.Index, w.ID, w.PCI, w.Model, w.Memory))
		if w.Name != "" {
			equal(t, "name", d.Name, w.Name)
		}
		if w.Minor != nil && (d.Minor == nil || *d.Minor != *w.Minor) {
			t.Errorf("device %d has minor %v, want %d", i, d.Minor, *w.Minor)
		}
		cut += w.Slices
	}
	equal(t, "the number of slices", len(listed)-len(whole), cut)
	return whole
}

func TestSamplesOnAHostWithoutTheDevices(t *testing.T) {
	for _, tool := range []string{"nvidia-smi", "aocl"} {
		eachSample(t, tool, func(t *testing.T, output string, want []stated) {
			h := newHost(t)
			setting := h.printing(strings.ReplaceAll(tool, "-", "_"), output)
			h.configure(setting, fmt.Sprintf("providers = [%q]", tool))
			for _, d := range agree(t, h.list(), want) {
				if d.Usable || d.Problem == "" {
					t.Errorf("%+v has no node here, and should say so", d)
				}
			}
			// Naming the tool is enough, and so is text that has passed through Windows.
			h.configure(h.printing(strings.ReplaceAll(tool, "-", "_"), "\ufeff"+strings.ReplaceAll(output, "\n", "\r\n")))
			agree(t, h.list(), want)
		})
	}
}

func TestSMISamplesOnTheirMachines(t *testing.T) {
	eachSample(t, "nvidia-smi", func(t *testing.T, output string, want []stated) {
		h := newHost(t)
		h.LoadNVIDIA("550.54.15", "12.4")
		minors := make([]int, len(want))
		for i, gpu := range want {
			minors[i] = 5 // where the tool has none, /proc does
			if gpu.Minor != nil {
				minors[i] = *gpu.Minor
			}
			h.AddNVIDIA(machine.NVIDIA{Address: gpu.PCI, Minor: minors[i], UUID: gpu.ID, Model: gpu.Model})
		}
		h.configure(h.printing("nvidia_smi", output))
		for i, d := range agree(t, h.list(), want) {
			equal(t, "nodes", names(d.Nodes)+d.Problem, fmt.Sprint("nvidia", minors[i]))
		}
	})
}

//go:build gpu

// Package gpu_test checks accelgate on a real NVIDIA GPU. `make test-gpu` builds
// it into a directory with the programs that it runs.
package gpu_test

import (
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"
)

func beside(t *testing.T, program string) string {
	t.Helper()
	self, err := os.Executable()
	if err != nil {
		t.Fatal(err)
	}
	return filepath.Join(filepath.Dir(self), program)
}

// run returns the lines that a command prints; its error carries standard error.
func run(t *testing.T, program string, args ...string) ([]string, error) {
	output, err := exec.CommandContext(t.Context(), program, args...).Output()
	if exit, failed := errors.AsType[*exec.ExitError](err); failed {
		err = fmt.Errorf("%s %q: %w: %s%s", program, args, err, output, exit.Stderr)
	}
	return strings.Split(strings.TrimSpace(string(output)), "\n"), err
}

func must(t *testing.T, program string, args ...string) []string {
	t.Helper()
	lines, err := run(t, program, args...)
	if err != nil {
		t.Fatal(err)
	}
	return lines
}

// query asks nvidia-smi by another route than the XML that accelgate reads.
func query(t *testing.T, fields string) []string {
	t.Helper()
	return must(t, "nvidia-smi", "--query-gpu="+fields, "--format=csv,noheader,nounits")
}

func TestListAgreesWithSMI(t *testing.T) {
	want := query(t, "index,uuid,pci.bus_id,name,memory.total")
	for _, provider := range []string{"auto", "nvidia", "nvidia-smi"} {
		t.Run(provider, func(t *testing.T) {
			dir := t.TempDir()
			config := filepath.Join(dir, "config.toml")
			text := fmt.Sprintf("state_dir = %q\ndata_dir = %[1]q\n[discovery]\nproviders = [%q]\n", dir, provider)
			if err := os.WriteFile(config, []byte(text), 0o644); err != nil {
				t.Fatal(err)
			}
			var listed struct {
				Devices []struct {
					Index                                   int
					Vendor, ID, PCI, Model, Parent, Problem string
					Memory                                  uint64 `json:"memory_bytes"`
				}
			}
			output := strings.Join(must(t, beside(t, "accelgate"), "--config", config, "list", "--json"), "\n")
			if err := json.Unmarshal([]byte(output), &listed); err != nil {
				t.Fatal(err)
			}
			var got []string
			for _, d := range listed.Devices {
				if d.Vendor == "nvidia" && d.Parent == "" {
					address := strings.Repeat("0", max(len("00000000:00:00.0")-len(d.PCI), 0)) + strings.ToUpper(d.PCI)
					got = append(got, fmt.Sprintf("%d, %s, %s, %s, %d%s", d.Index, d.ID, address, d.Model, d.Memory>>20, d.Problem))
				}
			}
			if !slices.Equal(got, want) {
				t.Errorf("accelgate lists\n%s\nand nvidia-smi\n%s", strings.Join(got, "\n"), strings.Join(want, "\n"))
			}
		})
	}
}

func TestCUDASeesOnlyTheGrantedGPU(t *testing.T) {
	for index, id := range query(t, "uuid") {
		request := fmt.Sprintf("gpu=%d", index)
		seen := must(t, beside(t, "accelgate"), "run", "--devices", request, "--", beside(t, "cudacall"))
		if !slices.Equal(seen, []string{id}) {
			t.Errorf("with %s, CUDA sees %q, want only %s", request, seen, id)
		}
	}
}

func TestCUDAFailsWithNone(t *testing.T) {
	must(t, beside(t, "cudacall")) // so that the failure below is the sandbox's doing
	seen, err := run(t, beside(t, "accelgate"), "run", "--devices", "none", "--", beside(t, "cudacall"))
	if err == nil || !strings.Contains(err.Error(), "no CUDA:") {
		t.Errorf("with none, CUDA sees %q; error: %v", seen, err)
	}
}

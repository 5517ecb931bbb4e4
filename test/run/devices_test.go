// Package run_test holds `accelgate run` to its promises, on the real kernel.
package run_test

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"accelgate/internal/testrig"
	"accelgate/internal/testrig/machine"
)

// host has two GPUs and an FPGA. The test's process is in a cgroup of its own, so that leftovers show.
type host struct {
	*testrig.Host
	cgroup string
}

func newHost(t *testing.T) host {
	h := host{Host: testrig.NewHost(t, 2, 1), cgroup: testrig.Cgroup(t)}
	top := "/sys/fs/cgroup"
	if testrig.CurrentMode() != testrig.V2 {
		top += "/devices"
	}
	testrig.Check(t, os.MkdirAll(top+h.cgroup, 0o755))
	testrig.Check(t, os.WriteFile(top+h.cgroup+"/cgroup.procs", []byte("0"), 0))
	t.Cleanup(func() { testrig.Check(t, os.WriteFile(filepath.Dir(top+h.cgroup)+"/cgroup.procs", []byte("0"), 0)) })
	return h
}

// onV2 suits behaviour that no cgroup mode changes.
func onV2(t *testing.T, body func(t *testing.T, h host)) {
	testrig.Isolated(t, testrig.V2, func(t *testing.T) { body(t, newHost(t)) })
}

func (h host) script(t *testing.T, request, script string) *exec.Cmd {
	return h.Command(t, "run", "--devices", request, "--", "sh", "-c", script)
}

func (h host) probe(t *testing.T) string {
	return testrig.Probe(t) + " " + strings.Join(h.Probe()[1:], " ")
}

// hold starts a command that runs until it is stopped.
func (h host) hold(t *testing.T, request, script string) *testrig.Process {
	process := testrig.Start(t, h.script(t, request, script+"\necho ready; while :; do sleep 0.05; done"))
	awaitOutput(t, process, "ready\n")
	return process
}

func awaitOutput(t *testing.T, process *testrig.Process, text string) {
	t.Helper()
	testrig.Eventually(t, fmt.Sprintf("the output %q", text),
		func() bool { return process.Ended() || strings.Contains(process.Output(), text) })
	if !strings.Contains(process.Output(), text) {
		t.Fatalf("want %q: %s", text, process.Wait())
	}
}

// leftovers lists the cgroups and files of sandboxes.
func (h host) leftovers() []string {
	files, _ := filepath.Glob(h.StateDir + "/sandboxes/run-*")
	return append(files, testrig.CgroupDirs(h.cgroup)[1:]...)
}

func equal[T comparable](t *testing.T, what string, got, want T) {
	t.Helper()
	if got != want {
		t.Errorf("%s: got %#v, want %#v", what, got, want)
	}
}

func TestOnlyTheGrantedDevicesOpen(t *testing.T) {
	testrig.EachMode(t, func(t *testing.T) {
		h := newHost(t)
		mounts := testrig.ReadFile(t, "/proc/self/mountinfo")
		for request, granted := range map[string][]string{
			"gpu=1,fpga=0": {"gpu1", "fpga0"}, "gpu:2": {"gpu0", "gpu1"}, "none": nil, "": nil,
		} {
			script := h.probe(t)
			want := map[string]string{}
			for _, device := range h.Devices { // the host's own nodes are visible too
				script += " " + device.Path
				if want[device.Path] = "refused"; slices.Contains(granted, device.Name()) {
					want[device.Path] = "open"
				}
			}
			output := testrig.Finish(t, h.script(t, request, script)).Must(t)
			h.CheckProbe(t, output, granted...)
			testrig.CheckVerdicts(t, output, want)
			equal(t, "what is left", strings.Join(h.leftovers(), " "), "")
		}
		equal(t, "the host's mounts", testrig.ReadFile(t, "/proc/self/mountinfo"), mounts)
		h.CheckNoLeases(t)

		nested := fmt.Sprintf("%s run --devices gpu=all -- %s", testrig.Program(t, "accelgate"), h.probe(t))
		if result := testrig.Finish(t, h.script(t, "gpu=0", nested)); testrig.Verdicts(result.Stdout)[h.Devices[1].Number()] == "open" {
			t.Errorf("a sandbox within a sandbox has more devices: %s", result)
		}
	})
}

func TestRefusalsStartNothing(t *testing.T) {
	onV2(t, func(t *testing.T, h host) {
		h.Tables = "[policy]\nallowed = \"gpu=all\""
		h.Save(t)
		for _, c := range []struct {
			args   string
			code   int
			phrase string
		}{
			{"--devices gpu=7 -- echo", 1, "gpu=7"},
			{"--devices fpga=0 -- echo", 1, "policy.allowed"},
			{"--devices tpu=0 -- echo", 1, "tpu"},
			{"--wait --devices gpu:3 -- echo", 1, "gpu:3"},
			{"-- echo", 2, "--devices"},
			{"--devices gpu=0", 2, "name the command"},
			{"--wait=soon --devices gpu=0 -- echo", 2, "with its unit"},
			{"--devices gpu=0 --wait 10m -- echo", 2, "--wait=10m"},
			{"--devices gpu=0 -- no-such-program", 127, `"no-such-program"`},
			{"--devices gpu=0 -- /etc/passwd", 126, "permission denied"},
		} {
			result := h.Accelgate(t, append([]string{"run"}, strings.Fields(c.args)...)...)
			if result.Code != c.code || result.Stdout != "" || !strings.Contains(result.Stderr, c.phrase) {
				t.Errorf("want exit %d and %q: %s", c.code, c.phrase, result)
			}
		}
		equal(t, "what is left", strings.Join(h.leftovers(), " "), "")
		h.CheckNoLeases(t)
	})
}

func TestNothingIsMadeOnTheHost(t *testing.T) {
	onV2(t, func(t *testing.T, h host) {
		dir := testrig.Dir(t)
		testrig.WriteFile(t, dir+"/source/file", "mounted\n", 0o644)
		testrig.Check(t, os.Mkdir(dir+"/present", 0o755))
		testrig.Mknod(t, dir+"/extra", h.Devices[0].Major, 99)
		h.Tables = fmt.Sprintf(`[policy]
			extra_nodes = ["%[1]s/extra:%[1]s/absent-node"]
			extra_mounts = ["%[1]s/source:%[1]s/present", "%[1]s/source:%[1]s/absent-directory"]`, dir)
		h.Save(t)
		command := h.script(t, "gpu=0", "cat present/file; ! touch present/new 2>/dev/null && "+testrig.Probe(t)+" extra")
		command.Dir = dir
		equal(t, "the output", testrig.Finish(t, command).Must(t), "mounted\nextra: open\n")
		made, _ := filepath.Glob(dir + "/absent*")
		equal(t, "made on the host", strings.Join(made, " "), "")
	})
}

func TestADriverUnderAnotherRootIsFound(t *testing.T) {
	onV2(t, func(t *testing.T, h host) {
		m := machine.At(t, testrig.Dir(t))
		m.InstallNVIDIA("550.54.15", "12.4")
		m.AddGPUs(2)
		h.Devices, h.Discovery = nil, fmt.Sprintf("root = %q", m.Root)
		h.Save(t)
		load := testrig.Dir(t) + "/load"
		compile := exec.Command("cc", "-x", "c", "-o", load, "-", "-ldl")
		compile.Stdin = strings.NewReader(`#include <dlfcn.h>
			#include <stdio.h>
			int main(void) {
				void *cuda = dlopen("libcuda.so.1", RTLD_NOW);
				const char *(*version)(void) = cuda ? dlsym(cuda, "fake_version") : 0;
				return printf("cuda: %s\n", version ? version() : "missing") < 0;
			}`)
		testrig.Finish(t, compile).Must(t)
		cache := testrig.ReadFile(t, "/etc/ld.so.cache")

		output := testrig.Finish(t, h.script(t, "gpu=1",
			load+"; echo smi: $(nvidia-smi); "+testrig.Probe(t)+" /dev/nvidia0 /dev/nvidia1 /dev/nvidiactl")).Must(t)
		testrig.CheckVerdicts(t, output, map[string]string{
			"cuda": "550.54.15", "smi": "NVIDIA-SMI 550.54.15", "/dev/nvidia0": "absent", "/dev/nvidia1": "open", "/dev/nvidiactl": "open",
		})
		equal(t, "the host's loader cache is unchanged", testrig.ReadFile(t, "/etc/ld.so.cache") == cache, true)
		equal(t, "what is left", strings.Join(h.leftovers(), " "), "")
	})
}

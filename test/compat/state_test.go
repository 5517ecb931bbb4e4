package compat

import (
	"encoding/json"
	"fmt"
	"os"
	"slices"
	"strings"
	"syscall"
	"testing"

	"github.com/opencontainers/runtime-spec/specs-go"

	"accelgate/internal/testrig"
)

// probe is a command that tries every device by its host path.
func probe(t *testing.T, host *testrig.Host) []string {
	command := []string{testrig.Probe(t)}
	for _, device := range host.Devices {
		command = append(command, device.Path)
	}
	return command
}

// wantOpen checks the output of probe: the named devices open, and the kernel refuses all others.
func wantOpen(t *testing.T, host *testrig.Host, output string, names ...string) {
	t.Helper()
	want := map[string]string{}
	for _, device := range host.Devices {
		want[device.Path] = "refused"
		if slices.Contains(names, device.Name()) {
			want[device.Path] = "open"
		}
	}
	testrig.CheckVerdicts(t, output, want)
}

func runProbe(t *testing.T, host *testrig.Host, request string) testrig.Result {
	t.Helper()
	return accelgate(t, append([]string{"run", "--devices", request, "--"}, probe(t, host)...)...)
}

func wantRefused(t *testing.T, host *testrig.Host, requests ...string) {
	t.Helper()
	for _, request := range requests {
		if result := runProbe(t, host, request); result.Code == 0 || result.Stdout != "" {
			t.Errorf("want a refusal: %s", result)
		}
	}
}

// awaitRunning returns once the process has printed "running".
func awaitRunning(t *testing.T, process *testrig.Process) *testrig.Process {
	t.Helper()
	testrig.Eventually(t, "the workload to run", func() bool {
		return strings.Contains(process.Output(), "running\n") || process.Ended()
	})
	if process.Ended() {
		t.Fatal(process.Wait())
	}
	return process
}

// hold keeps devices until the process is stopped.
func hold(t *testing.T, request string) *testrig.Process {
	t.Helper()
	return awaitRunning(t, testrig.Start(t,
		command("/usr/bin/accelgate", "run", "--devices", request, "--", "sh", "-c", "echo running; exec sleep 1000")))
}

// enqueue returns once the command waits in the queue.
func enqueue(t *testing.T, request string, args ...string) *testrig.Process {
	t.Helper()
	queued := func() int {
		var status struct{ Queue []json.RawMessage }
		testrig.Check(t, json.Unmarshal([]byte(accelgate(t, "status", "--json").Must(t)), &status))
		return len(status.Queue)
	}
	before := queued()
	args = append([]string{"run", "--wait", "--devices", request, "--"}, args...)
	waiter := testrig.Start(t, command("/usr/bin/accelgate", args...))
	testrig.Eventually(t, "the waiter to queue", func() bool { return waiter.Ended() || queued() > before })
	if waiter.Ended() {
		t.Fatalf("it did not wait: %s", waiter.Wait())
	}
	return waiter
}

func installedWrapper(t *testing.T) testrig.Runtime {
	return testrig.Runtime{Path: "/usr/bin/accelgate-runtime", Root: testrig.Dir(t)}
}

func newBundle(t *testing.T, request string, command ...string) *testrig.Bundle {
	bundle := testrig.NewBundle(t, testrig.Busybox(t), command...)
	bundle.Setenv("ACCELGATE_DEVICES=" + request)
	return bundle
}

func TestLeasesAndQueueSurviveAnUpgrade(t *testing.T) {
	eachInstalledRelease(t, func(t *testing.T, _ version) {
		host := testrig.NewHost(t, 3, 2)
		holder := hold(t, "gpu:1")
		wrapper, wrapped := installedWrapper(t), newBundle(t, "gpu:1", "sleep", "1000")
		wrapper.Start(t, wrapped).Must(t)
		runc, hooked := testrig.NewRuntime(t, "runc"), newBundle(t, "fpga=0", "sleep", "1000")
		hook := func(phase string) []specs.Hook {
			return []specs.Hook{{Path: "/usr/bin/accelgate-hook", Args: []string{"accelgate-hook", phase}}}
		}
		hooked.Spec.Hooks = &specs.Hooks{CreateRuntime: hook("createRuntime"), Poststop: hook("poststop")}
		runc.Start(t, hooked).Must(t)
		oldWaiter := enqueue(t, "gpu:3", probe(t, host)...)
		before := accelgate(t, "status", "--json").Must(t)

		upgrade(t)
		// The release calls a device free although it is kept for the queue, which is a wrong result.
		before = strings.Replace(before, `"state": "free"`, `"state": "queued"`, 1)
		keepsJSON(t, "status", before, accelgate(t, "status", "--json").Must(t))
		// GPU 2 is free, but reserved for the waiter. FPGA 0 is shared, so only a request by index gets it.
		wantRefused(t, host, "gpu=0", "gpu=1", "gpu:1", "fpga:2")
		wantOpen(t, host, runProbe(t, host, "fpga:1").Must(t), "fpga1")
		wantOpen(t, host, runProbe(t, host, "fpga=0").Must(t), "fpga0")
		host.CheckProbe(t, wrapper.Exec(t, wrapped, host.Probe()...).Must(t), "gpu1")

		// The release's waiter is still running, and must read the ledger that today's programs write.
		newWaiter := enqueue(t, "gpu:3", probe(t, host)...)
		wrapper.Delete(t, wrapped).Must(t)
		runc.Delete(t, hooked).Must(t)
		holder.Stop(syscall.SIGTERM)
		wantOpen(t, host, oldWaiter.Wait().Must(t), "gpu0", "gpu1", "gpu2")
		wantOpen(t, host, newWaiter.Wait().Must(t), "gpu0", "gpu1", "gpu2")
		wantOpen(t, host, runProbe(t, host, "fpga:2").Must(t), "fpga0", "fpga1")
		host.CheckNoLeases(t)
	})
}

func TestDrainsSurviveAnUpgrade(t *testing.T) {
	eachInstalledRelease(t, func(t *testing.T, _ version) {
		host := testrig.NewHost(t, 2, 0)
		accelgate(t, "drain", "gpu=0", "--reason", "ECC errors").Must(t)

		upgrade(t)
		runProbe(t, host, "gpu=0").MustFail(t, "ECC errors")
		wantOpen(t, host, runProbe(t, host, "gpu:1").Must(t), "gpu1")
		accelgate(t, "resume", "gpu=0").Must(t)
		wantOpen(t, host, runProbe(t, host, "gpu=0").Must(t), "gpu0")
	})
}

// A GPU that leaves the PCI bus keeps its index only if the list that the release saved is read.
func TestLastKnownDevicesSurviveAnUpgrade(t *testing.T) {
	eachInstalledRelease(t, func(t *testing.T, _ version) {
		_, m := newNVIDIAHost(t)
		accelgate(t, "refresh").Must(t)

		upgrade(t)
		m.DropFromSMI(gpuAddress(0))
		m.Remove("/sys/bus/pci/devices/"+gpuAddress(0), "/proc/driver/nvidia/gpus/"+gpuAddress(0))
		accelgate(t, "refresh").Must(t)
		accelgate(t, "run", "--devices", "gpu=0", "--", "true").MustFail(t)
		wantNVIDIA(t, m, 1)
	})
}

func TestAuditLogGoesOnAfterAnUpgrade(t *testing.T) {
	eachInstalledRelease(t, func(t *testing.T, old version) {
		host := testrig.NewHost(t, 2, 0)
		act := func() string {
			accelgate(t, "drain", "gpu=0", "--reason", "hot").Must(t)
			wantRefused(t, host, "gpu=0")
			runProbe(t, host, "gpu:1").Must(t)
			accelgate(t, "resume", "gpu=0").Must(t)
			return testrig.ReadFile(t, host.StateDir+"/audit.log")
		}
		asList := func(log string) string { return "[" + strings.ReplaceAll(strings.TrimSpace(log), "\n", ",") + "]" }
		before := act()

		upgrade(t)
		added, kept := strings.CutPrefix(act(), before)
		if !kept {
			t.Fatalf("the release's lines are gone:\n%s", added)
		}
		seen := keepsJSON(t, "audit.log", asList(before), asList(added), "time", "container", "reason")
		wantFieldsSeen(t, old, seen, "/lease/audit.go")
	})
}

// The wrapper must take the release's edits out of config.json before it makes its own.
func TestEditedBundleIsReusedAfterAnUpgrade(t *testing.T) {
	eachInstalledRelease(t, func(t *testing.T, _ version) {
		host, wrapper := testrig.NewHost(t, 2, 0), installedWrapper(t)
		changed, cleared := newBundle(t, "gpu=0", host.Probe()...), newBundle(t, "gpu=0", host.Probe()...)
		for bundle, entry := range map[*testrig.Bundle]string{changed: "ACCELGATE_DEVICES=gpu=1", cleared: "OTHER=1"} {
			host.CheckProbe(t, wrapper.Run(t, bundle).Must(t), "gpu0")
			bundle.Spec = nil
			edited := strings.Replace(testrig.ReadFile(t, bundle.File()), `"ACCELGATE_DEVICES=gpu=0"`, `"`+entry+`"`, 1)
			testrig.WriteFile(t, bundle.File(), edited, 0o644)
		}

		upgrade(t)
		host.CheckProbe(t, wrapper.Run(t, changed).Must(t), "gpu1")
		host.CheckProbe(t, wrapper.Run(t, cleared).Must(t))
		host.CheckNoLeases(t)
	})
}

// In a user namespace the wrapper leaves the device nodes to a hook. If the upgrade comes
// between the wrapper's edit and the runtime's create, that hook is today's.
func TestEditedBundleCallsTodaysHook(t *testing.T) {
	eachInstalledRelease(t, func(t *testing.T, _ version) {
		host := testrig.NewHost(t, 2, 0)
		dir := testrig.Dir(t)
		script := fmt.Sprintf(`#!/bin/sh
case "$*" in *--bundle*) touch %[1]s/edited; until [ -e %[1]s/go ]; do sleep 0.02; done; esac
exec %s "$@"
`, dir, host.Runtime)
		host.Runtime = dir + "/runc"
		testrig.WriteFile(t, host.Runtime, script, 0o755)
		host.Save(t)
		wrapper, bundle := installedWrapper(t), newBundle(t, "gpu:1", "sleep", "1000")
		linux, mapping := bundle.Spec.Linux, []specs.LinuxIDMapping{{HostID: 200000, Size: 65536}}
		linux.Namespaces = append(linux.Namespaces, specs.LinuxNamespace{Type: specs.UserNamespace})
		linux.UIDMappings, linux.GIDMappings = mapping, mapping
		bundle.Bind(host.NodeDir, "/tmp")
		bundle.Save(t)
		create := testrig.Start(t, wrapper.Command("create", "--bundle", bundle.Dir, bundle.ID))
		testrig.Eventually(t, "the wrapper's edit", func() bool {
			_, err := os.Stat(dir + "/edited")
			return err == nil || create.Ended()
		})

		upgrade(t)
		testrig.WriteFile(t, dir+"/go", "", 0o644)
		create.Wait().Must(t)
		wrapper.Call(t, "start", bundle.ID).Must(t)
		testrig.CheckVerdicts(t, wrapper.Exec(t, bundle, "probe", "/dev/gpu0", "/tmp/gpu1").Must(t),
			map[string]string{"/dev/gpu0": "open", "/tmp/gpu1": "refused"})
		wantRefused(t, host, "gpu=0")
		wrapper.Delete(t, bundle).Must(t)
		host.CheckNoLeases(t)
	})
}

func TestCDISpecServesAfterAnUpgrade(t *testing.T) {
	eachInstalledRelease(t, func(t *testing.T, _ version) {
		host, podman := testrig.NewHost(t, 2, 1), testrig.NewPodman(t, testrig.Tool(t, "runc"))
		testrig.Check(t, os.MkdirAll("/etc/cdi", 0o755))
		accelgate(t, "cdi", "generate", "--output", "/etc/cdi").Must(t)
		args := append([]string{"--device", "accelgate/gpu=1", "--device", "accelgate/fpga=0", testrig.Busybox(t)}, host.Probe()...)

		upgrade(t)
		host.CheckProbe(t, podman.Run(t, args...).Must(t), "gpu1", "fpga0")
		holder := hold(t, "gpu:2")
		if result := podman.Run(t, args...); result.Code == 0 || result.Stdout != "" {
			t.Errorf("the spec's hook let a held GPU through: %s", result)
		}
		holder.Stop(syscall.SIGTERM)
	})
}

func TestSetupIsUndoneAfterAnUpgrade(t *testing.T) {
	eachInstalledRelease(t, func(t *testing.T, old version) {
		const link = "/usr/local/bin/nvidia-container-runtime-hook"
		sample := func(suffix string) string { return testrig.ReadFile(t, old.files(t, suffix)[0]) }
		engines := []struct {
			name, file, original, flags string
		}{
			{"docker", "/etc/docker/daemon.json", sample("/docker-default-nvidia.json"), "--default --gpus --as nvidia"},
			{"containerd", "/etc/containerd/config.toml", sample("/containerd-v2-systemd.toml"), "--default"},
			{"podman", "/etc/containers/containers.conf.d/zz-accelgate.conf", "", "--default"},
			{"crio", "/etc/crio/crio.conf.d/zz-accelgate.conf", "", "--default"},
			{"yarn", "/etc/hadoop/conf/yarn-site.xml", sample("/plain/yarn-site.xml"), "--group daemon"},
		}
		for _, engine := range engines {
			if engine.original != "" {
				testrig.WriteFile(t, engine.file, engine.original, 0o644)
			}
			accelgate(t, strings.Fields("setup "+engine.name+" "+engine.flags)...).Must(t)
			if testrig.ReadFile(t, engine.file) == engine.original {
				t.Fatalf("the release did not change %s", engine.file)
			}
		}
		_, err := os.Readlink(link)
		testrig.Check(t, err)

		upgrade(t)
		for _, engine := range engines {
			accelgate(t, "setup", engine.name, "--undo").Must(t)
			if left, _ := os.ReadFile(engine.file); string(left) != engine.original { // a drop-in file is removed
				t.Errorf("undo left %s as:\n%s\nwant:\n%s", engine.file, left, engine.original)
			}
		}
		if _, err := os.Readlink(link); err == nil {
			t.Errorf("undo left %s", link)
		}
	})
}

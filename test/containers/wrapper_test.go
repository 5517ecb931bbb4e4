package containers

import (
	"encoding/json"
	"io"
	"os"
	"reflect"
	"slices"
	"strings"
	"syscall"
	"testing"

	"github.com/containerd/console"

	"accelgate/internal/testrig"
)

// withWrapper runs body with the wrapper on a host that has gpu0 and gpu1.
func withWrapper(t *testing.T, body func(t *testing.T, host *testrig.Host, way testrig.Integration, rootfs string)) {
	testrig.Isolated(t, testrig.V2, func(t *testing.T) {
		host := testrig.NewHost(t, 2, 0)
		body(t, host, host.ByWrapper(t), testrig.Busybox(t))
	})
}

// toolkit#138
func TestWrapperGrantSurvivesUpdate(t *testing.T) {
	testrig.EachMode(t, func(t *testing.T) {
		host, rootfs := testrig.NewHost(t, 2, 0), testrig.Busybox(t)
		for _, runtime := range []string{"runc", "runc-current"} {
			host.Runtime = testrig.Tool(t, runtime)
			host.Save(t)
			way := host.ByWrapper(t)
			bundle := way.Bundle(t, rootfs, "gpu=1", idle()...)
			way.Start(t, bundle).Must(t)
			update := way.Command("update", "--resources", "-", bundle.ID)
			update.Stdin = strings.NewReader("{}")
			if hasCPUController() {
				update.Stdin = strings.NewReader(`{"cpu":{"shares":512}}`)
			}
			testrig.Finish(t, update).Must(t)
			host.CheckProbe(t, way.Exec(t, bundle, host.Probe()...).Must(t), "gpu1")
		}
	})
}

// A controller belongs to one version of cgroups, so the machine has it under only some modes.
func hasCPUController() bool {
	if _, err := os.Stat("/sys/fs/cgroup/cpu/cpu.shares"); err == nil {
		return true
	}
	controllers, _ := os.ReadFile("/sys/fs/cgroup/cgroup.controllers")
	return slices.Contains(strings.Fields(string(controllers)), "cpu")
}

func TestWrapperReadsRuncsCommandLine(t *testing.T) {
	withWrapper(t, func(t *testing.T, host *testrig.Host, way testrig.Integration, rootfs string) {
		for _, line := range []string{
			"run --bundle BUNDLE a", "run --bundle=BUNDLE a", "run -b BUNDLE a", "run -b=BUNDLE a", "run -bundle BUNDLE a",
			"run a", "run a --bundle BUNDLE", "run -b BUNDLE create", "run -b BUNDLE delete", "run -b BUNDLE -- a",
			"--debug --log LOG --log-format json run --pid-file PID --no-new-keyring -b BUNDLE a",
			"--log=LOG --rootless false run --preserve-fds 0 -b BUNDLE a",
			"--log create run -b BUNDLE a",
		} {
			t.Run(line, func(t *testing.T) {
				bundle, elsewhere := way.Bundle(t, rootfs, "gpu=1", host.Probe()...), testrig.Dir(t)
				bundle.Save(t)
				values := strings.NewReplacer("BUNDLE", bundle.Dir, "LOG", elsewhere+"/log", "PID", elsewhere+"/pid")
				command := way.Command(strings.Fields(values.Replace(line))...)
				if command.Dir = elsewhere; !strings.Contains(line, "BUNDLE") {
					command.Dir = bundle.Dir
				}
				host.CheckProbe(t, testrig.Finish(t, command).Must(t), "gpu1")
			})
		}
	})
}

func TestWrapperAnswersOtherVerbsAsRuncDoes(t *testing.T) {
	withWrapper(t, func(t *testing.T, host *testrig.Host, way testrig.Integration, rootfs string) {
		// A bundle in the working directory would be refused, were an id taken for a verb.
		bundle := way.Bundle(t, rootfs, "gpu=9", "true")
		bundle.Save(t)
		runc := testrig.Runtime{Path: host.Runtime, Root: way.Root}
		for _, args := range [][]string{{"list", "--format", "json"}, {"features"}, {"delete", "--force", "create"}, {"state", "run"}} {
			var results []testrig.Result
			for _, runtime := range []testrig.Runtime{way.Runtime, runc} {
				command := runtime.Command(args...)
				command.Dir = bundle.Dir
				results = append(results, testrig.Finish(t, command))
			}
			if got, want := results[0], results[1]; got.Code != want.Code || got.Stdout != want.Stdout {
				t.Errorf("got %s\nwant %s", got, want)
			}
		}
	})
}

func TestWrapperPassesPipesDescriptorsAndExitCode(t *testing.T) {
	withWrapper(t, func(t *testing.T, _ *testrig.Host, way testrig.Integration, rootfs string) {
		bundle := way.Bundle(t, rootfs, "gpu=0", "sh", "-c", "cat; cat <&3 >&2; exit 42")
		bundle.Save(t)
		testrig.WriteFile(t, bundle.Dir+"/third", "by descriptor", 0o644)
		third, err := os.Open(bundle.Dir + "/third")
		testrig.Check(t, err)
		defer third.Close()

		command := way.Command("run", "--preserve-fds", "1", "--bundle", bundle.Dir, bundle.ID)
		command.Stdin, command.ExtraFiles = strings.NewReader("by pipe"), []*os.File{third}
		if result := testrig.Finish(t, command); result.Code != 42 || result.Stdout != "by pipe" || result.Stderr != "by descriptor" {
			t.Error(result)
		}
	})
}

func TestWrapperPassesSignals(t *testing.T) {
	withWrapper(t, func(t *testing.T, _ *testrig.Host, way testrig.Integration, rootfs string) {
		bundle := way.Bundle(t, rootfs, "gpu=0", "sh", "-c", "trap 'exit 7' TERM; echo ready; sleep 3600 & wait")
		bundle.Save(t)
		process := testrig.Start(t, way.Command("run", "--bundle", bundle.Dir, bundle.ID))
		testrig.Eventually(t, "the container", func() bool { return process.Ended() || process.Output() != "" })
		if result := process.Stop(syscall.SIGTERM); result.Code != 7 {
			t.Error(result)
		}
	})
}

func TestWrapperPassesATerminal(t *testing.T) {
	withWrapper(t, func(t *testing.T, host *testrig.Host, way testrig.Integration, rootfs string) {
		bundle := way.Bundle(t, rootfs, "gpu=1", "sh", "-c", "test -t 0 && "+strings.Join(host.Probe(), " "))
		bundle.Spec.Process.Terminal = true
		bundle.Save(t)
		screen, path, err := console.NewPty()
		testrig.Check(t, err)
		defer screen.Close()
		terminal, err := os.OpenFile(path, os.O_RDWR|syscall.O_NOCTTY, 0)
		testrig.Check(t, err)

		command := way.Command("run", "--bundle", bundle.Dir, bundle.ID)
		command.Stdin, command.Stdout = terminal, terminal
		testrig.Finish(t, command).Must(t)
		testrig.Check(t, terminal.Close())
		shown, _ := io.ReadAll(screen) // a terminal ends with EIO
		host.CheckProbe(t, string(shown), "gpu1")
	})
}

// editSaved replaces text in config.json, which the rig then no longer overwrites.
func editSaved(t *testing.T, bundle *testrig.Bundle, old, replacement string) {
	t.Helper()
	bundle.Save(t)
	bundle.Spec = nil
	text := testrig.ReadFile(t, bundle.File())
	if !strings.Contains(text, old) {
		t.Fatalf("no %s in %s", old, text)
	}
	testrig.WriteFile(t, bundle.File(), strings.Replace(text, old, replacement, 1), 0o644)
}

func TestWrapperKeepsUnknownFields(t *testing.T) {
	withWrapper(t, func(t *testing.T, host *testrig.Host, way testrig.Integration, rootfs string) {
		bundle := way.Bundle(t, rootfs, "gpu=1", host.Probe()...)
		// The number is one that a float64 would round.
		const unknown = `"future":{"n":18446744073709551615},`
		places := []string{`{`, `"process":{`, `"linux":{`, `"resources":{`, `"mounts":[{`, `"devices":[{`}
		for _, place := range places {
			editSaved(t, bundle, place, place+unknown)
		}
		host.CheckProbe(t, way.Run(t, bundle).Must(t), "gpu1")
		if saved := testrig.ReadFile(t, bundle.File()); strings.Count(saved, "18446744073709551615") != len(places) {
			t.Errorf("want %d unknown fields in %s", len(places), saved)
		}
	})
}

func TestWrapperLeavesASpecWithNoRequestAsItIs(t *testing.T) {
	withWrapper(t, func(t *testing.T, host *testrig.Host, way testrig.Integration, rootfs string) {
		bundle := way.Bundle(t, rootfs, "", host.Probe()...)
		editSaved(t, bundle, "{", "{\r\n\t")
		before := testrig.ReadFile(t, bundle.File())
		host.CheckProbe(t, way.Run(t, bundle).Must(t))
		if after := testrig.ReadFile(t, bundle.File()); after != before {
			t.Errorf("config.json became %s", after)
		}
	})
}

func TestSecondCreateOnABundle(t *testing.T) {
	testrig.Isolated(t, testrig.V2, func(t *testing.T) {
		host := newNVIDIAHost(t, 2)
		way := host.ByWrapper(t)
		bundle := way.Bundle(t, testrig.Busybox(t), "gpu=0", host.probe()...)
		host.checkProbe(t, way.Run(t, bundle).Must(t), 0)
		first := bundle.Saved(t)

		bundle.Spec = nil
		host.checkProbe(t, way.Run(t, bundle).Must(t), 0)
		second := bundle.Saved(t)
		if !reflect.DeepEqual(first, second) {
			t.Errorf("the spec changed: %s", testrig.ReadFile(t, bundle.File()))
		}

		editSaved(t, bundle, `"ACCELGATE_DEVICES=gpu=0"`, `"ACCELGATE_DEVICES=gpu=1"`)
		host.checkProbe(t, way.Run(t, bundle).Must(t), 1)
		editSaved(t, bundle, `"ACCELGATE_DEVICES=gpu=1"`, `"OTHER=1"`)
		host.checkProbe(t, way.Run(t, bundle).Must(t))
	})
}

func TestFullDiskLeavesTheSpecWhole(t *testing.T) {
	withWrapper(t, func(t *testing.T, host *testrig.Host, way testrig.Integration, rootfs string) {
		bundle := way.Bundle(t, rootfs, "gpu:2", host.Probe()...)
		testrig.Tmpfs(t, bundle.Dir, 64<<10)
		bundle.Save(t)
		bundle.Spec = nil
		free := testrig.FillDisk(t, bundle.Dir)
		spec, files := testrig.ReadFile(t, bundle.File()), listing(t, bundle.Dir)

		way.Run(t, bundle).MustFail(t, "no space left on device")
		if after := testrig.ReadFile(t, bundle.File()); after != spec {
			t.Errorf("config.json became %q", after)
		}
		checkUnchanged(t, bundle.Dir, files)
		free()
		host.CheckProbe(t, way.Run(t, bundle).Must(t), "gpu0", "gpu1")
	})
}

func TestWrapperAppendsItsRefusalToTheLog(t *testing.T) {
	withWrapper(t, func(t *testing.T, _ *testrig.Host, way testrig.Integration, rootfs string) {
		bundle := way.Bundle(t, rootfs, "gpu=7", "true")
		bundle.Save(t)
		const earlier = `{"level":"info","msg":"earlier"}` + "\n"
		log := bundle.Dir + "/log.json"
		testrig.WriteFile(t, log, earlier, 0o644)
		way.Call(t, "--log", log, "--log-format", "json", "create", "--bundle", bundle.Dir, bundle.ID).MustFail(t, "gpu=7")

		added, kept := strings.CutPrefix(testrig.ReadFile(t, log), earlier)
		var entry struct{ Level, Msg string }
		testrig.Check(t, json.Unmarshal([]byte(added), &entry))
		if !kept || entry.Level != "error" || !strings.Contains(entry.Msg, "gpu=7") {
			t.Errorf("the log is %q", testrig.ReadFile(t, log))
		}
		way.Delete(t, bundle).Must(t) // as the engine does next
	})
}

func TestWrapperTakesItsConfigFromTheEnvironment(t *testing.T) {
	withWrapper(t, func(t *testing.T, host *testrig.Host, way testrig.Integration, rootfs string) {
		moved := testrig.Dir(t) + "/config.toml"
		testrig.Run(t, "mv", host.Config, moved).Must(t)
		bundle := way.Bundle(t, rootfs, "gpu:1", host.Probe()...)
		bundle.Save(t)
		command := way.Command("run", "--bundle", bundle.Dir, bundle.ID)
		command.Env = append(os.Environ(), "ACCELGATE_CONFIG="+moved)
		host.CheckProbe(t, testrig.Finish(t, command).Must(t), "gpu1")
	})
}

//go:build bench

package bench

import (
	"fmt"
	"os"
	"os/exec"
	"strconv"
	"strings"
	"testing"

	"accelgate/internal/sys/proc"
	"accelgate/internal/testrig"
)

// starter is a runtime, as an engine would call it, and a container for it.
type starter struct {
	testrig.Runtime
	env    []string
	bundle *testrig.Bundle
	log    *os.File
}

// ownHost has a config file of its own, so that one run can compare several.
func ownHost(t *testing.T, gpus int) *testrig.Host {
	host := testrig.NewHost(t, gpus, 0)
	host.Config, host.StateDir = testrig.Dir(t)+"/config.toml", "/run/"+strings.ReplaceAll(host.StateDir, "/", "-")
	host.Save(t)
	return host
}

func newStarter(t *testing.T, program, rootfs string, env ...string) starter {
	root, err := os.MkdirTemp("/run", "runtime")
	testrig.Check(t, err)
	bundle := testrig.NewBundle(t, rootfs, "true")
	bundle.Dir, err = os.MkdirTemp("/run", "bundle") // where engines keep it
	testrig.Check(t, err)
	return starter{testrig.Runtime{Path: program, Root: root}, append(os.Environ(), env...), bundle, newLog(t)}
}

func bare(t *testing.T, rootfs string) starter { return newStarter(t, testrig.Tool(t, "runc"), rootfs) }

func byWrapper(t *testing.T, host *testrig.Host, rootfs string, variables ...string) starter {
	s := newStarter(t, testrig.Program(t, "accelgate-runtime"), rootfs, "ACCELGATE_CONFIG="+host.Config)
	s.bundle.Setenv(variables...)
	return s
}

// byHook has prestart alone, as Docker's --gpus has.
func byHook(t *testing.T, host *testrig.Host, rootfs string, variables ...string) starter {
	s := bare(t, rootfs)
	s.bundle.Setenv(variables...)
	s.bundle.AddHook(t, host)
	s.bundle.Spec.Hooks.Poststop = nil
	return s
}

// otherBuild returns the wrapper and the hook of the build that -other names.
func otherBuild(t *testing.T, host *testrig.Host, variables ...string) []starter {
	wrapper, hook := byWrapper(t, host, testrig.Busybox(t), variables...), byHook(t, host, testrig.Busybox(t), variables...)
	wrapper.Path = *other + "/accelgate-runtime"
	hook.bundle.Spec.Hooks.Prestart[0].Path = *other + "/accelgate-hook" //nolint:staticcheck // Docker still calls prestart
	return []starter{wrapper, hook}
}

func (s starter) command(args ...string) *exec.Cmd {
	command := s.Command(args...)
	command.Env = s.env
	return command
}

func (s starter) create() *exec.Cmd {
	return s.command("create", "--bundle", s.bundle.Dir, "--pid-file", s.bundle.Dir+"/pid", s.bundle.ID)
}

// cycle lets the container end before its delete. A forced delete of a live one would add runc's poll of 100 ms.
func (s starter) cycle(t *testing.T) {
	must(t, s.log, s.create())
	text, _ := os.ReadFile(s.bundle.Dir + "/pid") // an empty program in runc's place writes none
	pid, _ := strconv.Atoi(string(text))
	process, _ := proc.Identify(pid)
	must(t, s.log, s.command("start", s.bundle.ID))
	if pid > 0 {
		process.Wait(t.Context())
	}
	must(t, s.log, s.command("delete", "--force", s.bundle.ID))
}

// timed restores the bundle before each turn, since wrappers edit it.
func (s starter) timed(t *testing.T, name string) *contender {
	return &contender{name: name, prepare: func() { s.bundle.Save(t) }, work: func() {
		if s.cycle(t); t.Failed() {
			t.FailNow()
		}
	}}
}

// inside returns what a command prints in the container, to show that a contender does its work.
func (s starter) inside(t *testing.T, command ...string) string {
	process := s.bundle.Spec.Process
	defer func(args []string) { process.Args = args }(process.Args)
	process.Args = []string{"sleep", "600"}
	s.bundle.Save(t)
	testrig.Finish(t, s.create()).Must(t)
	defer must(t, s.log, s.command("delete", "--force", s.bundle.ID))
	must(t, s.log, s.command("start", s.bundle.ID))
	return testrig.Finish(t, s.command(append([]string{"exec", s.bundle.ID}, command...)...)).Must(t)
}

func TestDevicesOnly(t *testing.T) {
	bench(t, func(t *testing.T) {
		host, rootfs := ownHost(t, 8), testrig.Busybox(t)
		const request = "ACCELGATE_DEVICES=gpu=1"
		wrapper, hook := byWrapper(t, host, rootfs, request), byHook(t, host, rootfs, request)
		peer := byPeer(t, host, rootfs)
		for _, s := range []starter{wrapper, hook, peer} {
			host.CheckProbe(t, s.inside(t, host.Probe()...), "gpu1")
		}
		all := []*contender{
			bare(t, rootfs).timed(t, "runc"),
			newStarter(t, passthrough(t), rootfs, "RUNTIME="+host.Runtime).timed(t, "a Go wrapper that does nothing"),
			wrapper.timed(t, "accelgate-runtime"), hook.timed(t, "accelgate-hook"), peer.timed(t, "NVIDIA's runtime"),
		}
		if *other != "" {
			others := otherBuild(t, ownHost(t, 8), request)
			all = append(all, others[0].timed(t, "the other build's runtime"), others[1].timed(t, "the other build's hook"))
		}
		race(*rounds, all...)
		table("create, start, delete; 1 of 8 devices", all...)
		goal("the wrapper's ratio over the one that does nothing", all[2].ratio(all[0])-all[1].ratio(all[0]), 0.05)
		goal("the hook's ratio to runc", all[3].ratio(all[0]), 1.12)
	})
}

// The real runtime is replaced by an empty program here: its noise is larger than what is measured.
func TestNothingAsked(t *testing.T) {
	bench(t, func(t *testing.T) {
		host, rootfs := ownHost(t, 8), testrig.Busybox(t)
		host.Runtime = empty(t)
		host.Save(t)
		// A ledger exists, as on any host in use.
		holdLeases(t, host, 4, 4)
		all := []*contender{
			newStarter(t, passthrough(t), rootfs, "RUNTIME="+host.Runtime).timed(t, "a Go wrapper that does nothing"),
			byWrapper(t, host, rootfs).timed(t, "accelgate-runtime"),
		}
		race(3**rounds, all...)
		table("three calls for a container that asks for nothing", all...)
		goal("the added time a call, in ms,", all[1].over(all[0])/3, 0.3)
	})
}

func TestMemory(t *testing.T) {
	bench(t, func(t *testing.T) {
		host, rootfs, report := ownHost(t, 8), testrig.Busybox(t), testrig.Dir(t)+"/peak"
		host.Accelgate(t, "refresh").Must(t)
		// Through a small parent: a child's peak starts from that of whatever forked it.
		measured := []string{testrig.Tool(t, "time"), "-f", "%M", "-o", report}
		check := func(program string) {
			kibibytes, err := strconv.ParseFloat(strings.TrimSpace(testrig.ReadFile(t, report)), 64)
			testrig.Check(t, err)
			goal(fmt.Sprintf("%s's peak resident memory, in MiB,", program), kibibytes/1024, 10)
		}

		hook := byHook(t, host, rootfs, "ACCELGATE_DEVICES=gpu=all")
		entry := &hook.bundle.Spec.Hooks.Prestart[0] //nolint:staticcheck // Docker still calls prestart
		entry.Path, entry.Args = measured[0], append(append(measured, entry.Path), entry.Args[1:]...)
		hook.inside(t, "true")
		check("accelgate-hook")

		host.Runtime = empty(t)
		host.Save(t)
		host.Accelgate(t, "refresh").Must(t)
		wrapper := byWrapper(t, host, rootfs, "ACCELGATE_DEVICES=gpu=all")
		wrapper.bundle.Save(t)
		create := wrapper.create()
		create.Path, create.Args = measured[0], append(measured, create.Args...)
		testrig.Finish(t, create).Must(t)
		check("accelgate-runtime")
	})
}

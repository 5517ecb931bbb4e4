package containers

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/opencontainers/runtime-spec/specs-go"

	"accelgate/internal/testrig"
)

func callHook(t *testing.T, state string) testrig.Result {
	command := exec.Command(testrig.Program(t, "accelgate-hook"), "prestart")
	command.Stdin = strings.NewReader(state)
	return testrig.Finish(t, command)
}

// checkRefused checks a start: it fails with the phrases, nothing runs, and nothing is left.
func checkRefused(t *testing.T, host *testrig.Host, way testrig.Integration, bundle *testrig.Bundle, phrases ...string) {
	t.Helper()
	bundle.Spec.Process.Args = []string{"echo", "started"}
	bundle.Save(t)
	spec, files := testrig.ReadFile(t, bundle.File()), listing(t, bundle.Dir)

	result := way.Run(t, bundle)
	result.MustFail(t, phrases...)
	if result.Stdout != "" {
		t.Errorf("the container ran: %s", result)
	}
	if after := testrig.ReadFile(t, bundle.File()); after != spec {
		t.Errorf("config.json became %s", after)
	}
	if left := testrig.CgroupDirs(bundle.Spec.Linux.CgroupsPath); len(left) > 0 {
		t.Errorf("cgroups are left: %v", left)
	}
	checkUnchanged(t, bundle.Dir, files)
	host.CheckNoLeases(t)
}

func TestBadRequestsAreRefused(t *testing.T) {
	cases := map[string][]string{
		"gpu":                     {"gpu"},
		"gpu=1-":                  {"1-"},
		"gpu=$(id)":               {"$(id)"},
		"tpu=0":                   {"tpu"},
		"gpu=7":                   {"gpu=7", "gpu=0"}, // with what exists
		"gpu=0,7":                 {"gpu=7"},
		"gpu=2":                   {"gpu=2", "allowed"},
		"fpga=0":                  {"fpga=0", "/dev/fpga0"},
		"gpu:0":                   {"gpu:0"},
		"gpu:1.5":                 {"whole"},
		"gpu:3":                   {"gpu:3"},
		"gpu:9223372036854775808": {"9223372036854775808"},
	}
	testrig.Isolated(t, testrig.V2, func(t *testing.T) {
		host, rootfs := testrig.NewHost(t, 3, 1), testrig.Busybox(t)
		host.Tables = "[policy]\nallowed = \"gpu=0,1,fpga=all\""
		host.Save(t)
		testrig.Check(t, os.Remove(host.Devices[3].Path))
		image := listing(t, rootfs)
		host.EachIntegration(t, func(t *testing.T, way testrig.Integration) {
			for request, phrases := range cases {
				t.Run(request, func(t *testing.T) {
					checkRefused(t, host, way, way.Bundle(t, rootfs, request), phrases...)
				})
			}
		})
		checkUnchanged(t, rootfs, image)
	})
}

func TestBrokenStateIsRefused(t *testing.T) {
	testrig.Isolated(t, testrig.V2, func(t *testing.T) {
		testrig.NewHost(t, 1, 0)
		bundle := testrig.NewBundle(t, testrig.Busybox(t), "true")
		bundle.Setenv("ACCELGATE_DEVICES=gpu=0")
		bundle.Save(t)
		state := func(pid int, bundle string) string {
			return fmt.Sprintf(`{"ociVersion":"1.0.2","id":"a","status":"creating","pid":%d,"bundle":%q}`, pid, bundle)
		}
		for name, c := range map[string]struct{ state, phrase string }{
			"empty":        {"", "state"},
			"not JSON":     {"creating", "state"},
			"cut short":    {state(1, bundle.Dir)[:30], "state"},
			"no fields":    {"{}", "state"},
			"wrong type":   {`{"id":"a","pid":"one"}`, "state"},
			"no pid":       {state(0, bundle.Dir), "pid"},
			"negative pid": {state(-1, bundle.Dir), "pid"},
			"dead pid":     {state(1<<22+1, bundle.Dir), fmt.Sprint(1<<22 + 1)},
			"no bundle":    {state(os.Getpid(), bundle.Dir+"/gone"), bundle.Dir + "/gone"},
		} {
			t.Run(name, func(t *testing.T) {
				result := callHook(t, c.state)
				if result.MustFail(t, c.phrase); result.Code != 1 {
					t.Error(result)
				}
			})
		}
	})
}

func TestBrokenSpecIsRefused(t *testing.T) {
	withWrapper(t, func(t *testing.T, _ *testrig.Host, way testrig.Integration, rootfs string) {
		bundle := way.Bundle(t, rootfs, "gpu=0", "true")
		editSaved(t, bundle, `"linux":{`, `"linux":`)
		way.Run(t, bundle).MustFail(t, "config.json")
	})
}

func TestDevAsALinkIsRefused(t *testing.T) {
	testrig.Isolated(t, testrig.V2, func(t *testing.T) {
		host := testrig.NewHost(t, 1, 0)
		host.EachIntegration(t, func(t *testing.T, way testrig.Integration) {
			rootfs, outside := testrig.Busybox(t), testrig.Dir(t)
			testrig.Check(t, os.Remove(rootfs+"/dev"))
			testrig.Check(t, os.Symlink(outside, rootfs+"/dev"))
			testrig.Check(t, os.MkdirAll(rootfs+outside, 0o755))
			before := listing(t, outside)
			checkRefused(t, host, way, way.Bundle(t, rootfs, "gpu=0"), "/dev", "link")

			bare := way.Bundle(t, rootfs, "gpu=0")
			bare.Spec.Mounts = slices.DeleteFunc(bare.Spec.Mounts,
				func(m specs.Mount) bool { return strings.HasPrefix(m.Destination, "/dev") })
			checkRefused(t, host, way, bare, "/dev")
			if way.Hooked { // runc 1.1 has made its own links there before it calls any hook
				for _, name := range strings.Fields("fd ptmx stdin stdout stderr") {
					testrig.Check(t, os.RemoveAll(filepath.Join(outside, name)))
				}
			}
			checkUnchanged(t, outside, before)
		})
	})
}

func TestDamagedCacheIsRebuilt(t *testing.T) {
	testrig.Isolated(t, testrig.V2, func(t *testing.T) {
		host, rootfs := testrig.NewHost(t, 2, 0), testrig.Busybox(t)
		host.Accelgate(t, "refresh").Must(t)
		caches, err := filepath.Glob(host.StateDir + "/inventory*.json")
		if err != nil || len(caches) != 1 {
			t.Fatalf("want one cache in:\n%s", listing(t, host.StateDir))
		}
		whole := testrig.ReadFile(t, caches[0])
		host.EachIntegration(t, func(t *testing.T, way testrig.Integration) {
			for _, damaged := range []string{"", "null", "{}", whole[:len(whole)/2], strings.Repeat("\x00", len(whole))} {
				testrig.WriteFile(t, caches[0], damaged, 0o644)
				host.CheckProbe(t, way.Run(t, way.Bundle(t, rootfs, "gpu=1", host.Probe()...)).Must(t), "gpu1")
			}
		})
	})
}

// breakDiscovery leaves a script as the only provider, which fails with the returned cause.
func breakDiscovery(t *testing.T, host *testrig.Host) (cause string) {
	script := testrig.Dir(t) + "/discover"
	testrig.WriteFile(t, script, "#!/bin/sh\necho 'the bus is down' >&2\nexit 3\n", 0o755)
	host.Discovery, host.Devices = fmt.Sprintf("providers = [\"script\"]\nscript = %q", script), nil
	host.Save(t)
	return "the bus is down"
}

func TestOnlyARequestSuffersFromABrokenHost(t *testing.T) {
	faults := map[string]func(t *testing.T, host *testrig.Host) (cause string){
		"discovery fails": breakDiscovery,
		"repeated index": func(t *testing.T, host *testrig.Host) string {
			host.Devices[1].Index = 0
			host.Save(t)
			return host.Config
		},
		"node is a plain file": func(t *testing.T, host *testrig.Host) string {
			testrig.Check(t, os.Remove(host.Devices[0].Path))
			testrig.WriteFile(t, host.Devices[0].Path, "", 0o644)
			return host.Devices[0].Path
		},
		"a device's table is not TOML": func(t *testing.T, host *testrig.Host) string {
			testrig.WriteFile(t, host.Config, testrig.ReadFile(t, host.Config)+"\n[[device]]\nname = acl0\n", 0o644)
			return host.Config
		},
		"state_dir is a file": func(t *testing.T, host *testrig.Host) string {
			testrig.WriteFile(t, host.StateDir, "", 0o644)
			return host.StateDir
		},
	}
	testrig.Isolated(t, testrig.V2, func(t *testing.T) {
		rootfs := testrig.Busybox(t)
		for name, fault := range faults {
			t.Run(name, func(t *testing.T) {
				host := testrig.NewHost(t, 2, 0)
				cause := fault(t, host)
				host.EachIntegration(t, func(t *testing.T, way testrig.Integration) {
					way.Run(t, way.Bundle(t, rootfs, "gpu=0", "true")).MustFail(t, cause)
					way.Run(t, way.Bundle(t, rootfs, "", "true")).Must(t)
					way.Run(t, way.Bundle(t, rootfs, "none", "true")).Must(t)
				})
			})
		}
	})
}

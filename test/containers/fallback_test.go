package containers

import (
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"testing"

	"accelgate/internal/testrig"
)

func TestNoTypoBlocksKillOrDelete(t *testing.T) {
	withWrapper(t, func(t *testing.T, host *testrig.Host, way testrig.Integration, rootfs string) {
		for _, typo := range [][2]string{{"[runtime]", "[runtime"}, {"path =", "paht ="}, {host.Runtime, host.Runtime + "x"}} {
			host.Save(t)
			bundle := way.Bundle(t, rootfs, "gpu:2", idle()...)
			way.Start(t, bundle).Must(t)
			ledger := testrig.ReadFile(t, host.StateDir+"/leases")
			testrig.WriteFile(t, host.Config, strings.Replace(testrig.ReadFile(t, host.Config), typo[0], typo[1], 1), 0o644)

			way.Call(t, "kill", bundle.ID, "KILL").Must(t)
			if testrig.ReadFile(t, host.StateDir+"/leases") == ledger {
				t.Errorf("with %q, the ledger in state_dir did not learn of the kill", typo[1])
			}
			way.Delete(t, bundle).Must(t)
			way.Run(t, way.Bundle(t, rootfs, "gpu=0", "true")).MustFail(t, "accelgate: ")
		}
	})
}

func TestABrokenConfigStillStartsAContainerThatRequestsNothing(t *testing.T) {
	withWrapper(t, func(t *testing.T, host *testrig.Host, way testrig.Integration, rootfs string) {
		check := func(text string) {
			t.Helper()
			testrig.WriteFile(t, host.Config, text, 0o644)
			host.CheckProbe(t, way.Run(t, way.Bundle(t, rootfs, "", host.Probe()...)).Must(t))
			way.Run(t, way.Bundle(t, rootfs, "gpu=0", "true")).MustFail(t, host.Config)
		}
		check("typo\n" + testrig.ReadFile(t, host.Config)) // as after a boot, when nothing is remembered
		host.Save(t)
		way.Call(t, "list").Must(t)
		check("[runtime\n")
	})
}

func TestTheLastGoodRuntimeIsKeptByUserAndConfigPath(t *testing.T) {
	withWrapper(t, func(t *testing.T, host *testrig.Host, way testrig.Integration, _ string) {
		session, other := testrig.Dir(t), testrig.Dir(t)+"/config.toml"
		testrig.Check(t, os.Chown(session, 1000, 1000))
		for dir, uid := range map[string]uint32{"/run": 0, session: 1000} {
			call := func(config string) testrig.Result {
				command := way.Command("state", "one")
				command.Env = []string{"ACCELGATE_CONFIG=" + config, "XDG_RUNTIME_DIR=" + session}
				command.SysProcAttr = &syscall.SysProcAttr{Credential: &syscall.Credential{Uid: uid, Gid: uid}}
				return testrig.Finish(t, command)
			}
			saved := func() os.FileInfo {
				files, _ := filepath.Glob(dir + "/accelgate-runtime/[0-9a-f]*")
				if len(files) != 1 {
					t.Fatalf("want one file in %s, got %q", dir, files)
				}
				info, err := os.Stat(files[0])
				testrig.Check(t, err)
				return info
			}
			host.Runtime = "/bin/echo"
			host.Save(t)
			call(host.Config).Must(t)
			first := saved()
			if call(host.Config).Must(t); !os.SameFile(first, saved()) {
				t.Error("the file was written again with no change")
			}
			for _, config := range []string{host.Config, other} {
				testrig.WriteFile(t, config, "[runtime\n", 0o644)
			}
			if output := call(host.Config).Must(t); !strings.HasSuffix(output, "state one\n") {
				t.Errorf("the runtime printed %q", output)
			}
			call(other).MustFail(t, other)
		}
	})
}

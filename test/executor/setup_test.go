package executor_test

import (
	"debug/elf"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"accelgate/internal/testrig"
)

func TestProgramHasNoInterpreterAndNoRunPath(t *testing.T) {
	program, err := elf.Open(testrig.Program(t, "container-executor"))
	testrig.Check(t, err)
	defer program.Close()
	for _, segment := range program.Progs {
		// A run path and needed libraries can only stand in a dynamic segment.
		if segment.Type == elf.PT_INTERP || segment.Type == elf.PT_DYNAMIC {
			t.Errorf("the program has a segment %s", segment.Type)
		}
	}
}

func TestProgramOwnerAndMode(t *testing.T) {
	onNode(t, func(t *testing.T, n *node) {
		wantExit(t, n.call("--checksetup"), 0)
		for _, mode := range []uint32{0o6055, 0o6052, 0o6070, 0o2050} {
			n.install(hadoop, mode)
			wantExit(t, n.call("--checksetup"), 22, "6050")
		}
		n.install(lab, 0o6050)
		wantExit(t, testrig.Run(t, n.program, "--checksetup"), 22, "chgrp")
	})
}

func TestOnlyRootMayOwnOrWriteTheConfig(t *testing.T) {
	onNode(t, func(t *testing.T, n *node) {
		for _, path := range []string{n.cfg, filepath.Dir(n.cfg), n.dir + "/etc"} {
			testrig.Check(t, os.Chown(path, yarn, 0))
			wantExit(t, n.call("--checksetup"), 24, path)
			testrig.Check(t, os.Chown(path, 0, 0))
			testrig.Check(t, os.Chmod(path, 0o775))
			wantExit(t, n.call("--checksetup"), 24, path)
			testrig.Check(t, os.Chmod(path, 0o755))
		}
		wantExit(t, n.call("--checksetup"), 0)
	})
}

func TestConfigSearchOrder(t *testing.T) {
	onNode(t, func(t *testing.T, n *node) {
		// Each file names a group that does not exist, so the refusal says which was read.
		reads := func(want string) {
			t.Helper()
			command := n.command("--checksetup")
			command.Env = []string{"ACCELGATE_CONFIG=" + n.dir + "/chosen.toml", "HADOOP_CONF_DIR=" + n.dir}
			wantExit(t, testrig.Finish(t, command), 24, want)
		}
		cfg := func(group string) string { return strings.Replace(groupKey, "hadoop", group, 1) }
		testrig.WriteFile(t, n.dir+"/chosen.toml", "[executor]\ngroup = 'hadoop'", 0o644)
		testrig.Check(t, os.Remove(n.cfg))
		reads("/etc/hadoop/conf/container-executor.cfg")

		testrig.WriteFile(t, "/etc/hadoop/conf.site/container-executor.cfg", cfg("fourth"), 0o400)
		n.link("conf.site", "/etc/hadoop/conf", 0)
		reads("fourth")
		testrig.WriteFile(t, n.cfg, cfg("third"), 0o400)
		testrig.WriteFile(t, testrig.DefaultConfig, "state_dir = '/run/elsewhere'", 0o644)
		reads("third")
		testrig.WriteFile(t, testrig.DefaultConfig, "[executor]\ngroup = 'second'", 0o644)
		reads("second")
		testrig.WriteFile(t, n.dir+"/etc/accelgate/config.toml", "[executor]\ngroup = 'first'", 0o644)
		reads("first")
	})
}

func TestPolicyFromTOMLKeepsTheDefaults(t *testing.T) {
	onNode(t, func(t *testing.T, n *node) {
		testrig.WriteFile(t, testrig.DefaultConfig, "[executor]\ngroup = 'hadoop'\n[executor.gpu]\nenabled = true", 0o644)
		wantExit(t, n.job("true").run(), 0)
		wantExit(t, n.call("hdfs", "hdfs", "5", "/"), 255, "banned")
		wantExit(t, n.call("service", "service", "5", "/"), 255, "below the minimum")
		wantExit(t, n.call("--module-gpu", "--container_id", n.job("").id), 0)
	})
}

func TestCheckSetupWarnsOfTyposAndMisplacedKeys(t *testing.T) {
	onNode(t, func(t *testing.T, n *node) {
		n.configure("baned.users=alice\n[gpu]\nmin.user.id=70000\n")
		wantExit(t, n.call("--checksetup"), 0, n.cfg+`:2: unknown key "baned.users"`, "nearest known key is banned.users",
			":4: min.user.id is a top-level key")
		n.configure("min.user.id=many\n")
		wantExit(t, n.call("--checksetup"), 24, n.cfg+":2", "many")
	})
}

// TestRealConfigs also takes the configs of real clusters, if they are beside the source tree.
func TestRealConfigs(t *testing.T) {
	onNode(t, func(t *testing.T, n *node) {
		own, _ := filepath.Glob(testrig.Root(t) + "/testdata/config/*.cfg")
		field, _ := filepath.Glob(testrig.Root(t) + "/../shared/field/executor-cfg/*.cfg")
		if len(own) == 0 {
			t.Fatal("../../testdata/config has no .cfg")
		}
		testrig.WriteFile(t, "/etc/group", groups+"yarn:x:64100:\n", 0o644)
		for _, path := range append(own, field...) {
			content := testrig.ReadFile(t, path)
			for _, saved := range []string{content, "\ufeff" + strings.ReplaceAll(content, "\n", " \r\n")} {
				testrig.WriteFile(t, n.cfg, saved, 0o400)
				if name := filepath.Base(path); name == "no-group.cfg" || name == "gpu-no-isolation.cfg" {
					wantExit(t, n.call("--checksetup"), 24, "names no group")
					continue
				}
				wantExit(t, n.call("--checksetup"), 0)
				wantExit(t, n.job("exit 42").run(), 42)
				wantExit(t, n.call("root", "root", "5", "/"), 255, "never run as root")
			}
		}
	})
}

func TestWrongCalls(t *testing.T) {
	onNode(t, func(t *testing.T, n *node) {
		for call, code := range map[string]int{
			"":                                    1,
			"alice alice":                         1,
			"alice alice 9":                       3,
			"--help":                              3,
			"--stage become":                      3,
			"--stage wait {}":                     3,
			"alice alice 0 a b":                   1,
			"alice alice 1 a b c":                 1,
			"alice alice 1 a b c d e --https f g": 1,
			"alice alice 2 5":                     1,
			"alice alice 2 five 15":               1,
			"alice alice 3":                       21,
			"alice alice 4":                       32,
			"alice alice 5":                       1,
			"alice alice 6 " + app + " /":         32,
			"--tc-read-state":                     1,
			"--tc-read-state /x":                  32,
			"--mount-cgroups yarn cpu=/x":         32,
			"--exec-container /x":                 32,
			"--module-gpu --container_id x":       255,
			"--module-fpga --container_id x":      255,
			"--module-devices --container_id x":   255,
		} {
			wantExit(t, n.call(strings.Fields(call)...), code, "container-executor: ")
		}
	})
}

package install

import (
	"encoding/json"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"syscall"
	"testing"

	"accelgate/internal/hadoop/hadoopconf"
	"accelgate/internal/testrig"
)

const (
	confDir     = "/etc/hadoop/conf"
	executorCfg = confDir + "/container-executor.cfg"
	tmpfiles    = "/etc/tmpfiles.d/accelgate-yarn.conf"
	daemonID    = 4000
	// stockCfg has the form of the file that Hadoop ships: values that are only a comment.
	stockCfg = "yarn.nodemanager.linux-container-executor.group=#the NodeManager's group\nbanned.users=#a list\n" +
		"min.user.id=1000#no system accounts\n\n#[gpu]\n#  module.enabled=## off by default\n"
)

// A node has accelgate installed under a prefix, and Hadoop's files as they are before anyone sets up devices.
type node struct {
	host              *testrig.Host
	prefix, cgroupDir string
}

func newNode(t *testing.T, prefix string, gpus, fpgas int) node {
	t.Helper()
	testrig.Overlay(t, "/usr")
	n := node{host: testrig.NewHost(t, gpus, fpgas), prefix: prefix}
	testrig.CopyFile(t, testrig.Program(t, "accelgate"), prefix+"/bin/accelgate")
	testrig.CopyFile(t, testrig.Program(t, "container-executor"), n.lib("bin/container-executor"))
	testrig.Check(t, os.Chmod(n.lib("bin/container-executor"), os.ModeSetuid|os.ModeSetgid|0o050))
	testrig.Check(t, os.CopyFS(n.lib("yarn"), os.DirFS("../../packaging/yarn")))
	testrig.WriteFile(t, n.lib("accelgate-yarn.jar"), "", 0o644)
	for file, line := range map[string]string{"/etc/passwd": "yarn:x:4000:4000::/:/bin/sh\n", "/etc/group": "hadoop:x:4000:\n"} {
		testrig.WriteFile(t, file, line+testrig.ReadFile(t, file), 0o644)
	}
	// The cgroup has to lie within the test's own.
	own, mountPath := testrig.Cgroup(t), "/sys/fs/cgroup"
	hierarchy := strings.TrimPrefix(own, "/") + "/hadoop-yarn"
	if testrig.CurrentMode() == testrig.V2 {
		mountPath, hierarchy = mountPath+own, "hadoop-yarn"
	}
	n.cgroupDir = filepath.Join(mountPath, "devices", hierarchy)
	testrig.WriteFile(t, yarnSite, "<configuration>\n<!-- site settings -->\n</configuration>\n", 0o644)
	addProperty(t, yarnSite, hadoopconf.KeyCgroupMountPath, mountPath)
	addProperty(t, yarnSite, hadoopconf.KeyCgroupHierarchy, hierarchy)
	testrig.WriteFile(t, executorCfg, stockCfg, 0o644)
	return n
}

func (n node) lib(path string) string { return n.prefix + "/lib/accelgate/" + path }

func (n node) setup(t *testing.T, args ...string) testrig.Result {
	t.Helper()
	return testrig.Run(t, n.prefix+"/bin/accelgate", append([]string{"setup", "yarn"}, args...)...)
}

// state has every file that setup may touch, and the owner of the cgroup.
func (n node) state(t *testing.T) string {
	t.Helper()
	return testrig.Run(t, "sh", "-c", `find /etc/hadoop /etc/accelgate "$@" -printf '%p %U:%G %m\n' -type f -exec md5sum {} \; 2>&1 | sort`,
		"sh", tmpfiles, n.lib(""), n.cgroupDir+"/cgroup.procs").Must(t)
}

// troubles lists doctor's errors and warnings about YARN.
func (n node) troubles(t *testing.T, dir string) (found []string) {
	t.Helper()
	var report struct {
		Findings []struct{ ID, Severity, Message string }
	}
	output := testrig.Run(t, n.prefix+"/bin/accelgate", "doctor", "--json", "--hadoop-conf", dir,
		"-D", "container_resources=yarn.io/gpu=1").Stdout
	testrig.Check(t, json.Unmarshal([]byte(output), &report))
	for _, f := range report.Findings {
		if f.Severity != "ok" && (strings.Contains(f.ID, "yarn") || strings.Contains(f.ID, "executor")) {
			found = append(found, f.ID+": "+f.Message)
		}
	}
	return found
}

func asDaemon(t *testing.T, program string, args ...string) testrig.Result {
	t.Helper()
	command := exec.Command(program, args...)
	command.Dir, command.SysProcAttr = "/", &syscall.SysProcAttr{Credential: &syscall.Credential{Uid: daemonID, Gid: daemonID}}
	return testrig.Finish(t, command)
}

func addProperty(t *testing.T, file, name, value string) {
	t.Helper()
	element := fmt.Sprintf("  <property><name>%s</name><value>%s</value></property>\n</configuration>", name, value)
	testrig.WriteFile(t, file, strings.Replace(testrig.ReadFile(t, file), "</configuration>", element, 1), 0o644)
}

func inForce(t *testing.T, name string) string {
	t.Helper()
	files, faults := hadoopconf.ReadDirectory(confDir, hadoopconf.DaemonFiles()...)
	property, err := files.View(os.LookupEnv).Get(name)
	if err != nil || len(faults) > 0 {
		t.Fatal(err, faults)
	}
	return property.Value
}

func wantInForce(t *testing.T, want map[string]string) {
	t.Helper()
	for name, value := range want {
		if got := inForce(t, name); got != value {
			t.Errorf("%s is %q, want %q", name, got, value)
		}
	}
}

func TestSetupDoesTheNodesWholePartAndUndoesIt(t *testing.T) {
	for mode, prefix := range map[testrig.Mode]string{testrig.V1: "/usr", testrig.V2: "/usr/local"} {
		t.Run(filepath.Base(prefix), func(t *testing.T) {
			testrig.Isolated(t, mode, func(t *testing.T) {
				n := newNode(t, prefix, 2, 0)
				stock, args := n.state(t), []string{"--group", "hadoop", "--schedule"}
				planned := n.setup(t, append(args, "--dry-run")...).Must(t)
				if n.state(t) != stock {
					t.Fatalf("a dry run changed\n%s\nto\n%s", stock, n.state(t))
				}
				shown := n.setup(t, args...).Must(t)
				if changes, _, _ := strings.Cut(planned, "yarn: a dry run"); !strings.HasPrefix(shown, changes) {
					t.Errorf("the dry run showed\n%s\nand the real one\n%s", planned, shown)
				}
				lines := regexp.MustCompile(`(?m)^yarn:   (\S+): \S+ = (\S+)$`).FindAllStringSubmatch(shown, -1)
				if len(lines) != 2 || lines[0][2] != "yarn.io/gpu" || lines[1][1] != hadoopconf.CapacityScheduler {
					t.Errorf("the ResourceManager's lines are %q", lines)
				}
				if found := n.troubles(t, confDir); len(found) > 0 {
					t.Errorf("doctor finds %q", found)
				}

				wantInForce(t, map[string]string{
					hadoopconf.KeyPlugins: "yarn.io/gpu", hadoopconf.KeyExecutorClass: hadoopconf.AccelgateExecutorClass,
				})
				asDaemon(t, inForce(t, hadoopconf.KeyExecutorPath), "--checksetup").Must(t)
				asDaemon(t, "/bin/sh", "-ec", `mkdir "$0"; rmdir "$0"`, n.cgroupDir+"/container").Must(t)
				if list := asDaemon(t, inForce(t, hadoopconf.KeyGPUDiscovery)+"/nvidia-smi").Must(t); strings.Count(list, "<gpu ") != 2 {
					t.Errorf("discovery lists\n%s", list)
				}
				// The two functions do what those of Hadoop's start scripts do.
				classPath := asDaemon(t, "/bin/bash", "-ec", `hadoop_add_profile() { name=$1; }; hadoop_add_classpath() { echo "$1"; }
					. `+confDir+`/shellprofile.d/*.sh; "_${name}_hadoop_classpath"`).Must(t)
				if classPath != n.lib("accelgate-yarn.jar")+"\n" {
					t.Errorf("the class path gains %q", classPath)
				}
				if got, want := testrig.ReadFile(t, tmpfiles), fmt.Sprintf("d %q 0755 \"4000\" \"4000\"\n", n.cgroupDir); got != want {
					t.Errorf("the line for each boot is %q, want %q", got, want)
				}
				if again := n.setup(t, args...).Must(t); !strings.Contains(again, "nothing to change") {
					t.Errorf("a second run says %s", again)
				}

				configured := n.state(t)
				if n.setup(t, "--undo", "--dry-run").Must(t); n.state(t) != configured {
					t.Error("a dry run of --undo changed the node")
				}
				if n.setup(t, "--undo").Must(t); n.state(t) != stock {
					t.Errorf("undo left\n%s\nin place of\n%s", n.state(t), stock)
				}
			})
		})
	}
}

func TestSetupSchedulesOnlyWhenAskedAndUndoKeepsLaterEdits(t *testing.T) {
	testrig.Isolated(t, testrig.V2, func(t *testing.T) {
		n := newNode(t, "/usr", 1, 1)
		if shown := n.setup(t, "--group", "hadoop").Must(t); !strings.Contains(shown, "add --schedule") {
			t.Errorf("no word of --schedule in\n%s", shown)
		}
		wantInForce(t, map[string]string{hadoopconf.KeyPlugins: "", hadoopconf.KeyResourceTypes: ""})
		if _, err := os.Stat(n.cgroupDir); err == nil || strings.Contains(testrig.ReadFile(t, executorCfg), "\n[") {
			t.Error("a node that schedules nothing got a cgroup or a module")
		}

		// The operator turns on one plugin, with a list that needs no discovery. Setup completes that kind alone.
		addProperty(t, yarnSite, hadoopconf.KeyPlugins, "yarn.io/gpu")
		addProperty(t, yarnSite, hadoopconf.KeyAllowedGPUs, "0:0")
		addProperty(t, yarnSite, "others", "licences")
		addProperty(t, yarnSite, hadoopconf.KeyResourceTypes, "${others}")
		n.setup(t).Must(t)
		wantInForce(t, map[string]string{
			hadoopconf.KeyPlugins: "yarn.io/gpu", hadoopconf.KeyResourceTypes: "licences,yarn.io/gpu", hadoopconf.KeyGPUDiscovery: "",
		})
		n.setup(t, "--schedule", "--class=false").Must(t)
		wantInForce(t, map[string]string{
			hadoopconf.KeyPlugins: "yarn.io/gpu,yarn.io/fpga", hadoopconf.KeyFPGAScript: n.lib("yarn/fpga-discovery"),
			hadoopconf.KeyExecutorClass: hadoopconf.LinuxExecutorClass,
		})

		const later = "[docker]\nmodule.enabled=true\n"
		testrig.WriteFile(t, executorCfg, testrig.ReadFile(t, executorCfg)+later, 0o644)
		n.setup(t, "--undo").Must(t)
		wantInForce(t, map[string]string{
			hadoopconf.KeyPlugins: "yarn.io/gpu", hadoopconf.KeyResourceTypes: "licences", hadoopconf.KeyAllowedGPUs: "0:0",
			hadoopconf.KeyFPGAScript: "", hadoopconf.KeyExecutorClass: "", hadoopconf.KeyExecutorPath: "",
		})
		if got := testrig.ReadFile(t, executorCfg); got != stockCfg+later {
			t.Errorf("undo left\n%s", got)
		}
	})
}

func TestSetupEditsTheFileThatTheExecutorReads(t *testing.T) {
	testrig.Isolated(t, testrig.V2, func(t *testing.T) {
		n := newNode(t, "/usr", 1, 0)
		const elsewhere = "/etc/hadoop/elsewhere"
		testrig.Check(t, os.Remove(executorCfg))
		testrig.Check(t, os.Rename(confDir, elsewhere))
		for _, tables := range []string{"", "[executor]\nmin_user_id = 500"} {
			n.host.Tables = tables
			n.host.Save(t)
			before := n.state(t)
			n.setup(t, "--group", "hadoop", "--schedule", "--config-file", elsewhere+"/yarn-site.xml").Must(t)
			asDaemon(t, executor, "--checksetup").Must(t)
			if found := n.troubles(t, elsewhere); len(found) > 0 {
				t.Errorf("with %q, doctor finds %q", tables, found)
			}
			if n.setup(t, "--undo", "--config-file", elsewhere+"/yarn-site.xml").Must(t); n.state(t) != before {
				t.Errorf("undo left\n%s\nin place of\n%s", n.state(t), before)
			}
		}
	})
}

func TestSetupKeepsHadoopsClassWhereOursCannotRun(t *testing.T) {
	testrig.Isolated(t, testrig.V2, func(t *testing.T) {
		n := newNode(t, "/usr", 0, 0)
		const old = "/usr/lib/hadoop-yarn/hadoop-yarn-server-nodemanager-3.2.4.jar"
		testrig.WriteFile(t, old, "", 0o644)
		for _, reason := range []string{"this is 3.2", jar + " is missing"} {
			if shown := n.setup(t, "--group", "hadoop", "--schedule").Must(t); !strings.Contains(shown, reason) {
				t.Errorf("no %q in\n%s", reason, shown)
			}
			wantInForce(t, map[string]string{hadoopconf.KeyExecutorClass: hadoopconf.LinuxExecutorClass, hadoopconf.KeyPlugins: ""})
			testrig.Run(t, "rm", "-f", old, jar).Must(t)
		}
	})
}

func TestSetupRefusesBeforeItChangesAnything(t *testing.T) {
	testrig.Isolated(t, testrig.V2, func(t *testing.T) {
		n := newNode(t, "/usr", 1, 0)
		refuses := func(says string, args ...string) {
			t.Helper()
			before := n.state(t)
			if n.setup(t, append(args, "--group", "hadoop", "--schedule")...).MustFail(t, says); n.state(t) != before {
				t.Errorf("the node changed in spite of %q", says)
			}
		}
		refuses(`"no-such-account"`, "--user", "no-such-account")

		const types, core = confDir + "/resource-types.xml", confDir + "/core-site.xml"
		testrig.Check(t, os.Symlink("core-site.xml", types))
		testrig.Check(t, os.Lchown(types, daemonID, daemonID))
		refuses("root does not own")
		testrig.Check(t, os.Remove(types))

		testrig.WriteFile(t, core, "<configuration></configuration>", 0o644)
		addProperty(t, core, hadoopconf.KeyExecutorClass, "Other</value><final>true</final><value>")
		refuses(core + ":1 overrides")
		testrig.Check(t, os.Remove(core))

		addProperty(t, yarnSite, hadoopconf.KeyCgroupHierarchy, "/")
		refuses("no cgroup of the NodeManager's own")
	})
}

// The first release kept a backup and no list of changes, and its manual had the operator set the rest.
func TestUndoAfterASetupThatKeptNoList(t *testing.T) {
	testrig.Isolated(t, testrig.V2, func(t *testing.T) {
		n := newNode(t, "/usr", 1, 0)
		testrig.CopyFile(t, yarnSite, yarnSite+".accelgate-backup")
		addProperty(t, yarnSite, hadoopconf.KeyExecutorClass, hadoopconf.LinuxExecutorClass)
		addProperty(t, yarnSite, hadoopconf.KeyExecutorPath, executor)
		addProperty(t, yarnSite, hadoopconf.KeyExecutorGroup, "hadoop")
		addProperty(t, yarnSite, hadoopconf.KeyPlugins, "yarn.io/gpu")
		site, backup := testrig.ReadFile(t, yarnSite), testrig.ReadFile(t, yarnSite+".accelgate-backup")
		for _, upgraded := range []bool{false, true} {
			testrig.WriteFile(t, yarnSite, site, 0o644)
			testrig.WriteFile(t, yarnSite+".accelgate-backup", backup, 0o644)
			if upgraded {
				n.setup(t).Must(t)
				wantInForce(t, map[string]string{hadoopconf.KeyExecutorClass: hadoopconf.AccelgateExecutorClass})
			}
			n.setup(t, "--undo").Must(t)
			wantInForce(t, map[string]string{
				hadoopconf.KeyExecutorClass: "", hadoopconf.KeyExecutorPath: "", hadoopconf.KeyExecutorGroup: "",
				hadoopconf.KeyPlugins: "yarn.io/gpu",
			})
		}
	})
}

package yarn_test

import (
	"encoding/json"
	"os"
	"regexp"
	"strings"
	"testing"

	"accelgate/internal/hadoop/hadoopconf"
	"accelgate/internal/testrig"
	"accelgate/internal/testrig/yarn"
)

// makeStock takes back all that the rig does for devices, and leaves the node as the packages do.
// Only the place of the cgroup stays set, since that has to lie within the test's own.
func (n node) makeStock(t *testing.T) {
	for _, name := range []string{
		yarn.NodeManager + "container-executor.class", yarn.LinuxExecutor + "path", yarn.LinuxExecutor + "group",
		yarn.Plugins, yarn.Plugins + ".gpu.path-to-discovery-executables",
		yarn.Plugins + ".fpga.path-to-discovery-executables", yarn.Plugins + ".fpga.device-discovery-script",
	} {
		n.Set(t, yarn.Site, name, "")
	}
	n.Set(t, yarn.Scheduler, hadoopconf.KeyCalculator, "org.apache.hadoop.yarn.util.resource.DefaultResourceCalculator")
	const stockCfg = yarn.LinuxExecutor + "group=#not set\nmin.user.id=1000#no system accounts\n"
	testrig.WriteFile(t, yarn.ConfDir+"/container-executor.cfg", stockCfg, 0o644)
	testrig.Check(t, os.Remove(yarn.ConfDir+"/"+string(yarn.ResourceTypes)))
	testrig.Check(t, os.Remove(n.CgroupDir))
	testrig.Check(t, os.Chown(yarn.Executor, 0, 0))
	testrig.Check(t, os.Chmod(yarn.Executor, 0o750))
	yarn.InstallJar(t)
}

func TestFromStockFilesToAGPUJob(t *testing.T) {
	testrig.Isolated(t, testrig.V2, func(t *testing.T) {
		n := newNode(t, 2, 0)
		n.makeStock(t)
		printed := testrig.Run(t, "/usr/bin/accelgate", "setup", "yarn", "--group", yarn.Group, "--schedule").Must(t)

		// Both daemons read one directory here, so a line that setup wrote for the node is in force already.
		for _, line := range regexp.MustCompile(`(?m)^yarn:   (\S+\.xml): (\S+) = (\S+)$`).FindAllStringSubmatch(printed, -1) {
			if file, name, value := line[1], line[2], line[3]; !strings.Contains(testrig.ReadFile(t, yarn.ConfDir+"/"+file), value) {
				n.Set(t, yarn.File(file), name, value)
			}
		}
		n.wantCleanDoctor(t)

		// The rig runs java itself, so it calls the shell profile as Hadoop's start scripts do.
		n.ClassPath = testrig.Run(t, "bash", "-ec", `hadoop_add_profile() { profile=$1; }; hadoop_add_classpath() { printf %s "$1"; }
			. "$0"/shellprofile.d/*.sh; "_${profile}_hadoop_classpath"`, yarn.ConfDir).Must(t)
		n.Start(t)
		if !strings.Contains(n.NodeManagerLog(t), "accelgate passes each container's devices") {
			t.Error("the NodeManager does not run accelgate's class")
		}
		n.twoAtOnce(t, yarn.Job{GPUs: 1}, "gpu0 gpu1")
	})
}

func (n node) wantCleanDoctor(t *testing.T) {
	t.Helper()
	var report struct {
		Findings []struct{ ID, Severity, Message string }
	}
	output := testrig.Run(t, "/usr/bin/accelgate", "doctor", "--json", "--hadoop-conf", yarn.ConfDir,
		"-D", "container_resources=yarn.io/gpu=1").Must(t)
	testrig.Check(t, json.Unmarshal([]byte(output), &report))
	if !strings.Contains(output, `"yarn.`) {
		t.Errorf("doctor did not check YARN:\n%s", output)
	}
	for _, f := range report.Findings {
		// A warning about the container engines is no part of a YARN node's setup.
		if f.Severity != "ok" && (strings.Contains(f.ID, "yarn") || strings.Contains(f.ID, "executor")) {
			t.Errorf("doctor: %s %s: %s", f.Severity, f.ID, f.Message)
		}
	}
}

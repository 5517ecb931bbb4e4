package install

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"accelgate/internal/hadoop/hadoopconf"
	"accelgate/internal/testrig"
)

const (
	executor = "/usr/lib/accelgate/bin/container-executor"
	jar      = "/usr/lib/accelgate/accelgate-yarn.jar"
	yarnSite = "/etc/hadoop/conf/yarn-site.xml"
)

func TestSetupYARN(t *testing.T) {
	testrig.Isolated(t, testrig.V2, func(t *testing.T) {
		installPrograms(t)
		mode := func() string { return testrig.Run(t, "stat", "-c", "%U:%G %a", executor).Must(t) }
		testrig.Run(t, "accelgate", "setup", "yarn").MustFail(t, yarnSite, "--config-file")
		testrig.CopyFile(t, "../../testdata/hadoop-conf/plain/yarn-site.xml", yarnSite)
		testrig.Run(t, "accelgate", "setup", "yarn").MustFail(t, "--group")
		testrig.Run(t, "accelgate", "setup", "yarn", "--group", "no-such-group").MustFail(t, `"no-such-group"`)

		for _, file := range samples(t, "hadoop-conf/*/yarn-site.xml") {
			testrig.CopyFile(t, file, yarnSite)
			testrig.Run(t, "accelgate", "setup", "yarn", "--group", "daemon").Must(t)
			if again := testrig.Run(t, "accelgate", "setup", "yarn").Must(t); !strings.Contains(again, "nothing to change") {
				t.Errorf("%s: a second run says %s", file, again)
			}
			properties, err := hadoopconf.Read(yarnSite)
			testrig.Check(t, err)
			path, _ := hadoopconf.Merge(os.LookupEnv, properties).Raw("yarn.nodemanager.linux-container-executor.path")
			if path.Value != executor || mode() != "root:daemon 6050\n" {
				t.Errorf("%s: the executor is %q, %s", file, path.Value, mode())
			}
			testrig.Run(t, "accelgate", "setup", "yarn", "--undo").Must(t)
			if testrig.ReadFile(t, yarnSite) != testrig.ReadFile(t, file) || mode() != "root:root 6050\n" {
				t.Errorf("%s: undo left %s and\n%s", file, mode(), testrig.ReadFile(t, yarnSite))
			}
		}

		testrig.Check(t, os.Chmod(filepath.Dir(executor), 0o777))
		testrig.Run(t, "accelgate", "setup", "yarn", "--group", "daemon").MustFail(t, filepath.Dir(executor))
	})
}

func TestSetupCommandLine(t *testing.T) {
	testrig.Isolated(t, testrig.V2, func(t *testing.T) {
		installPrograms(t)
		const daemonJSON, dropIn = "/etc/docker/daemon.json", "/etc/containers/containers.conf.d/zz-accelgate.conf"
		testrig.Check(t, os.RemoveAll(daemonJSON))
		for _, name := range []string{"dockerd", "podman"} {
			testrig.WriteFile(t, "/usr/local/sbin/"+name, "", 0o755)
		}
		configured := func() bool { return testrig.Run(t, "grep", "-q", wrapper, daemonJSON).Code == 0 }

		for _, args := range [][]string{{"docker", "--dry-run"}, {"--dry-run", "docker"}, {"--dry-run"}} {
			if shown := testrig.Run(t, "accelgate", append([]string{"setup"}, args...)...).Must(t); !strings.Contains(shown, wrapper) || configured() {
				t.Errorf("%q wrote the file, or did not show the change:\n%s", args, shown)
			}
		}
		for _, args := range [][]string{
			{"dokcer"}, {"docker", "podman"}, {"--config-file", "x"}, {"docker", "--as", "runc"}, {"docker", "--as", "a b"},
			{"docker", "--undo", "--default"}, {"podman", "--gpus"}, {"docker", "--group", "g"}, {"yarn", "--as", "nvidia"},
			{"docker", "--schedule"}, {"yarn", "--undo", "--schedule"},
		} {
			if result := testrig.Run(t, "accelgate", append([]string{"setup"}, args...)...); result.Code != 2 || configured() {
				t.Errorf("want wrong usage: %s", result)
			}
		}

		// One engine's broken file does not keep the others from being configured.
		testrig.WriteFile(t, daemonJSON, "{,}", 0o644)
		testrig.Run(t, "accelgate", "setup").MustFail(t, daemonJSON+": line 1")
		if !strings.Contains(testrig.ReadFile(t, dropIn), wrapper) || testrig.ReadFile(t, daemonJSON) != "{,}" {
			t.Error("podman is not configured, or the broken file was changed")
		}
		testrig.Check(t, os.Remove(daemonJSON))
		if shown := testrig.Run(t, "accelgate", "setup").Must(t); !configured() || !strings.Contains(shown, "systemctl restart docker") {
			t.Errorf("Docker is not configured, or its restart is not named:\n%s", shown)
		}
	})
}

package install

import (
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"accelgate/internal/testrig"
)

func TestMakeInstall(t *testing.T) {
	stage, bin := testrig.Dir(t), testrig.Dir(t)
	top, config := stage+"/opt/ag", stage+testrig.DefaultConfig
	build := func(target string) {
		testrig.Run(t, "make", "-s", "-C", testrig.Root(t), target, "BIN="+bin, "DESTDIR="+stage, "PREFIX=/opt/ag").Must(t)
	}
	testrig.WriteFile(t, bin+"/accelgate-yarn.jar", "built earlier", 0o600)
	build("install")
	shipped := testrig.ReadFile(t, config)

	t.Run("nothing is setuid or open to others", func(t *testing.T) {
		if found := testrig.Run(t, "find", stage, "!", "-type", "l", "-perm", "/6022").Must(t); found != "" {
			t.Error(found)
		}
	})
	t.Run("a jar that was built is installed for every account to read", func(t *testing.T) {
		if mode := testrig.Run(t, "stat", "-c", "%a", top+"/lib/accelgate/accelgate-yarn.jar").Must(t); mode != "644\n" {
			t.Errorf("its mode is %s", mode)
		}
	})
	t.Run("units and the sudoers rule follow PREFIX", func(t *testing.T) {
		for _, file := range []string{"lib/systemd/system/multi-user.target.wants/accelgate-refresh.service", "share/accelgate/examples/sudoers"} {
			if text := testrig.ReadFile(t, filepath.Join(top, file)); !strings.Contains(text, "/opt/ag/bin/accelgate") || strings.Contains(text, "/usr/bin") {
				t.Errorf("%s:\n%s", file, text)
			}
		}
	})
	t.Run("the configuration is valid with its comments taken off", func(t *testing.T) {
		file := testrig.Dir(t) + "/config.toml"
		testrig.WriteFile(t, file, regexp.MustCompile(`(?m)^#([a-z\[])`).ReplaceAllString(shipped, "$1"), 0o644)
		testrig.Run(t, top+"/bin/accelgate", "--config", file, "config", "check").Must(t)
	})
	t.Run("bash completes", func(t *testing.T) {
		for typed, want := range map[string]string{"set": "setup", "setup pod": "podman", "setup docker --dry": "--dry-run", "--config f cdi gen": "generate", "run -- --dev": ""} {
			got := testrig.Run(t, "bash", "-c", `. "$0"; COMP_WORDS=(accelgate $1); COMP_CWORD=$((${#COMP_WORDS[@]} - 1)); _accelgate; echo "${COMPREPLY[*]}"`,
				top+"/share/bash-completion/completions/accelgate", typed).Must(t)
			if got != want+"\n" {
				t.Errorf("%q gives %q, want %q", typed, got, want)
			}
		}
	})
	t.Run("again it keeps the configuration and the executor's group", func(t *testing.T) {
		installed := top + "/lib/accelgate/bin/container-executor"
		testrig.WriteFile(t, config, "# edited\n", 0o644)
		testrig.Check(t, os.Chown(installed, 0, 61000))
		testrig.Check(t, os.Chmod(installed, os.ModeSetuid|os.ModeSetgid|0o050))
		build("install")
		if mode := testrig.Run(t, "stat", "-c", "%g %a", installed).Must(t); mode != "61000 6050\n" || testrig.ReadFile(t, config) != "# edited\n" {
			t.Errorf("the executor is %s and the configuration %q", mode, testrig.ReadFile(t, config))
		}
	})
	t.Run("uninstall leaves only the configuration", func(t *testing.T) {
		build("uninstall")
		if left := testrig.Run(t, "find", stage, "!", "-type", "d").Must(t); left != config+"\n" {
			t.Error(left)
		}
	})
}

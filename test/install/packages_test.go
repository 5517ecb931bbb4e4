//go:build packages

package install

import (
	"debug/elf"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"accelgate/internal/testrig"
)

const oldVersion, newVersion = "0.0.1", "0.0.2"

// slowly runs a command that may take longer than rig allows.
func slowly(t *testing.T, dir string, args ...string) string {
	t.Helper()
	command := exec.Command(args[0], args[1:]...)
	command.Dir = dir
	output, err := command.CombinedOutput()
	if err != nil {
		t.Fatalf("%s: %v\n%s", command, err, output)
	}
	return string(output)
}

// packages builds a version once for this process and those that it isolates, and returns its directory.
func packages(t *testing.T, version string) string {
	t.Helper()
	dist, built := filepath.Join(testrig.Cache, "dist", filepath.Base(testrig.Root(t)), version), "ACCELGATE_TEST_BUILT_"+version
	if os.Getenv(built) == "" {
		testrig.Check(t, os.RemoveAll(dist))
		slowly(t, testrig.Root(t), "make", "packages", "ARCHES=amd64", "VERSION="+version, "DIST="+dist)
		testrig.Check(t, os.Setenv(built, "yes"))
	}
	return dist
}

func matching(t *testing.T, pattern string) []string {
	t.Helper()
	paths, err := filepath.Glob(pattern)
	if err != nil || len(paths) == 0 {
		t.Fatalf("nothing matches %s", pattern)
	}
	return paths
}

func unpacked(t *testing.T, dist string) string {
	t.Helper()
	root := testrig.Dir(t)
	for _, deb := range matching(t, dist+"/*.deb") {
		testrig.Run(t, "dpkg", "-x", deb, root).Must(t)
	}
	return root
}

func TestPackagesAreReproducible(t *testing.T) {
	first, second := packages(t, oldVersion), testrig.Dir(t)
	slowly(t, testrig.Root(t), "make", "packages", "ARCHES=amd64", "VERSION="+oldVersion, "DIST="+second)
	testrig.Run(t, "diff", "-r", first, second).Must(t)
}

func TestLintianFindsNoUnexplainedError(t *testing.T) {
	t.Log(slowly(t, "/", append([]string{"lintian", "--allow-root", "--fail-on", "error", "--tag-display-limit", "0"},
		matching(t, packages(t, oldVersion)+"/*.deb")...)...))
}

func TestCommandNeedsNoGlibcAfter228(t *testing.T) {
	program := unpacked(t, packages(t, oldVersion)) + "/usr/bin/accelgate"
	file, err := elf.Open(program)
	testrig.Check(t, err)
	defer file.Close()
	symbols, err := file.ImportedSymbols()
	testrig.Check(t, err)
	newest := 0
	for _, symbol := range symbols {
		var minor int
		if _, err := fmt.Sscanf(symbol.Version, "GLIBC_2.%d", &minor); err == nil {
			newest = max(newest, minor)
		}
	}
	if newest == 0 || newest > 28 {
		t.Errorf("the newest symbol is of glibc 2.%d", newest)
	}
	for _, tag := range []elf.DynTag{elf.DT_RPATH, elf.DT_RUNPATH} {
		if paths, _ := file.DynString(tag); len(paths) > 0 {
			t.Errorf("it has the run path %q", paths)
		}
	}
	// The compiler's system root has the real libraries of that release.
	libraries := matching(t, testrig.Cache+"/gcc-*-glibc-2.28-amd64/*/sysroot/lib64")[0]
	testrig.Run(t, libraries+"/ld-2.28.so", "--library-path", libraries, program, "--config", testrig.NewHost(t, 1, 0).Config, "refresh").Must(t)
}

func TestZshCompletes(t *testing.T) {
	function := unpacked(t, packages(t, oldVersion)) + "/usr/share/zsh/vendor-completions/_accelgate"
	offers := testrig.Run(t, "zsh", "-f", "-c", `_describe() { print -l ${(P)2} }; words=(accelgate setup ''); CURRENT=3; () { . $1 } $0`, function).Must(t)
	if !strings.Contains(offers, "podman\n") || !strings.Contains(offers, "--dry-run:") {
		t.Error(offers)
	}
}

func TestRPMInstallsIntoAnEmptyRoot(t *testing.T) {
	root := testrig.Dir(t)
	// An empty root has no glibc to depend on, and no shell for scripts.
	testrig.Run(t, "rpm", append([]string{"--root", root, "--install", "--nodeps", "--noscripts"}, matching(t, packages(t, oldVersion)+"/*.rpm")...)...).Must(t)
	for path, want := range map[string]string{
		"/usr/bin/accelgate": "755", "/usr/bin/accelgate-hook": "755", wrapper: "755", executor: "6050", testrig.DefaultConfig: "644",
		jar: "644", "/usr/lib/accelgate/yarn/nvidia-smi": "755",
		"/usr/lib/systemd/system/multi-user.target.wants/accelgate-refresh.service": "644",
	} {
		if got := testrig.Run(t, "stat", "-L", "-c", "%U:%G %a", root+path).Must(t); got != "root:root "+want+"\n" {
			t.Errorf("%s is %s, want mode %s", path, got, want)
		}
	}
	odd := testrig.Run(t, "find", root+"/usr", root+"/etc", "!", "-type", "l", "(", "-perm", "/6022", "-o", "!", "-user", "root", "-o", "!", "-group", "root", ")").Must(t)
	query := func(args ...string) string {
		return testrig.Run(t, "rpm", append([]string{"--root", root, "--query"}, args...)...).Must(t)
	}
	if odd != root+executor+"\n" || query("--file", executor, "--queryformat", "%{NAME}") != "accelgate-yarn" {
		t.Errorf("setuid, open to others or not owned by root:\n%s", odd)
	}
	if got := query("--configfiles", "accelgate"); got != testrig.DefaultConfig+"\n" {
		t.Errorf("the configuration files are %q", got)
	}
}

func TestCurrentContainerdReadsWhatSetupWrote(t *testing.T) {
	testrig.Isolated(t, testrig.V2, func(t *testing.T) { checkContainerd(t, testrig.Tool(t, "containerd-current"), nil) })
}

func TestACloneRunsTheDemo(t *testing.T) {
	clone := testrig.Dir(t) + "/clone"
	testrig.Run(t, "git", "clone", "--quiet", "file://"+testrig.Root(t), clone).Must(t)
	if output := slowly(t, clone, "make", "demo"); !strings.Contains(output, "refused") {
		t.Errorf("the demo shows no refusal:\n%s", output)
	}
}

func TestASourceArchiveInstalls(t *testing.T) {
	source := testrig.Dir(t)
	slowly(t, testrig.Root(t), "sh", "-c", `git archive HEAD | tar -x -C "$0"`, source)
	slowly(t, source, "make", "install", "DESTDIR="+source+"/stage")
	testrig.Run(t, source+"/stage/usr/local/bin/accelgate", "--version").Must(t)
}

func TestQuickStartFromThePackages(t *testing.T) {
	dist := packages(t, newVersion)
	followQuickStart(t, func(t *testing.T) {
		testrig.Overlay(t, "/usr")
		testrig.Run(t, "cp", "-a", unpacked(t, dist)+"/usr/.", "/usr").Must(t)
	})
}

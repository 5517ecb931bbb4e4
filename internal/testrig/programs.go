package testrig

import (
	"crypto/sha256"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"golang.org/x/sys/unix"
)

// builtEnv lists what this process, or the one that isolated it, has built already.
const builtEnv = "ACCELGATE_TEST_BUILT"

// Root is the top directory of the source tree.
func Root(t testing.TB) string {
	t.Helper()
	dir, err := os.Getwd()
	Check(t, err)
	for ; dir != "/"; dir = filepath.Dir(dir) {
		if _, err := os.Stat(filepath.Join(dir, "go.mod")); err == nil {
			return dir
		}
	}
	t.Fatal("no go.mod above the working directory")
	return ""
}

// Program returns the path of accelgate, accelgate-hook, accelgate-runtime or container-executor,
// as `make build` makes them. They are in one directory, where every user can run them.
func Program(t testing.TB, name string) string {
	t.Helper()
	buildOnce(t, "programs", exec.Command("make", "-s", "build", "BIN="+buildDir(t)))
	return filepath.Join(buildDir(t), name)
}

// InstallPrograms puts the programs in /usr/bin, as the package does, for an Isolated test.
func InstallPrograms(t testing.TB) {
	t.Helper()
	Overlay(t, "/usr")
	for _, name := range []string{"accelgate", "accelgate-hook", "accelgate-runtime"} {
		CopyFile(t, Program(t, name), "/usr/bin/"+name)
	}
}

// DRAImage returns the archive that `make dra-image` writes. Call it before Isolated too, since it may download modules.
func DRAImage(t testing.TB) string {
	t.Helper()
	archive := buildDir(t) + "/accelgate-dra.tar"
	buildOnce(t, "dra", exec.Command("make", "-s", "dra-image", "BIN="+buildDir(t), "DRA_IMAGE="+archive))
	return archive
}

// Static builds a main package of this module, such as "./internal/testrig/probe", and returns the program's path.
func Static(t testing.TB, pkg string) string {
	t.Helper()
	path := filepath.Join(buildDir(t), "static", filepath.Base(pkg))
	command := exec.Command("go", "build", "-trimpath", "-buildvcs=false", "-ldflags=-s -w", "-o", path, pkg)
	command.Env = append(os.Environ(), "CGO_ENABLED=0")
	buildOnce(t, pkg, command)
	return path
}

// Probe returns the path of the probe program, which internal/testrig/probe describes.
func Probe(t testing.TB) string {
	t.Helper()
	return Static(t, "./internal/testrig/probe")
}

// buildDir is outside the source tree, which other users may be unable to enter.
func buildDir(t testing.TB) string {
	return filepath.Join(Cache, "build", fmt.Sprintf("%.6x", sha256.Sum256([]byte(Root(t)))))
}

func buildOnce(t testing.TB, what string, command *exec.Cmd) {
	t.Helper()
	mark := "<" + what + ">"
	built := func() bool { return strings.Contains(os.Getenv(builtEnv), mark) }
	if built() {
		return
	}
	Check(t, os.MkdirAll(buildDir(t), 0o755))
	lock, err := os.Open(buildDir(t))
	Check(t, err)
	defer lock.Close()
	Check(t, unix.Flock(int(lock.Fd()), unix.LOCK_EX))
	if built() {
		return
	}
	command.Dir = Root(t)
	if output, err := command.CombinedOutput(); err != nil {
		t.Fatalf("%s: %v\n%s", command, err, output)
	}
	Check(t, os.Setenv(builtEnv, os.Getenv(builtEnv)+mark))
}

// toolDirs hold what scripts/test-deps.d fetched.
const toolDirs = Cache + "/bin:" + Cache + "/debian/usr/bin:" + Cache + "/debian/usr/sbin:" + Cache + "/debian/bin"

// Tool returns the path of a fetched program: runc (Debian's), runc-current, crun,
// containerd, ctr, dockerd, docker, podman, busybox and so on.
func Tool(t testing.TB, name string) string {
	t.Helper()
	for _, dir := range filepath.SplitList(os.Getenv(enginesEnv) + toolDirs) {
		if path, err := exec.LookPath(filepath.Join(dir, name)); err == nil {
			return path
		}
	}
	t.Fatalf("%s is not under %s; run sudo make test-deps", name, Cache)
	return ""
}

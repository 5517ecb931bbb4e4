package compat

import (
	"errors"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"golang.org/x/sys/unix"

	"accelgate/internal/testrig"
)

// releases has one line for each released commit.
var releases = []string{
	"f42b5d1be6303da49a20258cb764f4f234de80b7",
}

// version is a source tree and the directory of the programs built from it.
type version struct{ src, bin string }

func (v version) program(name string) string { return filepath.Join(v.bin, name) }

func today(t *testing.T) version {
	return version{src: testrig.Root(t), bin: filepath.Dir(testrig.Program(t, "accelgate"))}
}

func eachRelease(t *testing.T, body func(t *testing.T, old version)) {
	t.Helper()
	for _, commit := range releases {
		t.Run(commit[:7], func(t *testing.T) { body(t, buildRelease(t, commit)) })
	}
}

// buildRelease builds a commit once, and finds it in the cache from then on.
func buildRelease(t *testing.T, commit string) version {
	t.Helper()
	dir := filepath.Join(testrig.Cache, "releases", commit)
	release := version{src: dir + "/src", bin: dir + "/bin"}
	testrig.Check(t, os.MkdirAll(dir, 0o755))
	lock, err := os.Open(dir)
	testrig.Check(t, err)
	defer lock.Close()
	testrig.Check(t, unix.Flock(int(lock.Fd()), unix.LOCK_EX))
	if _, err := os.Stat(release.bin); err == nil {
		return release
	}
	// With --git-dir, git neither refuses a clone that another user owns nor looks in the directories above.
	archive := filepath.Join(t.TempDir(), "release.tar")
	result := testrig.Run(t, "git", "--git-dir", testrig.Root(t)+"/.git", "archive", "--output", archive, commit)
	if result.Code != 0 {
		t.Fatalf("release %.7s cannot be read from this tree's git history; in a shallow clone run "+
			"`git fetch --unshallow`, and in place of a source archive use a git clone\n%s", commit, result.Stderr)
	}
	testrig.Check(t, errors.Join(os.RemoveAll(release.src), os.Mkdir(release.src, 0o755)))
	testrig.Run(t, "tar", "-C", release.src, "--no-same-permissions", "-xf", archive).Must(t)
	build := exec.Command("make", "-s", "-C", release.src, "build", "BIN="+release.bin+".tmp")
	if output, err := build.CombinedOutput(); err != nil { // not testrig.Run: a cold build may outlast its timeout
		t.Fatalf("%s: %v\n%s", build, err, output)
	}
	testrig.Check(t, os.Rename(release.bin+".tmp", release.bin))
	return release
}

// files lists the files whose path ends in suffix. Layouts differ between releases, so no full path is assumed.
func (v version) files(t *testing.T, suffix string) []string {
	t.Helper()
	var found []string
	testrig.Check(t, filepath.WalkDir(v.src, func(path string, entry os.DirEntry, err error) error {
		switch {
		case err != nil:
			return err
		case entry.IsDir() && path != v.src && strings.HasPrefix(entry.Name(), "."):
			return filepath.SkipDir
		case entry.Type().IsRegular() && strings.HasSuffix(path, suffix):
			found = append(found, path)
		}
		return nil
	}))
	if len(found) == 0 {
		t.Fatalf("no file in %s ends in %s", v.src, suffix)
	}
	return found
}

const executorPath = "/usr/lib/accelgate/bin/container-executor"

// onRelease runs body as an Isolated test with the release installed under /usr.
func onRelease(t *testing.T, mode testrig.Mode, old version, body func(t *testing.T)) {
	t.Helper()
	testrig.Isolated(t, mode, func(t *testing.T) {
		testrig.Overlay(t, "/usr")
		for _, dir := range []string{"/etc/accelgate", "/etc/hadoop", "/etc/cdi", "/etc/docker", "/var/lib/accelgate"} {
			testrig.Check(t, os.RemoveAll(dir))
		}
		old.install(t)
		body(t)
	})
}

func eachInstalledRelease(t *testing.T, body func(t *testing.T, old version)) {
	t.Helper()
	eachRelease(t, func(t *testing.T, old version) {
		onRelease(t, testrig.V2, old, func(t *testing.T) { body(t, old) })
	})
}

// install replaces the programs by rename, as a package upgrade does. Running processes keep their old program.
func (v version) install(t *testing.T) {
	t.Helper()
	for _, path := range []string{"/usr/bin/accelgate", "/usr/bin/accelgate-hook", "/usr/bin/accelgate-runtime", executorPath} {
		testrig.CopyFile(t, v.program(filepath.Base(path)), path+".new")
		if path == executorPath {
			testrig.Check(t, errors.Join(os.Chown(path+".new", 0, hadoopGID), unix.Chmod(path+".new", 0o6050)))
		}
		testrig.Check(t, os.Rename(path+".new", path))
	}
}

func upgrade(t *testing.T) { today(t).install(t) }

// command prepares a call. With SUDO_UID, `accelgate run` would act for whoever typed sudo make test.
func command(program string, args ...string) *exec.Cmd {
	c := exec.Command(program, args...)
	c.Env = slices.DeleteFunc(os.Environ(), func(v string) bool {
		return strings.HasPrefix(v, "SUDO_") || strings.HasPrefix(v, "HADOOP_")
	})
	return c
}

// accelgate runs the installed accelgate.
func accelgate(t *testing.T, args ...string) testrig.Result {
	t.Helper()
	return testrig.Finish(t, command("/usr/bin/accelgate", args...))
}

func (v version) run(t *testing.T, program string, args ...string) testrig.Result {
	t.Helper()
	return testrig.Finish(t, command(v.program(program), args...))
}

func sameExit(t *testing.T, old, now testrig.Result) {
	t.Helper()
	if old.Code != now.Code {
		t.Errorf("the exit code changed\nthe release: %s\ntoday: %s", old, now)
	}
}

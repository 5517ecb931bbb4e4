// Package testrig runs the built programs against the real kernel, runtimes and engines.
// It needs root, and what `make test-deps` fetches. Whatever a function makes or
// starts is removed when the test ends.
//
//	rig.EachMode(t, func(t *testing.T) {
//		host := rig.NewHost(t, 2, 1) // gpu0, gpu1, fpga0
//		bundle := rig.NewBundle(t, rig.Busybox(t), host.Probe()...)
//		bundle.Setenv("ACCELGATE_DEVICES=gpu=1")
//		host.CheckProbe(t, rig.Wrapper(t).Run(t, bundle).Must(t), "gpu1")
//	})
package testrig

import (
	"os"
	"path/filepath"
	"testing"

	"github.com/moby/sys/mountinfo"
	"golang.org/x/sys/unix"
)

// Cache is where the scripts in scripts/test-deps.d leave what they fetch.
const Cache = "/var/cache/accelgate-test"

// Check ends the test on an error.
func Check(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// Dir makes a directory that, unlike t.TempDir, everyone can enter and the product trusts:
// it and its parents are owned by root and not writable by group or others.
// Device nodes and setuid programs work in it.
func Dir(t testing.TB) string {
	t.Helper()
	parent := os.Getenv(scratchEnv)
	if parent == "" {
		parent = filepath.Join(Cache, "tmp")
	}
	if os.Geteuid() != 0 {
		t.Fatal("this test needs root; run sudo make test")
	}
	Check(t, os.MkdirAll(parent, 0o755))
	dir, err := os.MkdirTemp(parent, "")
	Check(t, err)
	Check(t, os.Chmod(dir, 0o755))
	if !isolated() { // otherwise it goes with its parent, once the namespace's mounts are gone
		t.Cleanup(func() { removeTree(t, dir) })
	}
	return dir
}

// removeTree unmounts first, so that it never deletes through a bind mount.
func removeTree(t testing.TB, dir string) {
	mounts, err := mountinfo.GetMounts(mountinfo.PrefixFilter(dir))
	Check(t, err)
	for i := range mounts {
		Check(t, unix.Unmount(mounts[len(mounts)-1-i].Mountpoint, unix.MNT_DETACH))
	}
	Check(t, os.RemoveAll(dir))
}

// WriteFile writes a file, and makes the directories above it.
func WriteFile(t testing.TB, path, content string, mode os.FileMode) {
	t.Helper()
	Check(t, os.MkdirAll(filepath.Dir(path), 0o755))
	Check(t, os.WriteFile(path, []byte(content), mode))
	Check(t, os.Chmod(path, mode))
}

// ReadFile returns a file's text.
func ReadFile(t testing.TB, path string) string {
	t.Helper()
	content, err := os.ReadFile(path)
	Check(t, err)
	return string(content)
}

// CopyFile copies a file with its mode, and makes the directories above the copy.
func CopyFile(t testing.TB, from, to string) {
	t.Helper()
	Check(t, os.MkdirAll(filepath.Dir(to), 0o755))
	// In a child: a descriptor of ours, caught by a parallel fork, would make the copy "text file busy".
	Run(t, "cp", "--preserve=mode", "--", from, to).Must(t)
}

// FillDisk fills the file system that holds dir, which should be a small Tmpfs. The result frees it again.
func FillDisk(t testing.TB, dir string) (free func()) {
	t.Helper()
	var disk unix.Statfs_t
	Check(t, unix.Statfs(dir, &disk))
	if disk.Type != unix.TMPFS_MAGIC {
		t.Fatalf("%s is on a real disk", dir)
	}
	filler := filepath.Join(dir, "filler")
	Check(t, os.WriteFile(filler, make([]byte, disk.Bavail*uint64(disk.Bsize)), 0o600))
	return func() { Check(t, os.Remove(filler)) }
}

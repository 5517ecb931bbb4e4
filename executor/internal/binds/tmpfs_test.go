package binds

import (
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"
	"testing"

	"accelgate/internal/testrig"
)

const tenant = 4002

func TestASourceCannotBeSwappedAfterItsCheck(t *testing.T) {
	testrig.Isolated(t, testrig.CurrentMode(), func(t *testing.T) {
		allowed, secret := testrig.Dir(t), testrig.Dir(t)
		testrig.WriteFile(t, allowed+"/source/file", "checked", 0o644)
		testrig.WriteFile(t, secret+"/file", "secret", 0o644)
		testrig.Check(t, os.Chown(allowed, tenant, tenant))
		tmpfs, err := MountTmpfs(testrig.Dir(t) + "/tmpfs")
		testrig.Check(t, err)
		pinned, _, err := tmpfs.Pin(Policy{Writable: []string{allowed}}, allowed+"/source", true)
		testrig.Check(t, err)

		testrig.Check(t, os.Rename(allowed+"/source", allowed+"/moved"))
		testrig.Check(t, os.Symlink(secret, allowed+"/source"))
		if got := testrig.ReadFile(t, pinned+"/file"); got != "checked" {
			t.Errorf("the runtime would mount %q", got)
		}
		testrig.Check(t, RemoveTmpfs(tmpfs.Dir))
		testrig.ReadFile(t, allowed+"/moved/file")
	})
}

func TestOnlyRootsLinksWidenAnEntry(t *testing.T) {
	entry, target := testrig.Dir(t)+"/entry", testrig.Dir(t)
	testrig.Check(t, os.Symlink(target, entry))
	policy := Policy{ReadOnly: []string{entry}}
	source, err := policy.open(entry, false)
	testrig.Check(t, err)
	defer source.Close()
	testrig.Check(t, os.Chown(filepath.Dir(entry), tenant, tenant))
	if source, err := policy.open(entry, false); err == nil {
		t.Errorf("%s was allowed", source.Name())
	}
}

// A process can mount what it likes in a mount namespace of its own, under a path that the policy allows.
func TestASourceInAnotherMountNamespaceIsRefused(t *testing.T) {
	testrig.Isolated(t, testrig.CurrentMode(), func(t *testing.T) {
		allowed, secret := testrig.Dir(t), testrig.Dir(t)
		testrig.Check(t, os.Mkdir(allowed+"/source", 0o755))
		other := exec.Command("sh", "-c", `mount --bind "$0" "$1" && echo mounted && exec sleep 600`, secret, allowed+"/source")
		other.SysProcAttr = &syscall.SysProcAttr{Unshareflags: syscall.CLONE_NEWNS}
		process := testrig.Start(t, other)
		testrig.Eventually(t, "the mount", func() bool { return process.Output() != "" || process.Ended() })
		tmpfs, err := MountTmpfs(testrig.Dir(t) + "/tmpfs")
		testrig.Check(t, err)
		defer func() { testrig.Check(t, RemoveTmpfs(tmpfs.Dir)) }()
		source := fmt.Sprintf("/proc/%d/root%s/source", process.Pid(), allowed)
		for _, owner := range []int{0, tenant} { // a source is pinned only below a tenant's directory
			testrig.Check(t, os.Chown(allowed, owner, owner))
			pinned, _, err := tmpfs.Pin(Policy{Writable: []string{allowed}}, source, true)
			if err == nil || !strings.Contains(err.Error(), "another mount namespace") {
				t.Errorf("below a directory of uid %d: got %q, %v", owner, pinned, err)
			}
		}
	})
}

func TestEachContainerHasItsOwnLock(t *testing.T) {
	dir := testrig.Dir(t)
	first, err := LockContainer(dir, "container_1_1_1_1")
	testrig.Check(t, err)
	other, err := LockContainer(dir, "container_1_1_1_2")
	testrig.Check(t, err)
	defer other.Close()
	if _, err := LockContainer(dir, "container_1_1_1_1"); !errors.Is(err, ErrRunning) {
		t.Errorf("a second lock: %v", err)
	}
	testrig.Check(t, first.Close())
	again, err := LockContainer(dir, "container_1_1_1_1")
	testrig.Check(t, err)
	testrig.Check(t, again.Close())
}

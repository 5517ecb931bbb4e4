package rmtree

import (
	"errors"
	"fmt"
	"os"
	"strings"
	"testing"

	"golang.org/x/sys/unix"

	"accelgate/internal/sys/safefs"
	"accelgate/internal/testrig"
)

func empty(t *testing.T, parent, name string) error {
	t.Helper()
	dir, err := safefs.OpenDirFollowing(parent)
	testrig.Check(t, err)
	defer dir.Close()
	return Empty(dir.Fd(), name)
}

func wantEntries(t *testing.T, dir string, want int) {
	t.Helper()
	if entries, err := os.ReadDir(dir); err != nil || len(entries) != want {
		t.Errorf("%s has %d entries (%v), want %d", dir, len(entries), err, want)
	}
}

func TestAWideAndDeepTreeIsEmptied(t *testing.T) {
	base := t.TempDir()
	for i := range 2*namesPerBatch + 1 {
		testrig.WriteFile(t, fmt.Sprint(base, "/tree/wide/", i, "/file"), "", 0o600)
	}
	testrig.WriteFile(t, base+"/tree"+strings.Repeat("/d", 3*maxDepth)+"/file", "", 0o600)
	testrig.Check(t, empty(t, base, "tree"))
	wantEntries(t, base+"/tree", 0)
}

func TestNoLinkIsFollowed(t *testing.T) {
	base := t.TempDir()
	testrig.WriteFile(t, base+"/outside/file", "", 0o600)
	testrig.Check(t, errors.Join(os.Mkdir(base+"/tree", 0o700), os.Symlink("../outside", base+"/tree/link"), os.Symlink("outside", base+"/link")))
	testrig.Check(t, empty(t, base, "tree"))
	if empty(t, base, "link") == nil {
		t.Error("a link was taken for the directory")
	}
	wantEntries(t, base+"/tree", 0)
	wantEntries(t, base+"/outside", 1)
}

// A bind mount from the same filesystem has its parent's device number.
func TestNoMountIsEntered(t *testing.T) {
	testrig.Isolated(t, testrig.CurrentMode(), func(t *testing.T) {
		base := testrig.Dir(t)
		testrig.WriteFile(t, base+"/outside/file", "", 0o600)
		testrig.WriteFile(t, base+"/tree/file", "", 0o600)
		testrig.Check(t, os.Mkdir(base+"/tree/mount", 0o700))
		testrig.Check(t, unix.Mount(base+"/outside", base+"/tree/mount", "", unix.MS_BIND, ""))
		if err := empty(t, base, "tree"); !errors.Is(err, unix.EBUSY) {
			t.Errorf("with a mount below: %v", err)
		}
		if err := empty(t, base+"/tree", "mount"); !errors.Is(err, unix.EBUSY) {
			t.Errorf("with a mount on the named directory: %v", err)
		}
		wantEntries(t, base+"/tree", 1)
		wantEntries(t, base+"/outside", 1)
	})
}

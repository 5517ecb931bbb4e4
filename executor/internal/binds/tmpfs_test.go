package binds

import (
	"os"
	"path/filepath"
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
		pinned, err := tmpfs.Pin(Policy{Writable: []string{allowed}}, allowed+"/source", true)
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
	source, err := policy.Open(entry, false)
	testrig.Check(t, err)
	defer source.Close()
	testrig.Check(t, os.Chown(filepath.Dir(entry), tenant, tenant))
	if source, err := policy.Open(entry, false); err == nil {
		t.Errorf("%s was allowed", source.Path)
	}
}

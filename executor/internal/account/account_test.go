package account

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"accelgate/config"
	"accelgate/internal/testrig"
)

const passwd = `root:x:0:0::/:/bin/sh
toor:x:0:0::/:/bin/sh
service:x:400:400::/:/bin/sh
nobody:x:99:99::/:/bin/sh
hdfs:x:64101:64100::/:/bin/sh
alice:x:64201:64201::/:/bin/sh
minusone:x:4294967295:64201::/:/bin/sh
badgroup:x:64203:4294967295::/:/bin/sh
`

func TestAuthorize(t *testing.T) {
	testrig.Isolated(t, testrig.CurrentMode(), func(t *testing.T) {
		testrig.WriteFile(t, "/etc/passwd", passwd, 0o644)
		testrig.WriteFile(t, "/etc/group", "alice:x:64201:alice\nlab:x:64300:alice\n", 0o644)
		policy := config.DefaultExecutor()
		policy.AllowedSystemUsers = []string{"nobody", "root", "toor"}
		// With a service before files, every lookup goes through getent.
		for _, sources := range []string{"files", "absent files"} {
			testrig.WriteFile(t, "/etc/nsswitch.conf", "passwd: "+sources+"\ngroup: "+sources+"\n", 0o644)
			for name, want := range map[string]string{
				"alice": "{alice {64201 64201 [64201 64300]}} <nil>", "nobody": "{nobody {99 99 [99]}} <nil>",
				"root": "never run as root", "toor": "never run as root", "hdfs": "banned", "service": "below the minimum",
				"64201": "not a number", "carol": "is not known", "minusone": "not a usable id", "badgroup": "not a usable id",
			} {
				if user, err := Authorize(name, &policy); !strings.Contains(fmt.Sprint(user, err), want) {
					t.Errorf("%s, from %s: got %v, %v; want %s", name, sources, user, err, want)
				}
			}
			if gid, err := GroupID("lab"); gid != 64300 || err != nil {
				t.Errorf("lab, from %s: got %d, %v", sources, gid, err)
			}
		}
	})
}

// wantIDs compares the kernel's view of every thread.
func wantIDs(t *testing.T, want string) {
	t.Helper()
	threads, _ := filepath.Glob("/proc/self/task/*/status")
	if len(threads) < 2 {
		t.Fatalf("found the threads %q", threads)
	}
	for _, thread := range threads {
		if status := strings.Join(strings.Fields(testrig.ReadFile(t, thread)), " "); !strings.Contains(status, want) {
			t.Errorf("want %q in %s", want, status)
		}
	}
}

func TestAsHasOnlyTheUsersRightsAndReturnsToRoot(t *testing.T) {
	testrig.Isolated(t, testrig.CurrentMode(), func(t *testing.T) {
		secret := testrig.Dir(t) + "/secret"
		testrig.WriteFile(t, secret, "", 0o660)
		err := Identity{UID: 64201, GID: 64202, Groups: []int{64300}}.As(func() error {
			wantIDs(t, "Uid: 0 64201 0 64201 Gid: 64202 64202 64202 64202")
			wantIDs(t, "Groups: 64300 NS")
			_, err := os.ReadFile(secret)
			return err
		})
		if !errors.Is(err, fs.ErrPermission) {
			t.Errorf("reading root's file: %v", err)
		}
		wantIDs(t, "Uid: 0 0 0 0 Gid: 0 0 0 0")
		wantIDs(t, "Groups: NS")
	})
}

func TestAfterBecomeBeforeThereIsNoWayBackToRoot(t *testing.T) {
	testrig.Isolated(t, testrig.CurrentMode(), func(t *testing.T) {
		user, manager := Identity{UID: 64201, GID: 64201}, Identity{UID: 64100}
		testrig.Check(t, user.BecomeBefore(manager))
		wantIDs(t, "Uid: 64201 64201 64100 64201")
		if BecomeRoot() == nil || (Identity{}).Resume() == nil {
			t.Fatal("became root again")
		}
		testrig.Check(t, manager.Resume())
		wantIDs(t, "Uid: 64100 64100 64100 64100")
		wantIDs(t, "CapPrm: 0000000000000000")
	})
}

package driverfiles

import (
	"crypto/rand"
	"os"
	"os/exec"
	"slices"
	"testing"
	"time"

	"accelgate/internal/testrig"
)

func TestAnEndlessMountTableIsReadOnlyToItsLimits(t *testing.T) {
	if table, err := readTable("/dev/zero", time.Now().Add(time.Hour)); err != nil || len(table) != maxTableBytes+4096 {
		t.Error(len(table), err)
	}
	if table, err := readTable("/dev/zero", time.Now()); err != nil || len(table) > 0 {
		t.Error(len(table), err)
	}
}

// The first process of a mount namespace may be in a chroot, from which it sees none of the mounts that a later one does.
func TestAMountOutsideAChrootIsFound(t *testing.T) {
	snapshot, point, jail := testrig.Dir(t)+"/snapshot-"+rand.Text(), testrig.Dir(t), testrig.Busybox(t)
	testrig.Check(t, os.Mkdir(snapshot, 0o755))
	const script = `mount --bind "$1" "$2" || exit
		(while [ -e /proc/$$ ]; do sleep 0.1; done) &
		exec chroot "$3" sh -c 'touch /ready; exec sleep 600'`
	testrig.Start(t, exec.Command("unshare", "--mount", "sh", "-c", script, "sh", snapshot, point, jail))
	testrig.Eventually(t, "the chroot", func() bool { _, err := os.Stat(jail + "/ready"); return err == nil })
	if left := unmounted([]string{snapshot, snapshot + "-other"}); !slices.Equal(left, []string{snapshot + "-other"}) {
		t.Errorf("these count as unmounted: %q", left)
	}
}

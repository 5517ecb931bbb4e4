package cgroup

import (
	"os/exec"
	"testing"

	"accelgate/internal/testrig"
)

// This is the path for kernels without cgroup.kill.
func TestOneRoundOfKillsEndsAForkingProcess(t *testing.T) {
	testrig.Isolated(t, testrig.V2, func(t *testing.T) {
		group, _ := newGroup(t)
		const forker = "for i in $(seq 2000); do sleep 1000 & done >/dev/null 2>&1; wait"
		testrig.Start(t, exec.Command("sh", "-c", joinAndRun, group.Dir, "sh", "-c", forker))
		testrig.Eventually(t, "the first forks", func() bool { members, _ := Members(group.Dir); return len(members) > 20 })
		killByPid(group.Dir)
		testrig.Eventually(t, "the cgroup to empty", func() bool { return !Populated(group.Dir) })
		if frozen := testrig.ReadFile(t, group.Dir+"/cgroup.freeze"); frozen != "0\n" {
			t.Errorf("cgroup.freeze is left at %q", frozen)
		}
	})
}

func TestVersion(t *testing.T) {
	inBothVersions(t, func(t *testing.T) {
		group, _ := newGroup(t)
		want := map[testrig.Mode]int{testrig.V1: 1, testrig.V2: 2}[testrig.CurrentMode()]
		if got := []int{Version(group.Dir), Version("/proc"), Version(group.Dir + "/absent")}; got[0] != want || got[1]+got[2] != 0 {
			t.Errorf("got %v, want %d for the cgroup and 0 for the others", got, want)
		}
	})
}

package executor_test

import (
	"testing"

	"golang.org/x/sys/unix"

	"accelgate/internal/testrig"
)

func TestMountCgroupsCoversOnlyDirectoriesMeantForIt(t *testing.T) {
	testrig.Isolated(t, testrig.V1, func(t *testing.T) {
		n, own := newNode(t), testrig.Cgroup(t)
		n.configure("feature.mount-cgroup.enabled=true\n[cgroups]\nroot=" + n.dir + "/cgroups\n")
		for _, test := range []struct {
			dir         string
			owner, code int
		}{
			{"/cgroups/freezer", 0, 0}, {"/yarns", yarn, 0},
			{"/sudoers.d", 0, 3}, {"/cgroups-other", 0, 3}, {"/alices", alice, 3},
		} {
			point := n.mkdir(n.dir+test.dir, test.owner, 0o755)
			result := n.call("--mount-cgroups", own+"/yarn", "freezer="+point)
			if mounted := unix.Unmount(point, 0) == nil; mounted != (test.code == 0) || result.Code != test.code {
				t.Errorf("%s, of uid %d: mounted is %v, want exit %d: %s", test.dir, test.owner, mounted, test.code, result)
			}
		}
	})
}

package yarn

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"accelgate/internal/testrig"
)

// The accounts, which exist only in the Isolated test. Each has a group of its own name.
const (
	Daemons     = "yarn"    // runs both daemons; its group is Group
	Runner      = "runner"  // runs every job, unless limit-users is false
	Tenant      = "tenant1" // submits, unless a Job names another; also in ExtraGroup
	OtherTenant = "tenant2"
)

// The groups that are not named after an account.
const (
	Group      = "hadoop"
	ExtraGroup = "research"
)

// ID is the uid and gid of an account, or the gid of a group.
func ID(name string) int {
	return map[string]int{Daemons: 4000, Group: 4000, Runner: 4001, Tenant: 4002, OtherTenant: 4003, ExtraGroup: 4010}[name]
}

func addAccounts(t testing.TB, homes string) {
	t.Helper()
	users := ""
	groups := fmt.Sprintf("%s:x:%d:\n%s:x:%d:%s\n", Group, ID(Group), ExtraGroup, ID(ExtraGroup), Tenant)
	for _, name := range []string{Daemons, Runner, Tenant, OtherTenant} {
		users += fmt.Sprintf("%s:x:%d:%[2]d::%s/%[1]s:/bin/bash\n", name, ID(name), homes)
		if name != Daemons {
			groups += fmt.Sprintf("%s:x:%d:\n", name, ID(name))
		}
		mkdirFor(t, homes+"/"+name, name)
	}
	hostname, err := os.Hostname()
	testrig.Check(t, err)
	// Ours come first, so that they win on a host that has the same names.
	for file, lines := range map[string]string{
		"/etc/passwd": users, "/etc/group": groups, "/etc/hosts": "127.0.0.1 localhost " + hostname + "\n",
	} {
		testrig.WriteFile(t, file, lines+testrig.ReadFile(t, file), 0o644)
	}
}

func mkdirFor(t testing.TB, dir, account string) {
	t.Helper()
	testrig.Check(t, os.MkdirAll(dir, 0o755))
	testrig.Check(t, os.Chown(dir, ID(account), ID(account)))
}

func install(t testing.TB) {
	t.Helper()
	for _, name := range []string{"accelgate", "accelgate-hook", "accelgate-runtime"} {
		testrig.CopyFile(t, testrig.Program(t, name), "/usr/bin/"+name)
	}
	testrig.CopyFile(t, testrig.Program(t, "container-executor"), Executor)
	testrig.Check(t, os.Chown(Executor, 0, ID(Group)))
	testrig.Check(t, os.Chmod(Executor, 0o050|os.ModeSetuid|os.ModeSetgid))

	shims, err := filepath.Glob(testrig.Root(t) + "/packaging/yarn/*")
	testrig.Check(t, err)
	for _, shim := range shims {
		testrig.WriteFile(t, filepath.Join(Shims, filepath.Base(shim)), testrig.ReadFile(t, shim), 0o755)
	}
}

// makeHierarchy does what an operator does at boot, and returns the NodeManager's cgroups.mount-path.
func (c *Cluster) makeHierarchy(t testing.TB) (mountPath string) {
	t.Helper()
	mountPath = "/sys/fs/cgroup"
	if testrig.CurrentMode() == testrig.V2 {
		mountPath += c.cgroup
	}
	// Docker takes the hierarchy as a path from the top, so it has to lie in the test's cgroup on v2 too.
	c.Hierarchy = strings.TrimPrefix(c.cgroup, "/") + "/hadoop-yarn"
	c.CgroupDir = filepath.Join(mountPath, "devices", c.Hierarchy)
	mkdirFor(t, c.CgroupDir, Daemons)
	return mountPath
}

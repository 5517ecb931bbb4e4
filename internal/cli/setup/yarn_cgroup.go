package setup

import (
	"cmp"
	"errors"
	"fmt"
	"os"
	"os/user"
	"path"
	"path/filepath"
	"strconv"

	"accelgate/config"
	"accelgate/internal/hadoop/hadoopconf"
	"accelgate/internal/hadoop/nodemanager"
	"accelgate/internal/sys/safefs"
)

// planCgroup has the NodeManager and the executor agree on a cgroup, and creates it now and at each boot.
func (y *yarnSetup) planCgroup() error {
	if len(y.modules()) == 0 {
		return nil
	}
	root, hierarchy := y.get(hadoopconf.KeyCgroupMountPath).Trimmed(), y.settings().Hierarchy()
	if root = cmp.Or(root, nodemanager.DevicesMountParent()); root == "" {
		root = nodemanager.CgroupRoot // on cgroup v2, the NodeManager finds no controller unless it is told where
		if err := y.set(hadoopconf.KeyCgroupMountPath, root); err != nil {
			return err
		}
	}
	if !filepath.IsLocal(hierarchy) || filepath.Clean(hierarchy) == "." {
		return fmt.Errorf("%s is %q, which is no cgroup of the NodeManager's own; set it to %s",
			hadoopconf.KeyCgroupHierarchy, hierarchy, nodemanager.DefaultHierarchy)
	}
	same := func(ours, theirs string) bool { return ours != "" && path.Clean("/"+ours) == path.Clean("/"+theirs) }
	err := errors.Join(
		y.setPolicy("cgroups.root", root, func(e config.Executor) bool { return same(e.Cgroups.Root, root) }),
		y.setPolicy("cgroups.hierarchy", hierarchy, func(e config.Executor) bool { return same(e.Cgroups.Hierarchy, hierarchy) }),
	)
	if err != nil || y.settings().IsTrue(hadoopconf.KeyCgroupMount) { // the NodeManager then has the executor create it
		return err
	}
	dir := filepath.Join(root, "devices", hierarchy)
	if !nodemanager.OnCgroupFS(dir) {
		y.note("%q is not on a cgroup file system, so it was not created; correct %s", dir, hadoopconf.KeyCgroupMountPath)
		return nil
	}
	return y.planCgroupDir(dir)
}

func (y *yarnSetup) planCgroupDir(dir string) error {
	tmpfiles := y.path(nodemanager.TmpfilesPath)
	if info, err := os.Stat(dir); err == nil && nodemanager.WritableByNonRoot(dir) && y.options.User == "" {
		uid, gid := nodemanager.Owners(dir)
		return y.planWholeFile(tmpfiles, nodemanager.TmpfilesLine(dir, info.Mode().Perm(), strconv.Itoa(uid), strconv.Itoa(gid))+"\n")
	}
	name := cmp.Or(y.options.User, y.settings().Account())
	account, err := user.Lookup(name)
	if err != nil && y.options.User == "" && !y.options.Schedule {
		y.note("this host has no account %q, so %s was not created; name the NodeManager's account with --user", name, dir)
		return nil
	} else if err != nil {
		return fmt.Errorf("the NodeManager's account %q: %w; create it, or name another with --user", name, err)
	}
	group, err := user.LookupGroup(y.groupName())
	if err != nil {
		return err
	}
	uid, _ := strconv.Atoi(account.Uid) // numbers on Linux
	gid, _ := strconv.Atoi(group.Gid)
	if owner, _ := nodemanager.Owners(dir); owner != uid || !exists(dir) {
		if y.changes.willCreate(dir); owner == 0 && exists(dir) {
			y.changes.Chowned = append(y.changes.Chowned, dir)
		}
		y.Steps = append(y.Steps, Step{Change: fmt.Sprintf("give the cgroup %s to %s:%s", dir, name, group.Name), Apply: func() error {
			if err := safefs.MkdirAll(dir); err != nil {
				return err
			}
			return os.Chown(dir, uid, gid)
		}})
	}
	// By number, since systemd-tmpfiles runs before LDAP or SSSD can resolve a name.
	return y.planWholeFile(tmpfiles, nodemanager.TmpfilesLine(dir, 0o755, account.Uid, group.Gid)+"\n")
}

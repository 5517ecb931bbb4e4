package executor

import (
	"errors"
	"fmt"
	"slices"
	"strings"

	"golang.org/x/sys/unix"

	"accelgate/executor/internal/account"
	"accelgate/executor/internal/exit"
	"accelgate/executor/internal/job"
	"accelgate/internal/sys/cgroup"
	"accelgate/internal/sys/safefs"
)

// mountCgroups mounts v1 controllers on empty directories, and gives the NodeManager its hierarchy in each.
func mountCgroups(n *job.Node, args []string) error {
	if err := job.Require(n.Policy.Features.MountCgroup, "feature.mount-cgroup.enabled"); err != nil {
		return err
	}
	if len(args) < 2 {
		return exit.Arguments.Errorf("--mount-cgroups takes HIERARCHY CONTROLLER=PATH...")
	}
	// The top of a hierarchy is never given to the NodeManager, because its release_agent names a program that runs as root.
	hierarchy := strings.Split(strings.Trim(args[0], "/"), "/")
	for _, name := range hierarchy {
		if err := safefs.CheckName(name); err != nil {
			return exit.UnknownCommand.Errorf("hierarchy %q: %w", args[0], err)
		}
	}
	for _, pair := range args[1:] {
		controllers, path, _ := strings.Cut(pair, "=")
		if err := mountControllers(n, controllers, path, hierarchy); err != nil {
			return fmt.Errorf("mount %.300q: %w", pair, err)
		}
	}
	return nil
}

func mountControllers(n *job.Node, controllers, unsafePath string, hierarchy []string) error {
	known := strings.Fields("blkio cpu cpuacct cpuset devices freezer hugetlb memory net_cls net_prio perf_event pids")
	for controller := range strings.SplitSeq(controllers, ",") {
		if !slices.Contains(known, controller) {
			return exit.UnknownCommand.Errorf("the controllers are %s", strings.Join(known, ", "))
		}
	}
	parent, name, err := safefs.OpenParent(unsafePath)
	if err != nil {
		return exit.UnknownCommand.Wrap(err)
	}
	defer parent.Close()
	point, err := parent.Enter(name)
	if err != nil {
		return exit.UnknownCommand.Wrap(err)
	}
	defer point.Close()
	if err := checkMountPoint(n, point); err != nil {
		return exit.UnknownCommand.Wrap(err)
	}
	err = unix.Mount("none", point.Handle(), "cgroup", unix.MS_NOSUID|unix.MS_NODEV|unix.MS_NOEXEC, controllers)
	if errors.Is(err, unix.EBUSY) {
		return nil // already mounted with a different set of controllers; Hadoop ignores this too
	} else if err != nil {
		return err
	}
	if err := delegate(n.Manager, parent, name, hierarchy); err != nil {
		return errors.Join(err, unix.Unmount(point.Handle(), unix.MNT_DETACH))
	}
	return nil
}

// checkMountPoint keeps the NodeManager from having root cover an arbitrary empty directory, such as /etc/sudoers.d.
func checkMountPoint(n *job.Node, point *safefs.Dir) error {
	stat, err := point.Stat()
	if err != nil {
		return err
	}
	within := func(root string) bool {
		return root != "" && strings.HasPrefix(point.Path()+"/", safefs.Resolve(root)+"/")
	}
	if !within("/sys/fs/cgroup") && !within(n.Policy.Cgroups.Root) && int(stat.Uid) != n.Manager.UID {
		return fmt.Errorf("the directory is outside the cgroup root, and the NodeManager does not own it; "+
			"set root in [cgroups] of %s to the NodeManager's cgroups.mount-path", n.PolicyFile)
	}
	names, err := point.Names()
	if err == nil && len(names) > 0 {
		return errors.New("the directory is not empty; name an empty one, or turn cgroups.mount off")
	}
	return err
}

// delegate creates the hierarchy and gives it to the NodeManager. If it exists, the NodeManager must own it already.
func delegate(manager account.Identity, parent *safefs.Dir, name string, hierarchy []string) error {
	top, err := parent.Enter(name)
	if err != nil {
		return err
	}
	defer top.Close()
	if cgroup.VersionOf(top.Fd()) != 1 { // the name may refer to another directory by now
		return errors.New("the directory was replaced while it was being mounted")
	}
	if existing, err := top.Enter(hierarchy...); err == nil {
		defer existing.Close()
		if stat, err := existing.Stat(); err != nil || int(stat.Uid) != manager.UID {
			return exit.UnknownCommand.Errorf("%q belongs to uid %d; give it to the NodeManager, or choose another hierarchy",
				existing.Path(), stat.Uid)
		}
		return nil
	}
	dir, err := top.Make(0o755, hierarchy...)
	if err != nil {
		return err
	}
	defer dir.Close()
	files, err := dir.Names()
	for _, file := range files {
		err = errors.Join(err, unix.Fchownat(dir.Fd(), file, manager.UID, manager.GID, unix.AT_SYMLINK_NOFOLLOW))
	}
	return errors.Join(err, dir.Give(manager.UID, manager.GID, 0o750))
}

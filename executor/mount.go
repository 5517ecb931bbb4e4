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
	// The top of a hierarchy is never given away: its release_agent names a program that runs as root.
	hierarchy := strings.Split(strings.Trim(args[0], "/"), "/")
	for _, name := range hierarchy {
		if err := safefs.CheckName(name); err != nil {
			return exit.UnknownCommand.Errorf("hierarchy %q: %w", args[0], err)
		}
	}
	for _, pair := range args[1:] {
		controllers, path, _ := strings.Cut(pair, "=")
		if err := mountControllers(n.Manager, controllers, path, hierarchy); err != nil {
			return fmt.Errorf("mount %.300q: %w", pair, err)
		}
	}
	return nil
}

func mountControllers(manager account.Identity, controllers, unsafePath string, hierarchy []string) error {
	known := []string{"blkio", "cpu", "cpuacct", "cpuset", "devices", "freezer", "hugetlb", "memory", "net_cls", "net_prio", "perf_event", "pids"}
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
	if names, err := point.Names(); err != nil || len(names) > 0 {
		return exit.UnknownCommand.Wrap(errors.Join(errors.New("the directory is not empty; name an empty one, or turn cgroups.mount off"), err))
	}
	err = unix.Mount("none", point.Handle(), "cgroup", unix.MS_NOSUID|unix.MS_NODEV|unix.MS_NOEXEC, controllers)
	if errors.Is(err, unix.EBUSY) {
		return nil // mounted elsewhere with other companions; Hadoop goes on to the next
	} else if err != nil {
		return err
	}
	if err := delegate(manager, parent, name, hierarchy); err != nil {
		return errors.Join(err, unix.Unmount(point.Handle(), unix.MNT_DETACH))
	}
	return nil
}

// delegate makes the hierarchy and gives it to the NodeManager. One that exists must be the NodeManager's already.
func delegate(manager account.Identity, parent *safefs.Dir, name string, hierarchy []string) error {
	top, err := parent.Enter(name)
	if err != nil {
		return err
	}
	defer top.Close()
	// The name may lead elsewhere by now.
	var disk unix.Statfs_t
	if err := unix.Fstatfs(top.Fd(), &disk); err != nil || disk.Type != unix.CGROUP_SUPER_MAGIC {
		return errors.Join(errors.New("the directory was replaced while it was being mounted"), err)
	}
	if existing, err := top.Enter(hierarchy...); err == nil {
		defer existing.Close()
		if stat, err := existing.Stat(); err != nil || int(stat.Uid) != manager.UID {
			return exit.UnknownCommand.Errorf("%q belongs to uid %d; give it to the NodeManager, or choose another hierarchy", existing.Path(), stat.Uid)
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

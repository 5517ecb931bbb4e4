package executor

import (
	"errors"
	"fmt"
	"io/fs"
	"path/filepath"

	"golang.org/x/sys/unix"

	"accelgate/executor/internal/account"
	"accelgate/executor/internal/exit"
	"accelgate/executor/internal/job"
	"accelgate/executor/internal/rmtree"
	"accelgate/internal/sys/safefs"
)

// errParentDenied marks a directory that is empty now, but that its user may not remove from its parent.
var errParentDenied = fmt.Errorf("emptied, but %w", fs.ErrPermission)

// deleteFiles removes PATH, or PATH below each BASE, with the rights of the user.
func deleteFiles(n *job.Node, runAs account.User, _ string, args []string) error {
	if len(args) == 0 || len(args) == 1 && args[0] == "" {
		return exit.NothingToDelete.Errorf("delete takes PATH [BASE...], and got no path")
	}
	targets := args[:1]
	if len(args) > 1 {
		targets = nil
		for _, base := range args[1:] {
			targets = append(targets, base+"/"+args[0]) // not Join, which would hide a ..
		}
	}
	for _, target := range targets {
		if err := safefs.CheckPath(target); err != nil {
			return err
		}
	}
	// A base is the user's directory inside one of the NodeManager's, so only the NodeManager can remove it.
	last := runAs.Identity
	if args[0] == "" {
		last = n.Manager
	}
	if err := runAs.BecomeBefore(last); err != nil {
		return err
	}
	var failures error
	var emptied []string
	for _, target := range targets {
		if err := removeTree(target); errors.Is(err, errParentDenied) {
			emptied = append(emptied, target)
		} else {
			failures = errors.Join(failures, err)
		}
	}
	if err := last.Resume(); err != nil {
		return err
	}
	for _, target := range emptied {
		failures = errors.Join(failures, removeEmptied(target))
	}
	return failures
}

func removeTree(unsafePath string) error {
	parent, name, err := safefs.OpenParent(unsafePath)
	if err == nil {
		defer parent.Close()
		err = removeEntry(parent, name)
	}
	if err == nil || errors.Is(err, fs.ErrNotExist) {
		return nil
	}
	return fmt.Errorf("delete %q: %w", filepath.Clean(unsafePath), err)
}

func removeEntry(parent *safefs.Dir, name string) error {
	if err := safefs.CheckName(name); err != nil {
		return err
	}
	var stat unix.Stat_t
	if err := unix.Fstatat(parent.Fd(), name, &stat, unix.AT_SYMLINK_NOFOLLOW); err != nil {
		return err
	}
	if stat.Mode&unix.S_IFMT != unix.S_IFDIR {
		return unix.Unlinkat(parent.Fd(), name, 0)
	}
	if err := rmtree.Empty(parent.Fd(), name); err != nil {
		return err
	}
	err := parent.RemoveDir(name)
	if errors.Is(err, fs.ErrPermission) {
		return errParentDenied
	}
	return err
}

func removeEmptied(unsafePath string) error {
	parent, name, err := safefs.OpenParent(unsafePath)
	if err != nil {
		return err
	}
	defer parent.Close()
	return parent.RemoveDir(name)
}

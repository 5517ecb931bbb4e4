// Package cgroupdir works on the cgroups that the NodeManager makes. It can write
// their parents, so each is held open and its file system is checked before root writes to it.
package cgroupdir

import (
	"errors"
	"fmt"
	"io/fs"
	"time"

	"golang.org/x/sys/unix"

	"accelgate/internal/sys/cgroup"
	"accelgate/internal/sys/safefs"
)

const (
	killDeadline = 10 * time.Second
)

// Group is a held cgroup.
type Group struct {
	*safefs.Dir
	V2    bool
	Owner int
	Made  time.Time
}

// Open holds the cgroup at a path.
func Open(unsafePath string) (*Group, error) {
	dir, err := safefs.OpenDir(unsafePath)
	if err != nil {
		return nil, err
	}
	var disk unix.Statfs_t
	stat, err := dir.Stat()
	err = errors.Join(err, unix.Fstatfs(dir.Fd(), &disk))
	if err == nil && disk.Type != unix.CGROUP_SUPER_MAGIC && disk.Type != unix.CGROUP2_SUPER_MAGIC {
		err = fmt.Errorf("%q is not a cgroup; check the NodeManager's cgroups.mount-path", unsafePath)
	}
	if err != nil {
		dir.Close()
		return nil, err
	}
	return &Group{dir, disk.Type == unix.CGROUP2_SUPER_MAGIC, int(stat.Uid), time.Unix(stat.Mtim.Unix())}, nil
}

// Join moves a process in, with all its threads.
func (g *Group) Join(pid int) error { return g.named(cgroup.Join(g.Handle(), pid)) }

// Members lists the processes in the cgroup itself.
func (g *Group) Members() ([]int, error) { return cgroup.Members(g.Handle()) }

// Kill ends every member, and returns when none is left.
func (g *Group) Kill() error { return g.named(cgroup.KillAll(g.Handle(), killDeadline)) }

func (g *Group) named(err error) error {
	if err != nil {
		return fmt.Errorf("cgroup %q: %w", g.Path(), err)
	}
	return nil
}

// Remove removes an empty cgroup. One that is gone is no error.
func Remove(unsafePath string) error {
	parent, name, err := safefs.OpenParent(unsafePath)
	if errors.Is(err, fs.ErrNotExist) {
		return nil
	} else if err != nil {
		return err
	}
	defer parent.Close()
	return parent.RemoveDir(name)
}

package confine

import (
	"errors"
	"fmt"
	"io/fs"
	"time"

	"accelgate/devices"
	"accelgate/internal/sys/cgroup"
	"accelgate/internal/sys/safefs"
)

// openCgroup is a cgroup that the NodeManager made. That account can write the parent directory,
// so the cgroup is kept open, and its file system is checked before root writes to it.
type openCgroup struct {
	*safefs.Dir
	v2    bool
	owner int
	made  time.Time
}

func openCgroupAt(unsafePath string) (*openCgroup, error) {
	dir, err := safefs.OpenDir(unsafePath)
	if err != nil {
		return nil, err
	}
	stat, err := dir.Stat()
	version := cgroup.VersionOf(dir.Fd())
	if err == nil && version == 0 {
		err = fmt.Errorf("%q is not a cgroup; check the NodeManager's cgroups.mount-path", unsafePath)
	}
	if err != nil {
		dir.Close()
		return nil, err
	}
	return &openCgroup{dir, version == 2, int(stat.Uid), time.Unix(stat.Mtim.Unix())}, nil
}

func (g *openCgroup) join(pid int) error { return g.wrap(cgroup.Join(g.Handle(), pid)) }

func (g *openCgroup) kill(timeout time.Duration) error {
	return g.wrap(cgroup.KillAll(g.Handle(), timeout))
}

func (g *openCgroup) deny(numbers []Number) error {
	nodes := make([]devices.Node, len(numbers))
	for i, n := range numbers {
		nodes[i] = devices.Node{Major: n.Major, Minor: n.Minor, Block: n.Block}
	}
	dir, err := g.Reopen()
	if err != nil {
		return err
	}
	defer dir.Close()
	return cgroup.Deny(dir, nodes)
}

func (g *openCgroup) wrap(err error) error {
	if err != nil {
		return fmt.Errorf("cgroup %q: %w", g.Path(), err)
	}
	return nil
}

// remove removes the cgroup if it is empty. One that is gone is no error.
func (g *openCgroup) remove() error {
	parent, name, err := safefs.OpenParent(g.Path())
	if errors.Is(err, fs.ErrNotExist) {
		return nil
	} else if err != nil {
		return err
	}
	defer parent.Close()
	return parent.RemoveDir(name)
}

package job

import (
	"cmp"
	"errors"
	"fmt"
	"os"

	"golang.org/x/sys/unix"

	"accelgate/executor/internal/exit"
	"accelgate/internal/sys/safefs"
)

const (
	// sharedMode lets the NodeManager's group read; below a handed-over directory the group is inherited.
	sharedMode = 0o750
	cacheMode  = 0o710
)

// userDirs are the directories that the job's user owns inside the NodeManager's, one for each usable disk.
type userDirs struct {
	users []*safefs.Dir // LOCAL/usercache/USER
	logs  []*safefs.Dir // LOG/APP
}

func (h *userDirs) close() {
	for _, dir := range append(h.users, h.logs...) {
		dir.Close()
	}
}

// handOverDirs is the only part of the set-up that needs root.
func (j *Job) handOverDirs(n *Node) (*userDirs, error) {
	h := &userDirs{}
	for _, local := range j.LocalDirs {
		dir, err := j.handOver(n, local, "usercache", j.User)
		if err != nil {
			h.close()
			return nil, exit.UserSetup.Wrap(err)
		}
		h.users = append(h.users, dir)
	}
	if len(h.users) == 0 {
		return nil, exit.BadLocalDirs.Errorf("no local directory was given; check yarn.nodemanager.local-dirs")
	}
	var failures error
	for _, log := range j.LogDirs {
		dir, err := j.handOver(n, log, j.App)
		if err != nil {
			failures = errors.Join(failures, err)
			continue
		}
		h.logs = append(h.logs, dir)
	}
	if len(h.logs) == 0 {
		h.close()
		return nil, exit.LogDirs.Wrap(errors.Join(errors.New("no log directory is usable; check yarn.nodemanager.log-dirs"), failures))
	}
	return h, nil
}

// handOver creates a directory, as the NodeManager, below one that the NodeManager owns, and chowns it
// to the job's user. Root therefore only ever gives away what the NodeManager already owns.
func (j *Job) handOver(n *Node, unsafeBase string, names ...string) (dir *safefs.Dir, err error) {
	err = n.Manager.As(func() error {
		base, err := safefs.OpenDir(unsafeBase)
		if err != nil {
			return err
		}
		defer base.Close()
		if stat, err := base.Stat(); err != nil || int(stat.Uid) != n.Manager.UID {
			return cmp.Or(err, fmt.Errorf("%q belongs to uid %d; give it to the NodeManager, uid %d", unsafeBase, stat.Uid, n.Manager.UID))
		}
		dir, err = base.Make(0o755, names...)
		return err
	})
	if err != nil {
		return nil, err
	}
	stat, err := dir.Stat()
	if owner := int(stat.Uid); err == nil && owner != n.Manager.UID && owner != j.RunAs.UID {
		err = fmt.Errorf("%q belongs to uid %d, not to %s; remove it", dir.Path(), owner, j.RunAs.Name)
	}
	if err == nil {
		err = dir.Give(j.RunAs.UID, n.Manager.GID, unix.S_ISGID|sharedMode)
	}
	if err != nil {
		dir.Close()
		return nil, err
	}
	return dir, nil
}

// makeOnEach makes a directory on every disk, and returns where it first succeeded: one good disk is enough.
func makeOnEach(parents []*safefs.Dir, mode uint32, names ...string) (string, error) {
	var first string
	var failures error
	for _, parent := range parents {
		dir, err := parent.Make(mode, names...)
		if err != nil {
			failures = errors.Join(failures, err)
			continue
		}
		if first == "" {
			first = dir.Path()
		}
		dir.Close()
	}
	if first == "" {
		return "", failures
	}
	return first, nil
}

// OpenLog opens a file in a container's log directory for appending, as the job's user.
func (j *Job) OpenLog(logDir, name string) (file *os.File, err error) {
	err = j.RunAs.As(func() error {
		dir, err := safefs.OpenDir(logDir)
		if err != nil {
			return err
		}
		defer dir.Close()
		file, err = dir.OpenFile(name, unix.O_WRONLY|unix.O_CREAT|unix.O_APPEND, 0o640)
		return err
	})
	return file, exit.LogDirs.Wrap(err)
}

package isolation

// The NodeManager frees a job's FPGAs some time after the job has ended, and tells no one when.
// But it deletes the exit code file next. So that file gets a second name, which outlasts the
// first: its change time is then the time of the deletion.

import (
	"io/fs"
	"strings"
	"time"

	"golang.org/x/sys/unix"

	"accelgate/executor/internal/job"
	"accelgate/internal/sys/safefs"
)

const (
	// freeingTime is assumed where there is no witness. The NodeManager usually needs a tenth of it.
	freeingTime = 250 * time.Millisecond
	// stampLag covers two ticks, by which the clock that stamps files may trail the one that stamps cgroups.
	stampLag = 25 * time.Millisecond
)

// freedBy is when the NodeManager had surely taken back an ended job's cards.
func (r *record) freedBy() moment {
	if r.Freed == 0 {
		return r.Ended + moment(patience)
	}
	return r.Freed
}

// atWitness does work as the NodeManager, in a directory that is on the exit code's file system and outlasts the application.
func atWitness(n *job.Node, r *record, work func(dir *safefs.Dir, name string) error) error {
	const private = "/nmPrivate/"
	at := strings.LastIndex(r.PidFile, private)
	if at < 0 {
		return fs.ErrNotExist
	}
	return n.Manager.As(func() error {
		dir, err := safefs.OpenDir(r.PidFile[:at+len(private)])
		if err != nil {
			return err
		}
		defer dir.Close()
		return work(dir, r.Container+".ended")
	})
}

// noteEnd sets no witness for a killed job, whose files the NodeManager deletes without waiting for its end.
func (r *record) noteEnd(n *job.Node, killed bool) {
	r.Ended = now()
	r.Freed = r.Ended + moment(freeingTime)
	_ = atWitness(n, r, func(dir *safefs.Dir, name string) error { // a failure leaves the assumed time
		_ = unix.Unlinkat(dir.Fd(), name, 0) // that of an earlier launch
		if killed {
			return nil
		}
		parent, exitCode, err := safefs.OpenParent(job.ExitCodeFile(r.PidFile))
		if err != nil {
			return err
		}
		defer parent.Close()
		if err = unix.Linkat(parent.Fd(), exitCode, dir.Fd(), name, 0); err == nil {
			r.Freed = 0
		}
		return err
	})
}

// noteFreed moves the time from a witness into the record, once there is one.
func (s store) noteFreed(n *job.Node, r *record) error {
	if r.Ended == 0 || r.Freed != 0 {
		return nil
	}
	err := atWitness(n, r, func(dir *safefs.Dir, name string) error {
		var witness unix.Stat_t
		switch err := unix.Fstatat(dir.Fd(), name, &witness, unix.AT_SYMLINK_NOFOLLOW); {
		case err != nil:
			return err
		case witness.Nlink == 1:
			r.Freed = min(moment(witness.Ctim.Nano())+moment(stampLag), r.freedBy())
		case r.Ended.age() > patience:
			r.Freed = r.freedBy()
		default:
			return nil
		}
		return unix.Unlinkat(dir.Fd(), name, 0)
	})
	if err != nil { // as on a failed disk, which must not stop other jobs
		r.Freed = r.freedBy()
	}
	if r.Freed == 0 {
		return nil
	}
	return s.save(r)
}

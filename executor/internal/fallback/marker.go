package fallback

// The NodeManager frees a job's FPGAs some time after the job has ended, and does not report when.
// But the next thing that it does is to delete the exit code file. So the executor makes a hard link
// to that file, the marker. The deletion changes the link count, which sets the marker's change time.

import (
	"io/fs"
	"strings"
	"time"

	"golang.org/x/sys/unix"

	"accelgate/executor/internal/job"
	"accelgate/internal/sys/safefs"
)

const (
	// assumedFreeingTime is used where there is no marker. The NodeManager usually needs a tenth of it.
	assumedFreeingTime = 250 * time.Millisecond
	// clockLag covers two ticks, by which the clock that stamps files may trail the one that stamps cgroups.
	clockLag = 25 * time.Millisecond
)

// Ending is when a job ended, and when the NodeManager freed its FPGAs. It is stored in the job state.
type Ending struct {
	Ended Timestamp
	// Freed is 0 until the marker shows it.
	Freed Timestamp
	// Marked is the marker's own time, without clockLag. Between it and Freed, the FPGAs may or may not have been free.
	Marked Timestamp `json:",omitempty"`
}

// freedBy is the latest time at which the NodeManager is taken to have freed the FPGAs.
func (e Ending) freedBy() Timestamp {
	if e.Freed == 0 {
		return e.Ended + Timestamp(nodeManagerDelay)
	}
	return e.Freed
}

func assumedEnding(ended Timestamp) Ending {
	return Ending{Ended: ended, Freed: ended + Timestamp(assumedFreeingTime)}
}

// mayBeFreeAt reports whether the FPGAs could have been free at a time before freedBy.
func (e Ending) mayBeFreeAt(at Timestamp) bool {
	return e == assumedEnding(e.Ended) || e.Marked != 0 && e.Marked < at
}

// Marker is the hard link of one job. It is kept in nmPrivate, which is on the exit code's
// file system and outlasts the application.
type Marker struct{ Container, PidFile string }

// at does work with the NodeManager's rights.
func (m Marker) at(n *job.Node, work func(dir *safefs.Dir, name string) error) error {
	const private = "/nmPrivate/"
	at := strings.LastIndex(m.PidFile, private)
	if at < 0 {
		return fs.ErrNotExist
	}
	return n.Manager.As(func() error {
		dir, err := safefs.OpenDir(m.PidFile[:at+len(private)])
		if err != nil {
			return err
		}
		defer dir.Close()
		return work(dir, m.Container+".ended")
	})
}

// Set is called when the job has ended. A killed job gets no marker, because the NodeManager
// deletes its files without waiting for its end.
func (m Marker) Set(n *job.Node, killed bool) Ending {
	ending := assumedEnding(Now())
	_ = m.at(n, func(dir *safefs.Dir, name string) error { // a failure leaves the assumed time
		_ = unix.Unlinkat(dir.Fd(), name, 0) // the marker of an earlier launch
		if killed {
			return nil
		}
		parent, exitCode, err := safefs.OpenParent(job.ExitCodeFile(m.PidFile))
		if err != nil {
			return err
		}
		defer parent.Close()
		if err = unix.Linkat(parent.Fd(), exitCode, dir.Fd(), name, 0); err == nil {
			ending.Freed = 0
		}
		return err
	})
	return ending
}

// Check fills in Freed, and removes the marker, once the exit code file has been deleted.
func (m Marker) Check(n *job.Node, e Ending) Ending {
	if e.Ended == 0 || e.Freed != 0 {
		return e
	}
	err := m.at(n, func(dir *safefs.Dir, name string) error {
		var marker unix.Stat_t
		switch err := unix.Fstatat(dir.Fd(), name, &marker, unix.AT_SYMLINK_NOFOLLOW); {
		case err != nil:
			return err
		case marker.Nlink == 1:
			e.Marked = Timestamp(marker.Ctim.Nano())
			e.Freed = min(e.Marked+Timestamp(clockLag), e.freedBy())
		case e.Ended.Age() > nodeManagerDelay:
			e.Freed = e.freedBy()
		default:
			return nil
		}
		return unix.Unlinkat(dir.Fd(), name, 0)
	})
	if err != nil { // for example a failed disk, which must not stop other jobs
		e.Freed = e.freedBy()
	}
	return e
}

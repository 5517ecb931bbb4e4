package isolation

import (
	"errors"
	"io/fs"
	"slices"
	"strings"
	"time"

	"golang.org/x/sys/unix"

	"accelgate/executor/internal/cgroupdir"
	"accelgate/executor/internal/job"
	"accelgate/internal/grant/lease"
	"accelgate/internal/sys/safefs"
)

const (
	// abandonedAfter is far longer than from a module call to the launch, with an FPGA programmed in between.
	abandonedAfter = 15 * time.Minute
	// longestGrace bounds the wait for the NodeManager's SIGKILL.
	longestGrace = time.Minute
)

// AwaitGroup is for a job whose first process died of SIGTERM. The rest of its process
// group keeps the time to shut down that the NodeManager gives it before SIGKILL.
func AwaitGroup(n *job.Node, container string, leader int) {
	group, err := homeOf(n, container)
	if err != nil {
		return
	}
	defer group.Close()
	for begun := time.Now(); time.Since(begun) < longestGrace; time.Sleep(pollInterval) {
		members, _ := group.Members() // Finish reports a failure
		if !slices.ContainsFunc(members, func(pid int) bool { pgid, _ := unix.Getpgid(pid); return pgid == leader }) {
			return
		}
	}
}

// homeOf holds the cgroup that has a launched job's rules.
func homeOf(n *job.Node, container string) (group *cgroupdir.Group, err error) {
	if !hasRecord(n, container) {
		return nil, fs.ErrNotExist
	}
	err = withStore(n, func(s store) error {
		r, err := s.find(container)
		if err != nil {
			return err
		}
		if r == nil || !r.launched() {
			return fs.ErrNotExist
		}
		group, err = cgroupdir.Open(r.Cgroup)
		return err
	})
	return group, err
}

// Finish ends what is left of a job, since YARN gives its devices to the next one, and tidies up.
func Finish(n *job.Node, container string, killed bool) error {
	var failures error
	if group, err := homeOf(n, container); err == nil {
		failures = group.Kill()
		group.Close()
	} else if !errors.Is(err, fs.ErrNotExist) {
		failures = err
	}
	if _, err := hierarchy(n); err == nil && modulesOn(n) {
		failures = errors.Join(failures, withStore(n, func(s store) error { return errors.Join(s.end(n, container, killed), s.sweep(n, container)) }))
	}
	return errors.Join(failures, lease.Release(n.Config, container))
}

// end removes a job's cgroup and record. One that had FPGAs is remembered for the jobs that start meanwhile.
func (s store) end(n *job.Node, container string, killed bool) error {
	r, err := s.find(container)
	if r != nil && len(r.FPGAs) > 0 {
		r.noteEnd(n, killed)
		err = s.save(r)
	} else {
		err = errors.Join(err, s.remove(container))
	}
	// On v1 the NodeManager removes it, and older ones wait a second for one that is gone.
	if group, absent := deviceGroup(n, container); absent == nil {
		defer group.Close()
		if group.V2 {
			err = errors.Join(err, cgroupdir.Remove(group.Path()))
		}
	}
	return err
}

// killOrphans ends what other jobs left running when their executor was killed, since YARN takes their devices for free.
func (s store) killOrphans(container string) error {
	others, err := s.others(container)
	for _, r := range others {
		if !r.orphaned() {
			continue
		}
		if group, absent := cgroupdir.Open(r.Cgroup); absent == nil {
			err = errors.Join(err, group.Kill())
			group.Close()
		}
	}
	return err
}

// sweep tidies up after executors that were killed, and jobs that were never launched.
func (s store) sweep(n *job.Node, container string) error {
	others, err := s.others(container)
	if err != nil {
		return err
	}
	err = s.killOrphans(container)
	live := map[string]bool{}
	for _, r := range others {
		switch {
		case r.running():
			live[r.Container] = true
		case r.Ended != 0:
			err = errors.Join(err, s.noteFreed(n, r))
			if r.Ended.age() > abandonedAfter {
				err = errors.Join(err, s.remove(r.Container))
			}
		case r.launched():
			err = errors.Join(err, s.end(n, r.Container, true))
		case r.Vacated.age() > abandonedAfter && removeIfAbandoned(n, r.Container):
			err = errors.Join(err, s.remove(r.Container))
		}
	}
	drafts, _ := s.dir.Names() // others has read them
	for _, name := range drafts {
		if strings.HasPrefix(name, safefs.TempPrefix) { // drafts are written under the lock that we hold
			err = errors.Join(err, s.remove(name))
		}
	}
	sweepCgroups(n, live)
	return err
}

func sweepCgroups(n *job.Node, live map[string]bool) {
	path, _ := hierarchy(n) // Finish has asked
	parent, err := cgroupdir.Open(path)
	if err != nil {
		return
	}
	defer parent.Close()
	if !parent.V2 {
		return
	}
	names, _ := parent.Names() // the next job's end tries again
	for _, name := range names {
		if !live[name] && job.CheckContainerID(name) == nil {
			removeIfAbandoned(n, name)
		}
	}
}

// removeIfAbandoned reports whether a container's device cgroup is gone. The kernel keeps one that has a process.
func removeIfAbandoned(n *job.Node, container string) bool {
	group, err := deviceGroup(n, container)
	if err != nil {
		return errors.Is(err, fs.ErrNotExist)
	}
	defer group.Close()
	return time.Since(group.Made) > abandonedAfter && cgroupdir.Remove(group.Path()) == nil
}

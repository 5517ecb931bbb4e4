package confine

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"slices"
	"strings"
	"time"

	"golang.org/x/sys/unix"

	"accelgate/executor/internal/job"
	"accelgate/internal/grant/lease"
	"accelgate/internal/sys/cgroup"
	"accelgate/internal/sys/safefs"
)

const (
	// abandonedAfter is far longer than from a module call to the launch, even if an FPGA is programmed in between.
	abandonedAfter = 15 * time.Minute
	// longestGrace bounds the wait for the NodeManager's SIGKILL.
	longestGrace = time.Minute
	killTimeout  = 10 * time.Second
	// retryTimeout is short, because every launch on the node waits for it while a process is stuck in a driver.
	retryTimeout = 50 * time.Millisecond
)

// AwaitGroup is for a job whose first process died of SIGTERM. The rest of its process
// group keeps the time to shut down that the NodeManager gives it before SIGKILL.
func AwaitGroup(n *job.Node, container string, leader int) {
	state, _ := launchedState(n, container) // Finish reports a failure
	if state == nil {
		return
	}
	group, err := openCgroupAt(state.Cgroup)
	if err != nil {
		return
	}
	defer group.Close()
	for begun := time.Now(); time.Since(begun) < longestGrace; time.Sleep(pollInterval) {
		members, _ := cgroup.Members(group.Handle())
		if !slices.ContainsFunc(members, func(pid int) bool { pgid, _ := unix.Getpgid(pid); return pgid == leader }) {
			return
		}
	}
}

// launchedState is nil for a job that was not launched under device rules.
func launchedState(n *job.Node, container string) (state *jobState, err error) {
	if !stored(n, container) {
		return nil, nil
	}
	err = withStore(n, func(s store) error {
		state, err = s.find(container)
		return err
	})
	if err != nil || state == nil || !state.launched() {
		return nil, err
	}
	return state, nil
}

// Finish kills what is left of a job, because YARN gives its devices to the next one, and cleans up.
// If a process survives, the job's state stays: later calls retry, and a launch on its devices is refused.
func Finish(n *job.Node, container string, killed bool) error {
	state, failures := launchedState(n, container)
	if state != nil && state.Executor != os.Getpid() && state.executorAlive() {
		return nil // this was a second launch of a running container, and was refused
	}
	if state != nil {
		failures = state.killProcesses(killTimeout)
	}
	if isolates(n) || stored(n, container) {
		failures = errors.Join(failures, withStore(n, func(s store) error {
			if state != nil && state.Survivors {
				return s.save(state)
			}
			return errors.Join(s.end(container, killed), s.sweep(container))
		}))
	}
	return errors.Join(failures, lease.Release(n.Config, container))
}

// killProcesses empties the job's cgroup, and sets Survivors if it cannot.
func (s *jobState) killProcesses(timeout time.Duration) error {
	if s.Cgroup == "" {
		return nil
	}
	group, err := openCgroupAt(s.Cgroup)
	if errors.Is(err, fs.ErrNotExist) {
		return nil
	} else if err != nil {
		return err
	}
	defer group.Close()
	var denyErr error
	if !s.Survivors && cgroup.Populated(group.Handle()) {
		denyErr = group.deny(s.Nodes) // first, so that a process which outlasts the kill cannot open a device again
	}
	err = group.kill(timeout)
	if s.Survivors = err != nil; s.Survivors {
		return errors.Join(err, denyErr)
	}
	return nil
}

// end removes a job's cgroup and state. A job with inferred FPGAs is remembered for the jobs that start meanwhile.
func (s store) end(container string, killed bool) error {
	state, err := s.find(container)
	if state != nil && len(state.FPGAs) > 0 && !state.Exact {
		state.Ending, state.Survivors = state.marker().Set(s.n, killed), false
		err = s.save(state)
	} else {
		err = errors.Join(err, s.remove(container))
	}
	// On v1 the NodeManager removes the cgroup, and older ones wait a second for one that is gone.
	if group, absent := deviceCgroup(s.n, container); absent == nil {
		defer group.Close()
		if group.v2 {
			err = errors.Join(err, group.remove())
		}
	}
	return err
}

// checkMarker stores when an ended job's FPGAs were freed, once that is known.
func (s store) checkMarker(state *jobState) error {
	before := state.Ending
	if state.Ending = state.marker().Check(s.n, before); state.Ending == before {
		return nil
	}
	return s.save(state)
}

// killOrphans only warns of a failure, which concerns the caller only if it needs the same device.
func (s store) killOrphans(others []*jobState) {
	for _, state := range others {
		if !state.orphaned() {
			continue
		}
		if state.Survivors {
			_ = state.killProcesses(retryTimeout) // the first failure was reported
		} else if err := state.killProcesses(killTimeout); err != nil {
			fmt.Fprintln(os.Stderr, "container-executor: warning: a process of an ended job survived SIGKILL; see `accelgate status`")
			_ = s.save(state) // without it, the next call only waits longer
		}
	}
}

// sweep cleans up after executors that were killed, and after jobs that were never launched.
func (s store) sweep(container string) error {
	others, err := s.others(container)
	if err != nil {
		return err
	}
	s.killOrphans(others)
	running := map[string]bool{}
	for _, state := range others {
		switch {
		case state.running():
			running[state.Container] = true
		case state.Ended != 0:
			err = errors.Join(err, s.checkMarker(state))
			if state.Ended.Age() > abandonedAfter {
				err = errors.Join(err, s.remove(state.Container))
			}
		case state.launched():
			err = errors.Join(err, s.end(state.Container, true))
		case state.NoCgroupSince.Age() > abandonedAfter && removeIfAbandoned(s.n, state.Container):
			err = errors.Join(err, s.remove(state.Container))
		}
	}
	names, _ := s.dir.Names() // others has just listed them
	for _, name := range names {
		if strings.HasPrefix(name, safefs.TempPrefix) { // temporary files are written under the lock that we hold
			err = errors.Join(err, s.remove(name))
		}
	}
	sweepCgroups(s.n, running)
	return err
}

func sweepCgroups(n *job.Node, running map[string]bool) {
	parent, containers, err := containerCgroups(n)
	if err != nil {
		return // the next job's end tries again
	}
	defer parent.Close()
	for _, container := range containers {
		if parent.v2 && !running[container] {
			removeIfAbandoned(n, container)
		}
	}
}

// removeIfAbandoned reports whether a container's device cgroup is gone. The kernel keeps one that has a process.
func removeIfAbandoned(n *job.Node, container string) bool {
	group, err := deviceCgroup(n, container)
	if err != nil {
		return errors.Is(err, fs.ErrNotExist)
	}
	defer group.Close()
	return time.Since(group.made) > abandonedAfter && group.remove() == nil
}

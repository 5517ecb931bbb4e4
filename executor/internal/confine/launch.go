// Package confine has the kernel refuse a YARN job the devices that are not its own, and cleans up
// after the job. Package assign decides which devices those are.
//
// The NodeManager makes a cgroup, calls a module for each kind of device, and then launches the job.
// These are separate runs of the executor, so the job's state is kept in a file under state_dir:
//
//	RecordCall    denies what a module call excludes, and stores the call
//	Launch.Start  denies the rest, and marks the job as running
//	Finish        kills what is left of the job, and removes its state and its v2 cgroup
package confine

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"slices"
	"time"

	"accelgate/devices"
	"accelgate/executor/internal/fallback"
	"accelgate/executor/internal/job"
	"accelgate/internal/sys/proc"
)

const (
	pollInterval = 20 * time.Millisecond
	// handOverTimeout bounds the wait for the last job on a device. A restarted NodeManager frees
	// a job's devices when the exit code is written, which is before its other processes are killed.
	handOverTimeout = killTimeout
)

// Launch is a job that is about to start. Close it afterwards.
type Launch struct {
	// Calls is empty if no module was called for the job.
	Calls Calls
	Seen  Seen

	n      *job.Node
	state  jobState
	called bool
	leader int
	named  []*openCgroup
	// home is where the rules go. If it is nil, noHome says why.
	device, home *openCgroup
	noHome       error
}

// Open begins a launch. For a plain job, leader is its paused first process, and cgroupFiles are the
// cgroups to join. For a Docker or runc container they are 0 and nil.
func Open(n *job.Node, j *job.Job, leader int, cgroupFiles []string) (*Launch, error) {
	l := &Launch{n: n, leader: leader, state: jobState{Container: j.Container}}
	err := l.loadCalls()
	for _, file := range cgroupFiles {
		if err == nil {
			err = l.openNamed(file)
		}
	}
	if err != nil {
		l.Close()
		return nil, err
	}
	l.state.PidFile = j.PidFile
	l.home, l.noHome = l.chooseHome()
	return l, nil
}

// loadCalls also kills what other jobs left behind, because YARN takes their devices for free.
func (l *Launch) loadCalls() error {
	if !stored(l.n, l.state.Container) {
		return nil
	}
	err := withStore(l.n, func(s store) error {
		state, err := s.find(l.state.Container)
		if err != nil || state == nil || state.launched() { // the calls of an earlier launch say nothing about this one
			return err
		}
		l.state, l.Calls, l.called = *state, state.Calls, true
		others, err := s.others(state.Container)
		if err != nil {
			return err
		}
		s.killOrphans(others)
		l.Seen, err = s.addSeen(state.Kinds)
		return err
	})
	if err != nil || l.state.NoCgroupSince == 0 || l.state.Cgroup == "" {
		return err
	}
	// The cgroup was removed for a second plugin to make. None did, if yarn-site.xml is newer than the NodeManager.
	err = l.n.Manager.As(func() error { return os.Mkdir(l.state.Cgroup, 0o755) })
	if errors.Is(err, fs.ErrExist) {
		return nil
	}
	return err
}

// Close closes the launch's cgroups.
func (l *Launch) Close() {
	for _, group := range append(l.named, l.device) {
		if group != nil {
			group.Close()
		}
	}
}

// Called reports whether any module was called for the job.
func (l *Launch) Called() bool { return l.called }

// Cgroup is the path of the cgroup that takes the job's rules, or empty if there is none.
func (l *Launch) Cgroup() string {
	if l.home == nil {
		return ""
	}
	return l.home.Path()
}

// Grant is what a launch has decided.
type Grant struct {
	// Denied are the nodes to refuse, beside those of the module calls.
	Denied []Number
	// Nodes are the job's own. They are denied too when it ends.
	Nodes []Number
	// Devices name the job's devices. FPGAs name the FPGAs among them, unless InferFPGAs has stored those.
	Devices, FPGAs []string
	// Exact is true if the NodeManager itself reported that those devices are for this job only.
	Exact bool
}

// Start applies the rules and marks the job as running. It fails if another job still has one of the devices.
func (l *Launch) Start(g Grant) error {
	// The module calls' rules are repeated, because the job may go into another cgroup than they did.
	denied := Without(slices.Concat(l.Calls.Denied, g.Denied), nil)
	if !l.called && len(denied)+len(g.Nodes) == 0 {
		return nil
	}
	if l.home != nil {
		if err := l.home.deny(denied); err != nil {
			return err
		}
	} else if l.leader != 0 && len(denied) > 0 || !errors.Is(l.noHome, fs.ErrNotExist) {
		return l.noHome // a container needs no cgroup of YARN's, because its engine refuses all other devices
	}
	if l.leader != 0 {
		leader, err := proc.Identify(l.leader)
		if err != nil {
			return err
		}
		l.state.Leader, l.state.LeaderStarted = leader.Pid, leader.Started
	}
	for begun := time.Now(); ; time.Sleep(pollInterval) {
		var holder *jobState
		var device string
		err := withStore(l.n, func(s store) (err error) {
			if holder, device, err = s.holderOf(l.state.Container, g); err != nil || holder != nil {
				return err
			}
			l.state.Exact, l.state.Devices, l.state.Nodes = g.Exact, g.Devices, g.Nodes
			if g.FPGAs != nil {
				l.state.FPGAs = g.FPGAs
			}
			return l.saveLaunched(s)
		})
		switch {
		case err != nil || holder == nil:
			return err
		case holder.Survivors:
			return fmt.Errorf("YARN allocated %s, but a process of an earlier job on it has survived SIGKILL; "+
				"submit the job again, and have the node's operator check `accelgate status`", device)
		case time.Since(begun) > handOverTimeout:
			return fmt.Errorf("YARN allocated %s, but another YARN job still runs on it, as can happen after the NodeManager's "+
				"device plugins are changed; submit the job again, and have the node's operator check `accelgate status`", device)
		}
	}
}

// holderOf finds another job on one of the devices. Inferred grants are not held against each other,
// because the module calls may leave the same unmanaged device to both.
func (s store) holderOf(container string, g Grant) (holder *jobState, device string, err error) {
	if len(g.Devices) == 0 {
		return nil, "", nil
	}
	others, err := s.others(container)
	s.killOrphans(slices.DeleteFunc(slices.Clone(others), func(other *jobState) bool { return other.Survivors }))
	for _, other := range others {
		at := slices.IndexFunc(g.Devices, func(device string) bool { return slices.Contains(other.Devices, device) })
		if at >= 0 && (other.Survivors || other.Exact || g.Exact) && other.running() {
			return other, g.Devices[at], nil
		}
	}
	return nil, "", err
}

func (l *Launch) saveLaunched(s store) error {
	self, err := proc.Identify(os.Getpid())
	if err != nil {
		return err
	}
	l.state.Executor, l.state.ExecutorStarted, l.state.Cgroup = self.Pid, self.Started, l.Cgroup()
	return s.save(&l.state)
}

// InferFPGAs works out which FPGAs are the job's, and stores that under the same lock, for the next job to go by.
// It stays stored if the launch is then refused: YARN keeps those FPGAs for the job until it has cleaned up.
func (l *Launch) InferFPGAs() (result fallback.FPGAResult, err error) {
	for {
		err = withStore(l.n, func(s store) error {
			facts, err := s.fpgaFacts(&l.state)
			if err != nil {
				return err
			}
			if result = fallback.OwnFPGAs(facts); result.Wait || len(result.Own) == 0 {
				return nil
			}
			l.state.FPGAs = result.Own
			return l.saveLaunched(s)
		})
		if err != nil || !result.Wait {
			return result, err
		}
		time.Sleep(pollInterval)
	}
}

func (s store) fpgaFacts(mine *jobState) (fallback.FPGAFacts, error) {
	facts := fallback.FPGAFacts{Now: fallback.Now(), Call: mine.Of(devices.FPGA).FPGACall}
	others, err := s.others(mine.Container)
	called := map[string]bool{mine.Container: true}
	for _, other := range others {
		err = errors.Join(err, s.checkMarker(other))
		known := fallback.OtherJob{Launched: other.launched(), Running: other.running(), FPGAs: other.FPGAs, Ending: other.Ending}
		if call := other.Of(devices.FPGA); call != nil {
			known.Call, called[other.Container] = &call.FPGACall, true
		}
		facts.Others = append(facts.Others, known)
	}
	if parent, containers, absent := containerCgroups(s.n); absent == nil {
		defer parent.Close()
		for _, container := range containers {
			if info, gone := os.Lstat(parent.Handle() + "/" + container); gone == nil && !called[container] {
				facts.Uncalled = append(facts.Uncalled, fallback.At(info.ModTime()))
			}
		}
	}
	return facts, err
}

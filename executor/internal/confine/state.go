package confine

import (
	"slices"

	"accelgate/devices"
	"accelgate/executor/internal/fallback"
	"accelgate/internal/sys/cgroup"
	"accelgate/internal/sys/proc"
)

// Number is all that a cgroup rule knows about a device node.
type Number struct {
	Major, Minor uint32
	Block        bool
}

// KindCall is one call of --module-gpu or --module-fpga.
type KindCall struct {
	Kind     devices.Kind
	Excluded []int
	fallback.FPGACall
}

// Calls is what a container's module calls have said.
type Calls struct {
	Kinds []KindCall `json:"Offers"`
	// Allowed are the nodes that a device plugin hands out.
	Allowed []Number
	Denied  []Number
}

// Of returns the call for a kind of device, or nil.
func (c *Calls) Of(kind devices.Kind) *KindCall {
	if at := slices.IndexFunc(c.Kinds, func(call KindCall) bool { return call.Kind == kind }); at >= 0 {
		return &c.Kinds[at]
	}
	return nil
}

// jobState carries a container's devices from one call of the executor to the next.
//
// After an upgrade, an older executor may still be waiting for its job, and reads and writes these files
// too. So a field keeps its JSON name and type for good, and a new field must be safe to lose.
type jobState struct {
	Container string
	Calls

	// Executor is the pid of the launch, and 0 before it. Leader is the pid of a plain job's first process.
	Executor, Leader               int
	ExecutorStarted, LeaderStarted uint64
	// NoCgroupSince is set while the job waits for its launch with no cgroup; see RecordCall.
	NoCgroupSince fallback.Timestamp `json:"Vacated"`
	// Cgroup is where the rules are, or empty.
	Cgroup  string
	PidFile string

	// Exact, Devices, Nodes and FPGAs are as in Grant.
	Exact   bool
	Devices []string
	Nodes   []Number
	FPGAs   []string
	// Survivors is true if the job is over, and a process of it has outlived SIGKILL.
	Survivors bool
	fallback.Ending
}

func (s *jobState) launched() bool { return s.Executor != 0 }

// alive goes by the pid alone for the state of an older executor, which stored no start time.
func alive(id proc.ID) bool {
	if id.Started == 0 {
		id, _ = proc.Identify(id.Pid) // Alive looks again, and handles the error
	}
	return id.Alive()
}

func (s *jobState) executorAlive() bool {
	return alive(proc.ID{Pid: s.Executor, Started: s.ExecutorStarted})
}

// orphaned is true of a job that is over, and that has no executor left to kill its other processes.
func (s *jobState) orphaned() bool {
	return s.Survivors || s.Leader != 0 && s.Ended == 0 && !s.executorAlive() && !alive(proc.ID{Pid: s.Leader, Started: s.LeaderStarted})
}

// running stays true after the executor is killed, for as long as the job's cgroup has a process.
func (s *jobState) running() bool {
	return s.launched() && s.Ended == 0 && (s.executorAlive() || s.Cgroup != "" && cgroup.Populated(s.Cgroup))
}

func (s *jobState) marker() fallback.Marker {
	return fallback.Marker{Container: s.Container, PidFile: s.PidFile}
}

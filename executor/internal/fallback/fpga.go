package fallback

// --excluded_fpgas lists only the FPGAs that were still free after the job got its own. The rest,
// the candidates, are the job's FPGAs and those that other jobs held at that moment. The NodeManager
// does not say which are which, so OwnFPGAs subtracts what the other jobs are known to have held.
//
// For example, a node has the FPGAs a, b, c and d:
//
//	job 1 excludes b, c, d    candidates a          it has a
//	job 2 excludes d          candidates a, b, c    job 1 runs on a, so it has b and c
//	job 1 ends
//	job 3 excludes nothing    candidates a, b, c, d
//
// Job 2 runs on b and c. If job 3's cgroup was made before the NodeManager freed a, job 3 has only d.
// If it was made afterwards, a was free and would have been excluded, so job 3 has a and d.
//
// This file reads no clock and no file, so that a model of the NodeManager can test it.

import (
	"cmp"
	"slices"
	"time"
)

// nodeManagerDelay is the longest that the NodeManager is expected to take from making a cgroup
// to calling the module, or from a job's end to freeing its devices.
const nodeManagerDelay = 5 * time.Second

// Timestamp is in nanoseconds since 1970.
type Timestamp int64

// Now is the current time.
func Now() Timestamp { return At(time.Now()) }

// At converts a time.
func At(t time.Time) Timestamp { return Timestamp(t.UnixNano()) }

// Age is the distance from the current time. It is positive even if the clock was set back.
func (t Timestamp) Age() time.Duration { return time.Duration(Now() - t).Abs() }

// FPGACall is one call of --module-fpga. It is stored in the job state.
type FPGACall struct {
	// Candidates name the FPGAs that the call did not exclude.
	Candidates []string `json:"Left"`
	// CgroupMade is before the NodeManager chose the FPGAs, and Called is after.
	CgroupMade Timestamp `json:"Made"`
	Called     Timestamp
}

// OtherJob is what is known of another job on the node.
type OtherJob struct {
	// Call is nil if the module has not been called for the job.
	Call              *FPGACall
	Launched, Running bool
	// FPGAs are those that its launch found to be its own.
	FPGAs []string
	Ending
}

// FPGAFacts are all that OwnFPGAs goes by.
type FPGAFacts struct {
	Now    Timestamp
	Call   FPGACall
	Others []OtherJob
	// Uncalled has the creation time of each container's cgroup for which no call has arrived.
	Uncalled []Timestamp
}

// FPGAResult is the answer of OwnFPGAs.
type FPGAResult struct {
	Own []string
	// Doubtful are withheld only because it is not known exactly when another job's FPGAs were freed.
	Doubtful []string
	// Wait is true if a call that is still to arrive could show that one of Own is another job's.
	Wait bool
}

// A hold is a reason to think that another job had some FPGAs when this job's were chosen.
type hold struct {
	fpgas             []string
	running, doubtful bool
	since             Timestamp
}

// OwnFPGAs works out which of the candidates the NodeManager chose for the job.
func OwnFPGAs(f FPGAFacts) FPGAResult {
	holds := f.Call.launchedHolds(f.Others)
	possible := withoutHeld(f.Call.Candidates, holds)
	for _, other := range f.Others {
		if other.Call == nil || other.Launched {
			continue
		}
		// Calls arrive in any order. But each choice takes more FPGAs out of the free list, so a job
		// whose candidates are a strict subset of ours was served first, and those FPGAs are its own.
		theirs := withoutHeld(other.Call.Candidates, other.Call.launchedHolds(f.Others))
		if len(theirs) < len(possible) && len(without(theirs, possible)) == 0 {
			holds = append(holds, hold{fpgas: theirs, since: other.Call.Called})
		}
	}
	// The call for a job with no FPGA excludes every one, so a job with a candidate was given at least one.
	// If the holds leave it none, one of them is out of date: drop the oldest whose job does not run.
	slices.SortFunc(holds, func(a, b hold) int { return cmp.Compare(a.since, b.since) })
	own := withoutHeld(f.Call.Candidates, holds)
	for len(own) == 0 {
		oldest := slices.IndexFunc(holds, func(h hold) bool { return !h.running })
		if oldest < 0 {
			break
		}
		holds = slices.Delete(holds, oldest, oldest+1)
		own = withoutHeld(f.Call.Candidates, holds)
	}
	certain := slices.DeleteFunc(holds, func(h hold) bool { return h.doubtful })
	return FPGAResult{
		Own: own, Doubtful: without(withoutHeld(f.Call.Candidates, certain), own),
		Wait: len(own) > 1 && slices.ContainsFunc(f.Uncalled, func(made Timestamp) bool {
			return made <= f.Call.Called && time.Duration(f.Now-made).Abs() < nodeManagerDelay
		}),
	}
}

// launchedHolds are those of the jobs that run, or whose FPGAs may not have been free when the call's were chosen.
func (c FPGACall) launchedHolds(others []OtherJob) []hold {
	var holds []hold
	for _, other := range others {
		if other.Running || other.Ended != 0 && other.freedBy() >= c.CgroupMade {
			holds = append(holds, hold{other.FPGAs, other.Running, other.mayBeFreeAt(c.CgroupMade), other.freedBy()})
		}
	}
	return holds
}

func withoutHeld(fpgas []string, holds []hold) []string {
	for _, h := range holds {
		fpgas = without(fpgas, h.fpgas)
	}
	return fpgas
}

func without[T comparable](items, others []T) []T {
	return slices.DeleteFunc(slices.Clone(items), func(item T) bool { return slices.Contains(others, item) })
}

package fallback

import (
	"slices"
	"testing"
	"time"

	"pgregory.net/rapid"
)

// modelJob is a job in a model of the NodeManager, which knows what the executor has to work out.
type modelJob struct {
	OtherJob
	call      FPGACall
	allocated []string
}

// Choices, calls, launches, ends and clean-ups come in any order.
func TestEachJobFindsItsOwnFPGAs(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		all := []string{"a", "b", "c", "d", "e"}[:rapid.IntRange(1, 5).Draw(t, "FPGAs")]
		free := slices.Clone(all)
		var jobs []*modelJob
		for clock := Timestamp(1); clock < 80; clock++ {
			active := slices.DeleteFunc(slices.Clone(jobs), func(j *modelJob) bool { return j.Freed != 0 })
			at := rapid.IntRange(0, len(active)).Draw(t, "job")
			if at == len(active) && len(free) > 0 {
				count := rapid.IntRange(1, len(free)).Draw(t, "count")
				j := &modelJob{allocated: slices.Clone(free[:count])}
				free = free[count:]
				j.call = FPGACall{Candidates: without(all, free), CgroupMade: clock}
				jobs = append(jobs, j)
			} else if at < len(active) {
				free = append(free, active[at].advance(t, jobs, clock)...)
			}
		}
	})
}

// advance takes the job's next step, and returns the FPGAs that this frees.
func (j *modelJob) advance(t *rapid.T, jobs []*modelJob, clock Timestamp) []string {
	switch {
	case j.Call == nil:
		j.call.Called, j.Call = clock, &j.call
	case j.Ended != 0:
		j.Freed = clock
		return j.allocated
	case j.Launched:
		j.Ended, j.Running = clock, false
	default:
		facts := FPGAFacts{Now: clock, Call: j.call}
		for _, other := range jobs {
			if other.Call == nil {
				facts.Uncalled = append(facts.Uncalled, other.call.CgroupMade)
			} else if other != j {
				facts.Others = append(facts.Others, other.OtherJob)
			}
		}
		result := OwnFPGAs(facts)
		if result.Wait {
			return nil
		}
		if !slices.Equal(result.Own, slices.Sorted(slices.Values(j.allocated))) || len(result.Doubtful) > 0 {
			t.Fatalf("a job with the candidates %q was allocated %q, but found %+v", j.call.Candidates, j.allocated, result)
		}
		j.Launched, j.Running, j.FPGAs = true, true, result.Own
	}
	return nil
}

// A killed job has no marker, so the time at which its FPGAs are freed is assumed. A marker's time may be a little early.
func TestFPGAsOfJobsThatHaveJustEnded(t *testing.T) {
	const ms = Timestamp(time.Millisecond)
	killed := func(fpga string, at Timestamp) OtherJob {
		return OtherJob{Launched: true, FPGAs: []string{fpga}, Ending: assumedEnding(at)}
	}
	marked := []OtherJob{{Launched: true, FPGAs: []string{"a"}, Ending: Ending{Ended: ms, Marked: 10 * ms, Freed: 35 * ms}}}
	for name, c := range map[string]struct {
		others        []OtherJob
		made          Timestamp
		own, doubtful []string
	}{
		"before the marker's time":    {marked, 9 * ms, []string{"b"}, nil},
		"just after it":               {marked, 20 * ms, []string{"b"}, []string{"a"}},
		"well after it":               {marked, 40 * ms, []string{"a", "b"}, nil},
		"within the assumed time":     {[]OtherJob{killed("a", ms)}, 200 * ms, []string{"b"}, []string{"a"}},
		"after the assumed time":      {[]OtherJob{killed("a", ms)}, 300 * ms, []string{"a", "b"}, nil},
		"the first to end is given":   {[]OtherJob{killed("a", 9*ms), killed("b", ms)}, 100 * ms, []string{"b"}, []string{"a"}},
		"a running job keeps its own": {[]OtherJob{killed("a", ms), {Launched: true, Running: true, FPGAs: []string{"b"}}}, 100 * ms, []string{"a"}, nil},
	} {
		got := OwnFPGAs(FPGAFacts{Now: c.made, Call: FPGACall{[]string{"a", "b"}, c.made, c.made}, Others: c.others})
		if !slices.Equal(got.Own, c.own) || !slices.Equal(got.Doubtful, c.doubtful) {
			t.Errorf("%s: got %+v, want %q and in doubt %q", name, got, c.own, c.doubtful)
		}
	}
}

func TestTheWaitForAnotherCallEnds(t *testing.T) {
	facts := FPGAFacts{Now: 3, Call: FPGACall{[]string{"a", "b"}, 2, 3}, Uncalled: []Timestamp{1}}
	if !OwnFPGAs(facts).Wait {
		t.Error("it does not wait for the call of an older cgroup")
	}
	if facts.Now += Timestamp(nodeManagerDelay); OwnFPGAs(facts).Wait {
		t.Error("it waits for ever")
	}
}

package executor_test

import (
	"flag"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"sync"
	"syscall"
	"testing"
	"time"

	"accelgate/internal/testrig"
)

var starts = flag.Int("starts", 16, "how many jobs TestManyStarts runs")

// recordingJob leaves who it was and what it could open in its work directory.
func (n *deviceNode) recordingJob(rest string) *job {
	return n.deviceJob("{ echo $UID; " + n.probe() + "; } > partial; mv partial verdicts" + rest)
}

// wantConfinedIfItRan waits for the job's end, and then does what the NodeManager and time do.
func (n *deviceNode) wantConfinedIfItRan(j *job) {
	t := n.t
	testrig.Eventually(t, "the job and its executor to end", func() bool {
		members, _ := os.ReadFile(n.cgroupOf(j) + "/cgroup.procs") // the cgroup may be gone
		return len(members) == 0 && !hasExecutor(j)
	})
	if verdicts, err := os.ReadFile(j.work + "/verdicts"); err == nil {
		n.wantOpen(string(verdicts), "gpu0")
		if !strings.HasPrefix(string(verdicts), "64201\n") || !exists(j.pidFile) {
			t.Errorf("the job ran as another user, or with no pid file:\n%s", verdicts)
		}
	}
	if testrig.CurrentMode() == testrig.V1 {
		testrig.Eventually(t, "the cgroup to be removable", func() bool { return os.Remove(n.cgroupOf(j)) == nil })
	} else {
		_ = os.Chtimes(n.cgroupOf(j), time.Time{}, time.Now().Add(-time.Hour)) // long abandoned, unless it is gone
	}
}

func hasExecutor(j *job) bool {
	return testrig.AnyProcess(func(_, program string) bool { return program == j.n.program })
}

// wantNothingLeft runs one more job, which cleans up after those that had no executor left to do it.
func (n *deviceNode) wantNothingLeft() {
	next := n.deviceJob(n.probe()).without("gpu", "1")
	n.wantOpen(next.run().Must(n.t), "gpu0")
	n.wantTidy(next)
	n.host.CheckNoLeases(n.t)
	cgroups, _ := filepath.Glob(n.hierarchy + "/container_*")
	states, _ := filepath.Glob(n.host.StateDir + "/yarn/[.c]*")
	if len(cgroups)+len(states) > 0 {
		n.t.Errorf("left behind: %q %q", cgroups, states)
	}
}

// A job either never runs, or runs confined, and nothing of it stays.
func TestKilledAtEachStep(t *testing.T) {
	onEachCgroupVersion(t, 2, 0, func(t *testing.T, n *deviceNode) {
		n.wantNothingLeft() // the inventory is cached from here on
		traced := func(prefix, args []string) testrig.Result {
			return testrig.Run(t, prefix[0], slices.Concat(prefix[1:], []string{"-u", "yarn", n.program}, args)...)
		}
		inModule := testrig.KillAtEachStep(t, func(prefix []string) {
			j := n.recordingJob("")
			traced(prefix, j.moduleArgs("gpu", "1"))
			if exists(n.host.StateDir + "/yarn/" + j.id) { // else the NodeManager has seen it fail
				wantExit(t, j.run(), 0)
			}
			n.wantConfinedIfItRan(j)
		})
		inLaunch := testrig.KillAtEachStep(t, func(prefix []string) {
			j := n.recordingJob("").without("gpu", "1")
			traced(prefix, j.args())
			n.wantConfinedIfItRan(j)
			n.wantNothingLeft()
		})
		atEnd := testrig.KillAtEachStep(t, func(prefix []string) {
			j := n.recordingJob(untilReleased).without("gpu", "1")
			executor := j.start()
			waitForSmallWaiter(t, executor.Pid())
			tracer := testrig.Start(t, exec.Command(prefix[0], append(prefix[1:], "-p", strconv.Itoa(executor.Pid()))...))
			testrig.Eventually(t, "strace to attach", func() bool {
				return !strings.Contains(testrig.ReadFile(t, "/proc/"+strconv.Itoa(executor.Pid())+"/status"), "TracerPid:\t0\n")
			})
			j.release()
			executor.Wait()
			tracer.Wait()
			if code, err := os.ReadFile(j.pidFile + ".exitcode"); err == nil {
				wantText(t, "the exit code", string(code), "0")
			}
			n.wantConfinedIfItRan(j)
			n.wantNothingLeft()
		})
		t.Logf("killed at %d steps of a module call, %d of a launch and %d of a job's end", inModule, inLaunch, atEnd)
	})
}

func TestManyStarts(t *testing.T) {
	const atOnce = 8
	onEachCgroupVersion(t, atOnce, 0, func(t *testing.T, n *deviceNode) {
		for range *starts / atOnce {
			var jobs []*job
			var results [atOnce]testrig.Result
			var busy sync.WaitGroup
			for gpu := range atOnce {
				j := n.deviceJob(n.probe())
				jobs = append(jobs, j)
				others := slices.Delete(strings.Split("01234567", ""), gpu, gpu+1)
				busy.Go(func() {
					if results[gpu] = n.call(j.moduleArgs("gpu", strings.Join(others, ","))...); results[gpu].Code == 0 {
						results[gpu] = j.run()
					}
				})
			}
			busy.Wait()
			for gpu, result := range results {
				wantText(t, "stderr", result.Stderr, "")
				n.wantOpen(result.Must(t), "gpu"+strconv.Itoa(gpu))
				n.wantTidy(jobs[gpu])
			}
		}
		n.host.CheckNoLeases(t)
		if states, _ := filepath.Glob(n.host.StateDir + "/yarn/[.c]*"); len(states) > 0 {
			t.Errorf("left behind: %q", states)
		}
	})
}

func TestHugeReportsAreRefusedWithinACapOnMemory(t *testing.T) {
	testrig.Isolated(t, testrig.CurrentMode(), func(t *testing.T) {
		n := newDeviceNode(t, 1, 0)
		for phrase, spoil := range map[string]func(j *job){
			"larger than the limit": func(j *job) { testrig.Check(t, os.Truncate(j.allocationFile(), 8<<30)) },
			"depth":                 func(j *job) { n.write(j.allocationFile(), strings.Repeat("[", 1<<20), yarn) },
			"limit of 4096 devices": func(j *job) { j.allocate(slices.Repeat([]string{"{}"}, 340_000)) },
		} {
			j := n.deviceJob("echo ran").without("gpu", "").allocate([]string{n.listed(0)}, n.listed(0))
			spoil(j)
			wantExit(t, testrig.Finish(t, n.after("export GOMAXPROCS=2; ulimit -d $((320 << 10))", j.args()...)), 27, phrase)
		}
		n.host.CheckNoLeases(t)
	})
}

func TestJobKeepsItsLeaseWhenItsExecutorIsKilled(t *testing.T) {
	onEachCgroupVersion(t, 2, 0, func(t *testing.T, n *deviceNode) {
		j := n.deviceJob(untilReleased).without("gpu", "1")
		j.start().Stop(syscall.SIGKILL)
		wantExit(t, n.deviceJob("true").without("gpu", "0").run(), 0)
		wantText(t, "the status", n.held(), j.id+" gpu0")
		j.release()
		testrig.Eventually(t, "the lease to end", func() bool { return n.held() == "" })
	})
}

func TestTheNextJobEndsWhatAKilledExecutorLeft(t *testing.T) {
	onEachCgroupVersion(t, 1, 0, func(t *testing.T, n *deviceNode) {
		j := n.deviceJob(`setsid sh -c 'echo $$ > stray; exec sleep 1000' >/dev/null 2>&1 & until [ -s stray ]; do sleep 0.01; done` + untilReleased)
		j.without("gpu", "").start().Stop(syscall.SIGKILL)
		leader := j.pid()
		stray, err := strconv.Atoi(strings.TrimSpace(testrig.ReadFile(t, j.work+"/stray")))
		testrig.Check(t, err)
		j.release()
		testrig.Eventually(t, "the job to be reaped", func() bool { return syscall.Kill(leader, 0) != nil })
		next := n.deviceJob(untilReleased).without("gpu", "")
		next.start()
		if alive(stray) {
			t.Error("a process of the last job shares the GPU")
		}
		next.release()
	})
}

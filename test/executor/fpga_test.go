package executor_test

import (
	"errors"
	"os"
	"path/filepath"
	"strconv"
	"testing"
	"time"

	"accelgate/internal/testrig"
)

// The NodeManager leaves FPGAs that other jobs hold out of --excluded_fpgas.
func TestFPGAsOfOtherJobsAreDenied(t *testing.T) {
	onEachCgroupVersion(t, 0, 3, func(t *testing.T, n *deviceNode) {
		script := n.probe() + untilReleased
		first, second, third := n.deviceJob(script), n.deviceJob(script), n.deviceJob(script)
		running := first.without("fpga", "1,2").start()
		n.wantOpen(running.Output(), "fpga0")
		// The third's call and launch both overtake the second's call.
		early := testrig.Start(t, n.command(third.without("fpga", "").args()...))
		testrig.Eventually(t, "the third's launch", func() bool { return exists(third.work + "/container_tokens") })
		n.wantOpen(second.without("fpga", "2").start().Output(), "fpga1")
		n.wantOpen(third.await(early).Output(), "fpga2")

		wantExit(t, n.deviceJob("").without("fpga", "0,1,2").run(), 0)
		wantExit(t, n.deviceJob("").without("fpga", "").run(), 27, "other jobs still run on each")
		first.release()
		wantExit(t, running.Wait(), 0)
		n.wantOpen(n.deviceJob(n.probe()).without("fpga", "").run().Must(t), "fpga0")
	})
}

// In each case the call is the same, and excludes nothing.
func TestFPGAOfAJobThatHasJustEnded(t *testing.T) {
	onEachCgroupVersion(t, 0, 2, func(t *testing.T, n *deviceNode) {
		tick := func() { time.Sleep(50 * time.Millisecond) } // more than the clocks that stamp files and cgroups differ by
		cleanUp := func(j *job) {
			tick()
			testrig.Check(t, errors.Join(os.Remove(j.pidFile), os.Remove(j.pidFile+".exitcode")))
			tick()
		}

		ending := n.deviceJob(untilReleased).without("fpga", "1")
		running := ending.start()
		chosenBefore := n.deviceJob(n.probe())
		tick()
		ending.release()
		wantExit(t, running.Wait(), 0)
		cleanUp(ending)
		n.wantOpen(chosenBefore.without("fpga", "").run().Must(t), "fpga1")
		cleanUp(chosenBefore)

		ending = n.deviceJob("").without("fpga", "1")
		wantExit(t, ending.run(), 0)
		chosenBeforeCleanup := n.deviceJob(n.probe()).without("fpga", "")
		cleanUp(ending)
		n.wantOpen(chosenBeforeCleanup.run().Must(t), "fpga1")
		cleanUp(chosenBeforeCleanup)

		ending = n.deviceJob("").without("fpga", "1")
		wantExit(t, ending.run(), 0)
		tick()
		calledAfterCleanup := n.deviceJob(n.probe())
		cleanUp(ending)
		n.wantOpen(calledAfterCleanup.without("fpga", "").run().Must(t), "fpga1")
		cleanUp(calledAfterCleanup)

		last := n.deviceJob(n.probe()).without("fpga", "")
		n.wantOpen(last.run().Must(t), "fpga0", "fpga1")
		markers, err := filepath.Glob(filepath.Dir(last.pidFile) + "/*.ended")
		if err != nil || len(markers) != 1 {
			t.Errorf("want a marker for the last job alone, got %q, %v", markers, err)
		}
	})
}

// The job's cgroup is older than the kill, so it cannot be known whether YARN gave it the killed job's FPGA too.
func TestAJobThatMayBeShortOfAnFPGAIsTold(t *testing.T) {
	onEachCgroupVersion(t, 0, 2, func(t *testing.T, n *deviceNode) {
		killed := n.deviceJob(untilReleased).without("fpga", "1")
		executor, next := killed.start(), n.deviceJob(n.probe())
		wantExit(t, n.call("alice", "alice", "2", strconv.Itoa(killed.pid()), "9"), 0)
		wantExit(t, executor.Wait(), 137)
		n.wantOpen(next.without("fpga", "").run().Must(t), "fpga1")
		next.wantWarning("and not fpga=0, whose last job has only just ended")
	})
}

func TestARefusedLaunchMisleadsNoOtherJob(t *testing.T) {
	onEachCgroupVersion(t, 0, 2, func(t *testing.T, n *deviceNode) {
		n.site(".fpga.allowed-fpga-devices", "0,1")
		n.host.Accelgate(t, "drain", "fpga=0").Must(t)
		refused, meanwhile := n.deviceJob("echo ran").without("fpga", "1"), n.deviceJob(n.probe())
		wantExit(t, refused.run(), 27, "YARN allocated fpga=0, which is drained")
		n.wantOpen(meanwhile.without("fpga", "").run().Must(t), "fpga1") // YARN had not yet freed fpga0
		n.host.Accelgate(t, "resume", "fpga=0").Must(t)
		n.wantOpen(n.deviceJob(n.probe()).without("fpga", "1").run().Must(t), "fpga0")
		n.host.CheckNoLeases(t)
	})
}

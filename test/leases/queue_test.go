package leases

import (
	"os"
	"slices"
	"strings"
	"syscall"
	"testing"

	"golang.org/x/sys/unix"

	"accelgate/internal/cli/status"
	"accelgate/internal/testrig"
)

// queue returns once a run waits for its devices. It then tries every device, and stays.
func queue(t *testing.T, host *testrig.Host, request string, flags ...string) job {
	t.Helper()
	args := slices.Concat([]string{"run", "--wait", "--devices", request}, flags, []string{"--"}, probeAndStay(host, testrig.Probe(t)))
	waiter := job{Process: testrig.Start(t, host.Command(t, args...)), way: way{host: host}}
	testrig.Eventually(t, "a place in the queue", func() bool {
		if waiter.Ended() {
			t.Fatal(waiter.Wait())
		}
		return slices.ContainsFunc(statusOf(t, host).Queue, func(l *status.Lease) bool { return l.Pid == waiter.Pid() })
	})
	return waiter
}

func TestAWaiterStartsOnTheConfigOfThatMoment(t *testing.T) {
	testrig.Isolated(t, testrig.V2, func(t *testing.T) {
		w := way{host: testrig.NewHost(t, 2, 0)}
		high, low := w.start(t, "gpu:1", "gpu1"), w.start(t, "gpu:1", "gpu0")
		waiter := queue(t, w.host, "gpu:1")
		testrig.WriteFile(t, w.host.Config, "a typo", 0o644)
		testrig.Eventually(t, "the waiter to report the typo", func() bool { return strings.Contains(waiter.Errors(), w.host.Config) })
		w.host.Tables = "[policy]\nallowed = 'gpu=0'"
		w.host.Save(t)
		high.end(t)
		low.end(t)
		waiter.has(t, "gpu0")
	})
}

func TestAWaiterIsWokenByTheEndOfAnyHolder(t *testing.T) {
	testrig.EachMode(t, func(t *testing.T) {
		eachWay(t, 1, func(t *testing.T, w way) {
			holder := w.prepare(t, "gpu:1", withoutPoststop)()
			holder.has(t, "gpu0")
			first, second := queue(t, w.host, "gpu:1"), queue(t, w.host, "gpu:1")
			holder.end(t)
			first.has(t, "gpu0")
			first.Stop(syscall.SIGKILL)
			second.has(t, "gpu0")
			if lines := strings.Count(second.Errors(), "waiting"); lines != 1 {
				t.Errorf("it said %d times that it waits:\n%s", lines, second.Errors())
			}
		})
	})
}

func TestStoppedWaitersKeepTheirPlacesAndHoldNobodyUp(t *testing.T) {
	testrig.Isolated(t, testrig.V2, func(t *testing.T) {
		host := testrig.NewHost(t, 1, 0)
		w := containerWay(t, host, host.ByWrapper(t))
		holder := w.start(t, "gpu:1", "gpu0") // nothing tells the ledger of its end
		var waiters []job
		for range 5 {
			waiters = append(waiters, queue(t, host, "gpu:1"))
		}
		for _, stopped := range waiters[:3] {
			testrig.Check(t, syscall.Kill(stopped.Pid(), syscall.SIGSTOP))
		}
		testrig.Check(t, syscall.Kill(w.container.State(t, holder.bundle).Pid, syscall.SIGKILL))
		waiters[3].has(t, "gpu0")
		testrig.Check(t, syscall.Kill(waiters[1].Pid(), syscall.SIGCONT))
		waiters[3].end(t)
		waiters[1].has(t, "gpu0")
	})
}

func TestAFullDiskOrALostLedgerCostsNobodyTheirPlace(t *testing.T) {
	testrig.Isolated(t, testrig.V2, func(t *testing.T) {
		host := testrig.NewHost(t, 1, 0)
		w := containerWay(t, host, host.ByWrapper(t))
		testrig.Tmpfs(t, w.host.StateDir, 1<<20)
		holder := w.start(t, "gpu:1", "gpu0")
		var waiters []job
		for range 4 {
			waiters = append(waiters, queue(t, w.host, "gpu:1"))
		}
		testrig.Check(t, os.Remove(w.host.StateDir+"/leases"))
		testrig.Eventually(t, "all to queue again", func() bool { return len(statusOf(t, w.host).Queue) == len(waiters) })

		free := testrig.FillDisk(t, w.host.StateDir)
		w.container.Call(t, "kill", holder.bundle.ID, "KILL").Must(t)
		testrig.Eventually(t, "the first to meet the full disk", func() bool { return strings.Contains(waiters[0].Errors(), "no space left") })
		free()
		for _, waiter := range waiters {
			waiter.has(t, "gpu0")
			waiter.end(t)
		}
	})
}

func TestACountTakesLastADeviceThatIsOpenWithNoLease(t *testing.T) {
	testrig.Isolated(t, testrig.V2, func(t *testing.T) {
		eachWay(t, 3, func(t *testing.T, w way) {
			// The search covers every process, so these GPUs get numbers that no other test's have.
			for i := range w.host.Devices {
				device := &w.host.Devices[i]
				device.Minor += 5000
				testrig.Check(t, os.Remove(device.Path))
				testrig.Mknod(t, device.Path, device.Major, device.Minor)
			}
			// A fake device cannot be opened, but a handle to its node shows in /proc all the same.
			fd, err := unix.Open(w.host.Devices[2].Path, unix.O_PATH|unix.O_CLOEXEC, 0)
			testrig.Check(t, err)
			defer unix.Close(fd)
			testrig.Eventually(t, "a count to pass over the open GPU", func() bool { // a busy machine can cut the search short
				first := w.prepare(t, "gpu:2")()
				if !first.runs(t) {
					t.Fatal(first.Wait())
				} else if slices.Equal(first.opened(), []string{"gpu0", "gpu1"}) {
					return true
				}
				first.end(t)
				noLeasesSoon(t, w.host)
				return false
			})
			w.start(t, "gpu:1", "gpu2")
		})
	})
}

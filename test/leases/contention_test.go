package leases

import (
	"os"
	"slices"
	"syscall"
	"testing"

	"accelgate/internal/testrig"
)

func crowd(t *testing.T, ways ...way) {
	const starts, gpus = 64, 8
	var starters []func() job
	for i := range starts {
		starters = append(starters, ways[i%len(ways)].prepare(t, "gpu:1"))
	}
	var jobs, running []job
	for _, start := range starters {
		jobs = append(jobs, start())
	}
	var opened []string
	for _, job := range jobs {
		if !job.runs(t) {
			job.Wait().MustFail(t, "gpu:1: 0 of 8 free")
			continue
		}
		if running, opened = append(running, job), append(opened, job.opened()...); len(job.opened()) != 1 {
			t.Errorf("one job opened %q", job.opened())
		}
	}
	slices.Sort(opened)
	if len(running) != gpus || len(slices.Compact(slices.Clone(opened))) != gpus {
		t.Errorf("%d jobs run and opened %q; want %d, with a GPU each", len(running), opened, gpus)
	}
	if leases := ways[0].host.Leases(t); len(leases) != gpus {
		t.Errorf("status shows %+v", leases)
	}
	for _, job := range running {
		job.end(t)
	}
	ways[0].host.CheckNoLeases(t)
}

func TestSixtyFourStartsOnEightGPUs(t *testing.T) {
	t.Run("each way", func(t *testing.T) {
		testrig.Isolated(t, testrig.V2, func(t *testing.T) {
			eachWay(t, 8, func(t *testing.T, w way) { crowd(t, w) })
		})
	})
	t.Run("all ways at once", func(t *testing.T) {
		testrig.Isolated(t, testrig.V1, func(t *testing.T) {
			host := testrig.NewHost(t, 8, 0)
			crowd(t, containerWay(t, host, host.ByWrapper(t)), containerWay(t, host, host.ByHook(t, "runc")), way{host: host})
		})
	})
}

func TestIndicesShareAndCountsExclude(t *testing.T) {
	testrig.Isolated(t, testrig.Hybrid, func(t *testing.T) {
		eachWay(t, 3, func(t *testing.T, w way) {
			w.start(t, "gpu=0", "gpu0")
			w.start(t, "gpu=0,fpga=0", "gpu0", "fpga0")
			owner := w.start(t, "gpu:1", "gpu2")
			holder := w.host.Leases(t)[2].Container
			w.isBlockedBy(t, "gpu=2", "gpu=2 is held exclusively by another workload", holder, "sh -c", "user ")
			w.isBlockedBy(t, "gpu:2", "1 of 3 free", holder, "has gpu=0", "has gpu=2")
			w.refuses(t, "fpga:1", "0 of 1 free")
			w.start(t, "gpu=all", "gpu0", "gpu1")
			owner.end(t)
			w.start(t, "gpu:1", "gpu2")
		})
	})
}

func TestCountsAreWhole(t *testing.T) {
	testrig.Isolated(t, testrig.V2, func(t *testing.T) {
		eachWay(t, 1, func(t *testing.T, w way) {
			for _, count := range []string{"0", "-1", "1.5", "5000m", "9223372036854775807", "99999999999999999999999"} {
				w.refuses(t, "gpu:"+count, "devices are whole and have no unit")
			}
			w.host.CheckNoLeases(t)
		})
	})
}

// stopping reports whether status shows that many leases as stopping.
func stopping(t *testing.T, host *testrig.Host, want int) bool {
	for _, lease := range statusOf(t, host).Leases {
		if lease.Stopping {
			want--
		}
	}
	return want == 0
}

func TestACountWaitsOnlyForDevicesBeingFreed(t *testing.T) {
	testrig.Isolated(t, testrig.V1, func(t *testing.T) {
		eachContainerWay(t, 3, func(t *testing.T, w way) {
			w.host.Tables = "[allocation]\nrelease_wait = \"1h\""
			w.host.Save(t)
			one := w.start(t, "gpu:2", "gpu1", "gpu2")
			two := w.start(t, "gpu:1", "gpu0")
			w.isBlockedBy(t, "gpu:1", "0 of 3 free", one.bundle.ID, two.bundle.ID)

			// On v1 a frozen process keeps even SIGKILL waiting, as a slow driver does.
			freezer := "/sys/fs/cgroup/freezer" + one.bundle.Spec.Linux.CgroupsPath + "/freezer.state"
			if w.container.Hooked {
				w.container.Call(t, "pause", one.bundle.ID).Must(t)
				testrig.Check(t, syscall.Kill(w.container.State(t, one.bundle).Pid, syscall.SIGKILL))
			} else {
				w.container.Call(t, "kill", one.bundle.ID, "HUP").Must(t)
				if !stopping(t, w.host, 0) {
					t.Error("SIGHUP counts as stopping")
				}
				w.container.Call(t, "kill", one.bundle.ID, "TERM").Must(t) // which a process 1 ignores
			}
			w.refuses(t, "gpu:3", "0 of 3 free, 2 being freed")

			next := w.prepare(t, "gpu:2")()
			w.refuses(t, "gpu=0", "held exclusively")
			if !stopping(t, w.host, 1) || next.Ended() || next.Output() != "" {
				t.Fatalf("want one stopping and one waiting: %+v\n%s", statusOf(t, w.host), next.Stop(syscall.SIGKILL))
			}
			if w.container.Hooked {
				testrig.Check(t, os.WriteFile(freezer, []byte("THAWED"), 0)) // the file goes at once
			} else {
				one.end(t)
			}
			next.has(t, "gpu1", "gpu2")
		})
	})
}

func TestATerminatedRunIsBeingFreed(t *testing.T) {
	testrig.Isolated(t, testrig.V2, func(t *testing.T) {
		w, done := way{host: testrig.NewHost(t, 1, 0)}, testrig.Dir(t)+"/done"
		w.host.Tables = "[allocation]\nrelease_wait = \"1h\""
		w.host.Save(t)
		const saveAndExit = `trap 'until test -e "$0"; do sleep 0.1; done; exit' TERM; echo ready; sleep 1000 & wait`
		slow := job{Process: testrig.Start(t, w.host.Command(t, "run", "--devices", "gpu:1", "--", "sh", "-c", saveAndExit, done)), way: w}
		slow.has(t)
		testrig.Check(t, syscall.Kill(slow.Pid(), syscall.SIGTERM))
		testrig.Eventually(t, "the run to be stopping", func() bool { return stopping(t, w.host, 1) })
		next := w.prepare(t, "gpu:1")()
		w.refuses(t, "gpu=0", "held exclusively")
		testrig.WriteFile(t, done, "", 0o644)
		next.has(t, "gpu0")
	})
}

//go:build bench

package bench

import (
	"fmt"
	"os/exec"
	"sync"
	"testing"

	"accelgate/internal/grant"
	"accelgate/internal/grant/lease"
	"accelgate/internal/testrig"
)

// holdLeases has that many live processes share the first few GPUs.
func holdLeases(t *testing.T, host *testrig.Host, leases, gpus int) {
	cfg, inv := loadConfig(t, host)
	for i := range leases {
		holder := testrig.Start(t, exec.Command(testrig.Tool(t, "busybox"), "sleep", "3600"))
		name := fmt.Sprintf("%064d", i)
		_, err := grant.TakeAssigned(cfg, inv, grant.Assignment{Devices: inv.Devices[i%gpus:][:1]}, lease.Holder{
			Key: "/run/containerd/io.containerd.runtime.v2.task/moby/" + name + " " + name, Container: name,
			Command: "python train.py", Pid: holder.Pid(),
		})
		testrig.Check(t, err)
	}
	if live := len(host.Leases(t)); live != leases {
		t.Fatalf("%d leases live, want %d", live, leases)
	}
}

func TestLeases(t *testing.T) {
	bench(t, func(t *testing.T) {
		idle, busy, rootfs := ownHost(t, 8), ownHost(t, 8), testrig.Busybox(t)
		holdLeases(t, busy, 500, 4)
		all := []*contender{
			byWrapper(t, idle, rootfs, "ACCELGATE_DEVICES=gpu=7").timed(t, "gpu=7, shared"),
			byWrapper(t, idle, rootfs, "ACCELGATE_DEVICES=gpu:1").timed(t, "gpu:1, held exclusively"),
			byWrapper(t, busy, rootfs, "ACCELGATE_DEVICES=gpu:1").timed(t, "gpu:1 beside 500 live leases"),
		}
		race(*rounds, all...)
		table("create, start, delete by the wrapper", all...)
		goal("what an exclusive lease adds, in ms,", all[1].over(all[0]), 1)
		goal("what it adds beside 500 others, in ms,", all[2].over(all[0]), 5)
	})
}

func TestCrowd(t *testing.T) {
	bench(t, func(t *testing.T) {
		small, large, rootfs := ownHost(t, 8), ownHost(t, 64), testrig.Busybox(t)
		holdLeases(t, large, 500, 64)
		crowd := func(name string, host *testrig.Host) *contender {
			starters := make([]starter, 50)
			for i := range starters {
				starters[i] = byWrapper(t, host, rootfs, fmt.Sprint("ACCELGATE_DEVICES=gpu=", i%len(host.Devices)))
			}
			return &contender{name: name, prepare: func() {
				for _, s := range starters {
					s.bundle.Save(t)
				}
			}, work: func() {
				var running sync.WaitGroup
				for _, s := range starters {
					running.Go(func() { s.cycle(t) })
				}
				running.Wait()
			}}
		}
		all := []*contender{crowd("8 devices, no other lease", small), crowd("64 devices, 500 live leases", large)}
		race(*rounds/20, all...)
		table("50 starts at once by the wrapper", all...)
		goal("the large host's ratio to the small one", all[1].ratio(all[0]), 2)
	})
}

package grant

import (
	"errors"
	"fmt"
	"os"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"

	"accelgate/devices"
	"accelgate/internal/grant/lease"
	"accelgate/internal/testrig"
)

func TestIndicesShareAndCountsExclude(t *testing.T) {
	h := newHost(t, 3, 1)
	h.gets("a", "gpu=0", "gpu=0")
	h.gets("b", "fpga=0,gpu=GPU-0,0", "gpu=0,fpga=0")
	h.gets("c", "gpu:1,fpga=0", "gpu=2,fpga=0")
	h.gets("d", "fpga=0,gpu=all", "gpu=0,gpu=1,fpga=0")
	held := h.refuses("gpu=1-2", "gpu=2 is held exclusively by another workload")
	if h.blockedBy(held, `container "c" has gpu=2`); errors.Is(held, ErrUnavailable) {
		t.Errorf("%v would make discovery run again", held)
	}
	h.blockedBy(h.refuses("gpu:1", "0 of 3 free", "run --wait"), `container "a" has gpu=0`, `container "d" has gpu=0,gpu=1`)
	h.end("c")
	h.gets("e", "gpu:1", "gpu=2")
}

func TestARefusalTakesNothing(t *testing.T) {
	h := newHost(t, 1, 1)
	h.gets("a", "fpga:1", "fpga=0")
	h.refuses("gpu:1,fpga:1", "fpga:1: 0 of 1 free")
	h.blockedBy(h.refuses("fpga=all", "every fpga in service is held exclusively"), `container "a"`)
	h.gets("b", "gpu:1", "gpu=0")
}

func TestWhatIsOutOfServiceIsSkippedOrRefused(t *testing.T) {
	h := newHost(t, 5, 0)
	h.inv.Problems = []string{"the script\x1b[2J timed out"}
	h.inv.Devices[0].Problem = "it fell off the bus"
	testrig.Check(t, os.Remove(h.dir+"/GPU-1"))
	testrig.Check(t, lease.DrainDevices(h.cfg, h.inv.Devices[2:3], "root", "too hot"))
	h.cfg.Policy.Allowed = "gpu=0-2,4,9"
	for request, phrases := range map[string][]string{
		"gpu=0": {"gpu=0 is unusable (it fell off the bus)", `the script\x1b[2J timed out`},
		"gpu=1": {"GPU-1\" is missing"},
		"gpu=4-5": {"no such gpu", "gpu=0 (unusable: it fell", `gpu=2 (drained: "too hot")`, "gpu=3 (not in policy.allowed)",
			"gpu=4 (GPU-4)"},
		"gpu=GPU-9": {"no such gpu"},
		"gpu:2":     {"only 1 available"},
		"fpga=all":  {"no fpga is available", "this host has only gpu=0"},
	} {
		if err := h.refuses(request, phrases...); !errors.Is(err, ErrUnavailable) {
			t.Errorf("%v is not ErrUnavailable", err)
		}
	}
	h.refuses("gpu=2", "gpu=2 is drained (too hot)", "accelgate resume gpu=2")
	h.refuses("gpu=3", "policy.allowed")
	h.gets("a", "gpu=all", "gpu=4")
	h.gets("a", "gpu:1", "gpu=4")
}

func TestGrantedDevicesHaveCurrentNumbersAndTheInventoryIsUnchanged(t *testing.T) {
	h := newHost(t, 1, 0)
	granted, err := Take(h.cfg, h.inv, h.request("gpu:1"), h.holder("a"))
	if err != nil || !granted[0].Usable || granted[0].Nodes[0].Rule() != "c 1:3 rw" || h.inv.Devices[0].Usable {
		t.Errorf("granted %+v, %v from %+v", granted, err, h.inv)
	}
}

func TestAMIGInstanceAndItsGPUExcludeEachOther(t *testing.T) {
	h := withMIG(t)
	h.gets("a", "gpu:1", "gpu=1")
	h.gets("b", "gpu=0:1", "gpu=0:1")
	h.blockedBy(h.refuses("gpu:1"), `container "b" has gpu=0`)
	h.end("b")
	h.gets("c", "gpu:1", "gpu=0")
	h.blockedBy(h.refuses("gpu=MIG-0", "held exclusively"), `container "c"`)
}

func TestPolicyAndDrainsKnowMIGInstances(t *testing.T) {
	h := withMIG(t)
	h.cfg.Policy.Allowed = "gpu=0:1"
	h.gets("a", "gpu=all", "gpu=0:1")
	h.cfg.Policy.Allowed = "gpu=0"
	h.gets("a", "gpu=all", "gpu=0,gpu=0:0,gpu=0:1")
	testrig.Check(t, lease.DrainDevices(h.cfg, h.inv.Devices[1:2], "", ""))
	h.gets("a", "gpu=all", "gpu=0:1")
	testrig.Check(t, lease.DrainDevices(h.cfg, h.inv.Devices[:1], "", ""))
	h.refuses("gpu=0:1", "accelgate resume gpu=0")
}

func TestALeaseFollowsItsDevice(t *testing.T) {
	h := newHost(t, 3, 0)
	h.gets("a", "gpu=0", "gpu=0")
	h.gets("b", "gpu=1+exclusive", "gpu=1")
	h.inv.Devices = slices.Delete(h.inv.Devices, 0, 1)
	h.inv.Devices[0].Index, h.inv.Devices[1].Index = 0, 1
	h.blockedBy(h.refuses("gpu=0"), `container "b"`)
	h.inv.Devices[0].ID = "renamed"
	h.blockedBy(h.refuses("gpu=0"), `container "b"`)
	h.gets("c", "gpu:1", "gpu=1")
}

func TestALiveContainerKeepsItsKey(t *testing.T) {
	h := newHost(t, 2, 0)
	h.gets("a", "gpu=0+exclusive", "gpu=0")
	twin := h.holder("twin")
	twin.Key = "a"
	if got := outcome(Take(h.cfg, h.inv, h.request("gpu:1"), twin)); !strings.Contains(got, "already exists and holds gpu=0") {
		t.Errorf("a second container with the key got %q", got)
	}
	if got := outcome(TakeMore(h.cfg, h.inv, h.request("gpu=1"), h.holder("a"))); got != "gpu=1" {
		t.Errorf("TakeMore got %q", got)
	}
	h.blockedBy(h.refuses("gpu:1"), `container "a" has gpu=0,gpu=1`)
}

func TestPreviewAndRootlessTakeNothing(t *testing.T) {
	h := newHost(t, 2, 0)
	h.gets("a", "gpu=0+exclusive", "gpu=0")
	for got, want := range map[string]string{
		outcome(Preview(h.cfg, h.inv, h.request("gpu:1"))):    "gpu=1",
		outcome(Preview(h.cfg, h.inv, h.request("gpu=0"))):    "refused: gpu=0 is held",
		outcome(Rootless(h.cfg, h.inv, h.request("gpu=all"))): "gpu=0,gpu=1",
		outcome(Rootless(h.cfg, h.inv, h.request("gpu:1"))):   `refused: request "gpu:1": a rootless engine`,
	} {
		if !strings.HasPrefix(got, want) {
			t.Errorf("got %q, want %q", got, want)
		}
	}
	h.gets("b", "gpu:1", "gpu=1")
}

func TestDevicesBeingFreedAreCountedOnce(t *testing.T) {
	h := newHost(t, 4, 0)
	h.gets("one", "gpu:2+among=0-1", "gpu=0,gpu=1")
	h.gets("two", "gpu=2,3", "gpu=2,gpu=3")
	h.gets("three", "gpu=3", "gpu=3")
	testrig.Check(t, lease.MarkStopping(h.cfg, "one"))
	testrig.Check(t, lease.MarkStopping(h.cfg, "three"))

	h.cfg.Allocation.ReleaseWait.Duration = time.Millisecond
	if err := h.refuses("gpu:3", "0 of 4 free, 2 being freed"); strings.Contains(err.Error(), "release_wait") {
		t.Errorf("it waited for what cannot fit: %v", err)
	}
	h.refuses("gpu:2", "after 1ms (allocation.release_wait)")

	h.cfg.Allocation.ReleaseWait.Duration = time.Hour
	leaving := h.holders["one"]
	time.AfterFunc(100*time.Millisecond, func() { leaving.Stop(syscall.SIGKILL) })
	h.gets("four", "gpu:2", "gpu=0,gpu=1")
}

func TestACrowdedHostStillFindsWhatTheDeadLeft(t *testing.T) {
	h := newHost(t, manyLeased+3, 0)
	h.gets("a", "gpu:1+among=0", "gpu=0")
	h.gets("b", fmt.Sprint("gpu=1-", manyLeased+1), outcome(h.inv.Devices[1:manyLeased+2], nil))
	h.end("a")
	h.gets("c", "gpu:2", fmt.Sprint("gpu=0,gpu=", manyLeased+2))
}

// BenchmarkTake measures a lease, and the release of the one before it.
func BenchmarkTake(b *testing.B) {
	for _, c := range []struct {
		gpus, leases int
		others       string
	}{{8, 0, ""}, {8, 500, "gpu=0-3"}, {512, 500, "gpu:1"}} {
		b.Run(fmt.Sprintf("%d leases on %d GPUs", c.leases, c.gpus), func(b *testing.B) {
			h := newHost(b, c.gpus, 0)
			state, err := os.MkdirTemp("/dev/shm", "accelgate-bench") // in memory, as /run is
			testrig.Check(b, err)
			b.Cleanup(func() { testrig.Check(b, os.RemoveAll(state)) })
			h.cfg.StateDir = state
			take := func(id int, request devices.Request) {
				name := fmt.Sprintf("%064d", id)
				holder := lease.Holder{Key: "/run/containerd/moby/" + name, Alias: name, Container: name, Command: "python train.py",
					Pid: os.Getpid()}
				_, err := Take(h.cfg, h.inv, request, holder)
				testrig.Check(b, err)
			}
			for i := range c.leases {
				take(i, h.request(c.others))
			}
			for request := h.request("gpu:1"); b.Loop(); {
				take(-1, request)
			}
		})
	}
}

func TestALongRequestIsStoredShort(t *testing.T) {
	h := newHost(t, 4, 1)
	h.inv.Devices[1].PCI = "0000:3b:00.0"
	text := "fpga:1,gpu=0,3"
	for zeros := range 300 { // each spells the same address differently
		text += "," + strings.Repeat("0", zeros+1) + ":3b:00.0"
	}
	h.gets("a", text, "gpu=0,gpu=1,gpu=3,fpga=0")
	h.queues("b", text, "fpga:1")
	ledger, err := lease.Read(h.cfg)
	testrig.Check(t, err)
	for _, stored := range []*lease.Lease{ledger.Live()[0], ledger.Queue()[0]} {
		if stored.Request != "fpga:1,gpu=0-1,gpu=3" {
			t.Errorf("%s is stored with the request %.100q, of %d bytes", stored.Key, stored.Request, len(stored.Request))
		}
	}
}

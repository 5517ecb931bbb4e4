package grant

import (
	"strings"
	"testing"

	"accelgate/devices"
	"accelgate/internal/grant/lease"
	"accelgate/internal/testrig"
)

// mixedHost has two T4s, two A100s and an AMD GPU, with the memory that their drivers report.
func mixedHost(t *testing.T) *host {
	h := newHost(t, 5, 1)
	for i, card := range []devices.Device{
		{Vendor: "nvidia", Model: "Tesla T4", MemoryBytes: 15360 << 20}, {Vendor: "nvidia", Model: "Tesla T4", MemoryBytes: 15360 << 20},
		{Vendor: "nvidia", Model: "NVIDIA A100 80GB", MemoryBytes: 81920 << 20},
		{Vendor: "nvidia", Model: "NVIDIA A100 80GB", MemoryBytes: 81920 << 20},
		{Vendor: "amd", Model: "Instinct MI210", MemoryBytes: 65520 << 20},
	} {
		h.inv.Devices[i].Vendor, h.inv.Devices[i].Model, h.inv.Devices[i].MemoryBytes = card.Vendor, card.Model, card.MemoryBytes
	}
	h.inv.Drivers = []devices.Driver{{Vendor: "nvidia", Kind: devices.GPU, LimitsMemory: true}}
	return h
}

func TestQualifiersNarrowARequest(t *testing.T) {
	h := mixedHost(t)
	for request, want := range map[string]string{
		"gpu:2+model=A100": "gpu=2,gpu=3", "gpu:1+vendor=AMD": "gpu=4", "gpu:3+memory=16G+among=0-3": "gpu=1,gpu=2,gpu=3",
		"gpu:1+memory=80G": "gpu=3", "gpu:1+among=0,2": "gpu=2", "gpu=all+model=t4": "gpu=0,gpu=1",
		"gpu=all+vendor=nvidia+exclusive,fpga:1": "gpu=0,gpu=1,gpu=2,gpu=3,fpga=0",
	} {
		h.gets("a", request, want)
	}
	h.end("a")
	h.refuses("gpu:1+memory=81Gi", "too few devices meet its qualifiers", "gpu=2 is nvidia NVIDIA A100 80GB with 85.8G")
	h.refuses("gpu=0+model=a100", "gpu=0 is nvidia Tesla T4")
	h.refuses("fpga:1+memory=1G", "unknown memory")
}

func TestANamedDeviceCanBeHeldExclusively(t *testing.T) {
	h := newHost(t, 2, 0)
	h.gets("a", "gpu=0", "gpu=0")
	h.refuses("gpu=0+exclusive", "in use by another workload")
	next := h.queues("b", "gpu=0+exclusive", "in use")
	h.end("a")
	next.gets("gpu=0")
	h.refuses("gpu=0", "held exclusively")
}

func TestCountsKeepOffReservedAndIntegratedDevices(t *testing.T) {
	h := newHost(t, 4, 0)
	h.cfg.Allocation.Reserved, h.inv.Devices[3].Integrated = "gpu=2", true
	h.refuses("gpu:3", "only 2 available", "gpu=2 (in allocation.reserved)", "gpu=3 (integrated graphics)")
	h.gets("a", "gpu:2", "gpu=0,gpu=1")
	h.gets("service", "gpu=2+exclusive,3", "gpu=2,gpu=3")

	laptop := newHost(t, 1, 0)
	laptop.inv.Devices[0].Integrated = true
	laptop.gets("a", "gpu:1", "gpu=0")
}

func TestSharesArePackedByMemory(t *testing.T) {
	testrig.Isolated(t, testrig.V2, func(t *testing.T) {
		h := mixedHost(t)
		h.gets("a", "gpu:1+share=10G", "gpu=1")
		h.gets("b", "gpu:1+share=6G", "gpu=1")
		h.gets("c", "gpu:1+share=6G", "gpu=0")
		h.gets("whole", "gpu=3", "gpu=3")
		h.gets("d", "gpu:1+share=80G", "gpu=2")
		h.refuses("gpu:1+share=40G", "0 of 2 free")
		h.refuses("gpu=1+share=1G", "short of memory")
		h.refuses("gpu=0", "divided into shares")
		h.refuses("gpu:1+vendor=nvidia", "0 of 4 free")
		h.refuses("gpu=4+share=1G", "only NVIDIA's driver has one")
		h.inv.Drivers[0].LimitsMemory = false
		h.refuses("gpu:1+share=1G", "lacks nvmlDeviceSetMemoryLimits_v1")
	})
}

func TestAMonitorOpensEverythingAndTakesNoLease(t *testing.T) {
	h := newHost(t, 3, 0)
	h.refuses("gpu=all+monitor", "policy.allow_monitor")
	h.cfg.Policy.AllowMonitor = true
	h.gets("a", "gpu:1", "gpu=2")
	testrig.Check(t, lease.DrainDevices(h.cfg, h.inv.Devices[:1], "", ""))
	h.gets("exporter", "gpu=all+monitor", "gpu=0,gpu=1,gpu=2")
	h.gets("b", "gpu:1", "gpu=1")
}

func TestARestartedContainerGetsItsFormerDevices(t *testing.T) {
	h := newHost(t, 3, 0)
	h.gets("a", "gpu:1", "gpu=2")
	h.gets("b", "gpu:1", "gpu=1")
	h.end("a")
	h.end("b")
	h.gets("b", "gpu:1", "gpu=1")
	h.gets("other", "gpu:1", "gpu=2")
	h.gets("a", "gpu:1", "gpu=0")
}

func TestAKeptLeaseWaitsForItsContainerAndThenEnds(t *testing.T) {
	h := newHost(t, 2, 0)
	h.gets("service", "gpu:1+keep=1h", "gpu=1")
	h.gets("brief", "gpu:1+keep=50ms", "gpu=0")
	next := h.queues("next", "gpu:1", "0 of 2 free")
	h.queues("last", "gpu:1", "0 of 2 free")
	h.end("service")
	h.end("brief")
	next.gets("gpu=0")
	h.gets("service", "gpu:1+keep=1h", "gpu=1")

	job := h.holder("job")
	job.Type = lease.Run
	if got := outcome(Take(h.cfg, h.inv, h.request("gpu:1+keep=1m"), job)); !strings.Contains(got, "only a container") {
		t.Errorf("a run got %q", got)
	}
}

func TestMembersDivideALeaseAndOutliveIt(t *testing.T) {
	h := newHost(t, 4, 1)
	hold := lease.Holder{Key: "hold", Owner: "alice", Lasting: true, Token: "secret"}
	if got := outcome(Take(h.cfg, h.inv, h.request("gpu:2,fpga=0"), hold)); got != "gpu=2,gpu=3,fpga=0" {
		t.Fatal(got)
	}
	join := func(name, token, text, want string) {
		t.Helper()
		holder := h.holder(name)
		holder.Joins = token
		request, err := Joined(h.cfg, h.inv, h.request(text), holder)
		got := outcome(nil, err)
		if err == nil {
			got = outcome(Take(h.cfg, h.inv, request, holder))
		}
		if !strings.HasPrefix(got, want) {
			t.Fatalf("%s asked for %q and got %q, want %q", name, text, got, want)
		}
	}
	join("a", "secret", "gpu:1", "gpu=3")
	join("b", "secret", "gpu:1", "gpu=2")
	join("c", "secret", "gpu:1", "refused: gpu:1: 0 of 2 free")
	join("c", "secret", "gpu:3", "refused: gpu:3: the lease that is joined has only gpu=2,gpu=3,fpga=0")
	join("c", "secret", "gpu=0", "refused: gpu=0 is not in the lease that is joined")
	join("c", "guess", "", "refused: ACCELGATE_LEASE is not the token of a live lease")
	join("c", "secret", "", "gpu=2,gpu=3,fpga=0")
	h.end("b")
	h.end("c")
	testrig.Check(t, lease.Drop(h.cfg, "hold", nil))
	join("d", "secret", "", "refused: ACCELGATE_LEASE is not")
	h.refuses("gpu=3", "held exclusively")
	h.gets("e", "gpu:3", "gpu=0,gpu=1,gpu=2")
}

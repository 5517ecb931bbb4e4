package pipeline

import (
	"encoding/json"
	"errors"
	"os"
	"slices"
	"strings"
	"testing"

	"accelgate/config"
	"accelgate/devices"
	"accelgate/internal/grant"
	"accelgate/internal/grant/lease"
	"accelgate/internal/plan/driverfiles"
	"accelgate/internal/testrig"
)

// host has two GPUs, with the numbers of /dev/null and /dev/zero. Its inventory is given to each workload.
type host struct {
	t   *testing.T
	cfg *config.Config
	inv devices.Inventory
}

func newHost(t *testing.T) host {
	dir := testrig.Dir(t)
	h := host{t: t, cfg: config.Default()}
	h.cfg.StateDir, h.cfg.DataDir = dir+"/state", dir+"/data"
	for i, node := range []string{"/dev/null", "/dev/zero"} {
		h.inv.Devices = append(h.inv.Devices, devices.Device{Kind: devices.GPU, Index: i, ID: node, Nodes: []devices.Node{{Path: node}}})
	}
	return h
}

func (h host) workload(mode Mode, name, text string) Workload {
	request, err := devices.ParseRequest(text)
	testrig.Check(h.t, err)
	return Workload{Mode: mode, Request: request, Inventory: &h.inv, Holder: lease.Holder{Key: name, Container: name, Pid: os.Getpid()}}
}

func (h host) admits(w Workload, want string) devices.Plan {
	h.t.Helper()
	plan, err := Admit(h.cfg, w)
	if got := devices.Names(plan.Devices); err != nil || got != want {
		h.t.Fatalf("%s got %q, %v; want %q", w.Holder.Key, got, err, want)
	}
	return plan
}

func (h host) refuses(w Workload, phrase string) {
	h.t.Helper()
	if _, err := Admit(h.cfg, w); err == nil || !strings.Contains(err.Error(), phrase) {
		h.t.Fatalf("%s got %v, want a refusal with %q", w.Holder.Key, err, phrase)
	}
}

// logged takes each event of the audit log as "EVENT CONTAINER DEVICES".
func (h host) logged(want ...string) {
	h.t.Helper()
	var got []string
	log, _ := os.ReadFile(h.cfg.StateDir + "/audit.log") // absent until the first event
	for line := range strings.Lines(string(log)) {
		var event struct {
			Event, Container string
			Devices          []string
		}
		testrig.Check(h.t, json.Unmarshal([]byte(line), &event))
		got = append(got, strings.Join(append([]string{event.Event, event.Container}, event.Devices...), " "))
	}
	if !slices.Equal(got, want) {
		h.t.Errorf("the audit log has %q, want %q", got, want)
	}
}

func TestALeaseComesWithItsPlan(t *testing.T) {
	h := newHost(t)
	plan := h.admits(h.workload(Lease, "a", "gpu=1"), "gpu=1")
	if !slices.Equal(plan.Rules, []string{"c 1:5 rw"}) || !slices.Contains(plan.Env, "ACCELGATE_GRANTED=gpu=1") {
		t.Errorf("the plan is %+v", plan)
	}
	h.admits(h.workload(Extend, "a", "gpu=0+exclusive"), "gpu=0")
	h.refuses(h.workload(Lease, "b", "gpu:1"), "0 of 2 free")
	h.logged("grant a gpu=1", "grant a gpu=1 gpu=0", "refusal b")
}

func TestPreviewAndDescribeTakeNothingAndLogNothing(t *testing.T) {
	h := newHost(t)
	h.admits(h.workload(Preview, "preview", "gpu:2"), "gpu=0,gpu=1")
	h.admits(h.workload(Lease, "a", "gpu:2"), "gpu=0,gpu=1")
	h.refuses(h.workload(Preview, "preview", "gpu=0"), "held exclusively")
	h.admits(h.workload(Describe, "spec", "gpu=0"), "gpu=0")
	h.logged("grant a gpu=0 gpu=1")
}

func TestAQueuedWorkloadWaitsForTheHolder(t *testing.T) {
	h := newHost(t)
	h.admits(h.workload(Lease, "a", "gpu:2"), "gpu=0,gpu=1")
	waiter := h.workload(Queue, "b", "gpu:1")
	waiter.Wait = Wait{Context: t.Context(), Report: func(string) { testrig.Check(t, lease.Release(h.cfg, "a")) }}
	// The config of the moment at which it starts has the last word.
	waiter.Wait.Config = func() (*config.Config, error) {
		edited := *h.cfg
		edited.Allocation.Reserved = "gpu=1"
		return &edited, nil
	}
	h.admits(waiter, "gpu=0")
	h.logged("grant a gpu=0 gpu=1", "release a gpu=0 gpu=1", "grant b gpu=0")
}

func TestAssignedDevicesReplaceTheRequest(t *testing.T) {
	h := newHost(t)
	job := h.workload(Assigned, "job", "gpu=0")
	job.DevicesOnly = true
	job.Assign = func(inv devices.Inventory) (grant.Assignment, error) {
		return grant.Assignment{Devices: inv.Devices[1:]}, nil
	}
	if plan := h.admits(job, "gpu=1"); len(plan.Nodes)+len(plan.Env) > 0 {
		t.Errorf("a plan of devices only has %+v", plan)
	}
	job.Assign = func(devices.Inventory) (grant.Assignment, error) { return grant.Assignment{}, errors.New("no answer") }
	h.refuses(job, "no answer")
	h.logged("grant job gpu=1", "refusal job")
}

func TestOnlyAWorkloadThatAsksForADeviceNeedsDiscovery(t *testing.T) {
	h := newHost(t)
	testrig.WriteFile(t, h.cfg.StateDir, "not a directory", 0o644)
	nothing, driver, device := h.workload(Lease, "nothing", "none"), h.workload(Lease, "driver", "none"),
		h.workload(Lease, "device", "gpu=0")
	nothing.Inventory, driver.Inventory, device.Inventory, driver.DriverOnly = nil, nil, nil, true
	h.admits(nothing, "")
	h.admits(driver, "")
	h.refuses(device, "")
}

func TestAMissingDeviceMakesDiscoveryRunOnceMore(t *testing.T) {
	testrig.Isolated(t, testrig.V2, func(t *testing.T) {
		testrig.Overlay(t, "/usr")
		testrig.CopyFile(t, testrig.Program(t, "accelgate"), "/usr/local/sbin/accelgate") // which does the discovery
		h := newHost(t)
		var err error
		h.cfg, err = config.Load(testrig.NewHost(t, 3, 0).Config)
		testrig.Check(t, err)
		h.admits(h.workload(Lease, "a", "gpu=2"), "gpu=2")
		h.refuses(h.workload(Lease, "b", "gpu=3"), "no such gpu")
		h.logged("grant a gpu=2", "refusal b")
	})
}

func TestTheImageIsNotReadUnlessThereIsADriver(t *testing.T) {
	h := newHost(t)
	w := h.workload(Lease, "a", "gpu=0")
	w.Image = func() (*driverfiles.Image, error) { return nil, errors.New("the image was read") }
	h.admits(w, "gpu=0")
	h.inv.Drivers = []devices.Driver{{Kind: devices.GPU}}
	w.Inventory = &h.inv
	h.refuses(w, "the image was read")
}

func TestUnknownCapabilitiesAreRefusedBeforeAnyLease(t *testing.T) {
	h := newHost(t)
	w := h.workload(Lease, "a", "gpu=0")
	w.Env = []string{"NVIDIA_DRIVER_CAPABILITIES=compote"}
	h.refuses(w, "compote")
	h.logged("refusal a")
}

package grant

import (
	"errors"
	"strings"
	"testing"

	"accelgate/internal/grant/lease"
	"accelgate/internal/testrig"
)

func TestAssignedDevicesObeyTheSameRules(t *testing.T) {
	h := newHost(t, 4, 0)
	gpus := h.inv.Devices
	testrig.Check(t, lease.DrainDevices(h.cfg, gpus[3:], "root", "ECC errors"))
	var skipped []error
	for _, step := range []struct {
		holder     string
		assignment Assignment
		want       string
	}{
		{"a", Assignment{Devices: gpus[:1], Exclusive: gpus[:1]}, "gpu=0"},
		{"a", Assignment{Devices: gpus[1:3], Exclusive: gpus[1:2]}, "gpu=1,gpu=2"},
		{"b", Assignment{Devices: gpus[:1]}, "gpu=0"}, // the relaunch of a gave it up
		{"c", Assignment{Devices: gpus[2:3]}, "gpu=2"},
		{"d", Assignment{Devices: gpus[1:2]}, "held exclusively"},
		{"d", Assignment{Devices: gpus[2:3], Exclusive: gpus[2:3]}, "cannot be shared"},
		{"d", Assignment{Devices: gpus[2:]}, "ECC errors"},
		{"d", Assignment{Devices: gpus[1:], Optional: gpus[1:], Skipped: func(err error) { skipped = append(skipped, err) }}, "gpu=2"},
	} {
		granted, err := TakeAssigned(h.cfg, h.inv, step.assignment, h.holder(step.holder))
		isRefusal := !strings.HasPrefix(step.want, "gpu=")
		if got := outcome(granted, err); isRefusal && (err == nil || !strings.Contains(got, step.want)) || !isRefusal && got != step.want {
			t.Fatalf("%s was assigned %s and got %q, want %q", step.holder, step.assignment.Request(), got, step.want)
		}
	}
	if len(skipped) != 2 {
		t.Errorf("the reasons for skipping two devices are %v", skipped)
	}
}

func TestAnAssignedDevicesRefusalAdvisesTheOperator(t *testing.T) {
	h := newHost(t, 5, 0)
	gpus := h.inv.Devices
	h.gets("owner", "gpu=0+exclusive", "gpu=0")
	h.gets("sharer", "gpu=1", "gpu=1")
	testrig.Check(t, lease.DrainDevices(h.cfg, gpus[2:3], "root", "ECC errors"))
	gpus[3].Problem = "it fell off the bus"
	h.cfg.Policy.Allowed = "gpu=0-3"
	for i, want := range []string{
		"YARN allocated gpu=0, which is held exclusively by another workload; submit the job again later",
		"YARN allocated gpu=1, which is in use by another workload and cannot be shared; submit the job again later",
		"YARN allocated gpu=2, which is drained (ECC errors); the node's operator can run accelgate resume gpu=2, or remove it",
		"YARN allocated gpu=3, which is unusable (it fell off the bus); the node's operator can repair it",
		"YARN allocated gpu=4, which is not in policy.allowed; the node's operator can add it there",
	} {
		assignment := Assignment{Scheduler: "YARN", Devices: gpus[i : i+1], Exclusive: gpus[1:2]}
		_, err := TakeAssigned(h.cfg, h.inv, assignment, h.holder("job"))
		if err == nil || !strings.HasPrefix(err.Error(), want) || errors.Is(err, ErrUnavailable) != (i == 3) {
			t.Fatalf("got %v, want %q", err, want)
		}
		if i < 2 {
			h.blockedBy(err, []string{"owner", "sharer"}[i])
		}
	}
}

package doctor

import (
	"context"
	"strings"
	"time"

	"accelgate/devices"
	"accelgate/internal/apply/sandbox"
)

const (
	probeTimeout = time.Minute
	// fakeMajor is set aside for local use. The kernel consults the cgroup before it looks for a driver.
	fakeMajor = 60
)

// probe has a sandbox that was granted nothing try to open every device. It takes no lease.
func (h host) probe(ctx context.Context) Finding {
	if err := sandbox.Check(); err != nil {
		return Finding{
			ID: "host.probe", Severity: Error, Fix: "sudo accelgate doctor --probe",
			Message: "no sandbox was started: that takes root, outside any user namespace",
		}
	}
	var nodes []devices.Node
	var names []string
	for _, device := range h.Inventory.Devices {
		plan := devices.NewPlan(nil)
		if device.Usable && plan.AddNodes(device.Nodes, nil) == nil {
			nodes, names = append(nodes, plan.Nodes...), append(names, device.String())
		}
	}
	if len(nodes) == 0 {
		nodes, names = []devices.Node{{Major: fakeMajor}}, []string{"a fake device, since the host has no usable one"}
	}
	ctx, cancel := context.WithTimeout(ctx, probeTimeout)
	defer cancel()
	if err := sandbox.Probe(ctx, h.cfg.StateDir, nodes); err != nil {
		return Finding{
			ID: "host.probe", Severity: Error, Message: "isolation is not proved: " + err.Error(),
			Fix: "fix any host.cgroup finding, and check that no such node is one that every container has, as /dev/null is",
		}
	}
	return Finding{
		ID: "host.probe", Severity: OK,
		Message: "in a sandbox, a permitted device opened, and the kernel refused " + strings.Join(names, ", "),
	}
}

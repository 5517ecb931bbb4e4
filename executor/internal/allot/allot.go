// Package allot finds the devices that YARN allocated to a Docker or runc container, and plans them.
package allot

import (
	"errors"
	"slices"

	"accelgate/devices"
	"accelgate/executor/internal/isolation"
	"accelgate/executor/internal/job"
	"accelgate/internal/grant/lease"
	"accelgate/internal/inventory"
	"accelgate/internal/plan/driverfiles"
	"accelgate/internal/planner"
)

// Share is a container's devices.
type Share struct {
	Devices []devices.Device

	node      *job.Node
	container string
	inventory devices.Inventory
}

// Take learns the container's devices, and records that it holds them while this process lives.
func Take(n *job.Node, j *job.Job, logDir string, claim Claim) (Share, error) {
	share := Share{node: n, container: j.Container}
	gpus, deduced, err := findGPUs(n, j, claim)
	if errors.Is(err, errUnconfirmed) {
		j.Warn(logDir, err)
	} else if err != nil {
		return share, err
	}
	passed, err := isolation.CardsOf(n, claim.Nodes)
	if err != nil {
		return share, err
	}
	extra := isolation.Extra{Cards: slices.Concat(gpus, passed)}
	if deduced {
		extra.Alone = gpus
	}
	if share.Devices, err = isolation.Settle(n, j, extra); err != nil || len(share.Devices) == 0 {
		return share, err
	}
	share.inventory, err = inventory.Load(n.Config)
	return share, err
}

// Follow ties the lease to the container's process, which outlives an executor that is killed.
func (s Share) Follow(pid int) error {
	if len(s.Devices) == 0 {
		return nil
	}
	return lease.Move(s.node.Config, s.container, pid, "")
}

// HasDriver reports whether the plan depends on the image.
func (s Share) HasDriver() bool { return len(s.inventory.DriversOf(s.Devices)) > 0 }

// Plan is the same plan as any other container gets for these devices.
func (s Share) Plan(image driverfiles.Image) (devices.Plan, error) {
	if len(s.Devices) == 0 {
		return devices.NewPlan(nil), nil
	}
	capabilities, err := driverfiles.Capabilities(image.Env)
	if err != nil {
		return devices.Plan{}, err
	}
	plan, err := planner.Prepare(s.node.Config, planner.Needs{Capabilities: capabilities},
		func(devices.Inventory) ([]devices.Device, error) { return s.Devices, nil })
	if err != nil {
		return plan, err
	}
	err = driverfiles.ConfigureLoader(&plan, image)
	return plan, err
}

// Package assign finds the devices that YARN allocated to a Docker or runc container, and plans them.
package assign

import (
	"errors"
	"slices"
	"sync"

	"accelgate/devices"
	"accelgate/executor/internal/isolation"
	"accelgate/executor/internal/job"
	"accelgate/internal/grant/lease"
	"accelgate/internal/pipeline"
	"accelgate/internal/plan/driverfiles"
)

// Container is a Docker or runc container that is about to be created.
type Container struct {
	// LogDir is where a warning for the job's user goes.
	LogDir string
	Hints  Hints
	// Image is as in pipeline.Workload.
	Image func() (*driverfiles.Image, error)
}

// Admit learns the container's devices, leases them for as long as this process lives, and returns their plan.
func Admit(n *job.Node, j *job.Job, c Container) (devices.Plan, error) {
	extra := sync.OnceValues(func() (isolation.Extra, error) {
		gpus, deduced, err := findGPUs(n, j, c.Hints)
		if errors.Is(err, errUnconfirmed) {
			j.Warn(c.LogDir, err)
		} else if err != nil {
			return isolation.Extra{}, err
		}
		passed, err := isolation.CardsOf(n, c.Hints.Nodes)
		extra := isolation.Extra{Cards: slices.Concat(gpus, passed)}
		if deduced {
			extra.Alone = gpus
		}
		return extra, err
	})
	return isolation.Admit(n, j, pipeline.Workload{Image: c.Image}, extra)
}

// Follow ties the plan's lease to the container's process, which outlives an executor that is killed.
func Follow(n *job.Node, j *job.Job, plan devices.Plan, pid int) error {
	if len(plan.Devices) == 0 {
		return nil
	}
	return lease.Move(n.Config, j.Container, pid, "")
}

// Package assign decides which devices are a YARN job's, leases them, and has package confine deny the rest.
//
// With accelgate's Java class, the NodeManager reports them in a file (allocation.go, exact.go).
// Without it they are inferred from the module calls and with package fallback (modules.go, inferred.go).
package assign

import (
	"errors"
	"fmt"
	"os"
	"slices"

	"accelgate/devices"
	"accelgate/executor/internal/confine"
	"accelgate/executor/internal/exit"
	"accelgate/executor/internal/job"
	"accelgate/internal/grant"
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

// Hints is what a container's launch command says about its devices.
type Hints struct {
	// Possible is false when the container is known to have no GPU but those among Nodes.
	Possible bool
	// Marked is true if the command itself marks it as a GPU container. It then never starts without its GPUs.
	Marked bool
	// Numbers are a plugin's for the GPUs, and are set only when the job cannot have written them.
	Numbers []string
	// Nodes are the host paths of the device nodes that a plugin has the engine pass in.
	Nodes []string
}

// Admit finds a container's devices, leases them for as long as this process lives, and returns their plan.
func Admit(n *job.Node, j *job.Job, c Container) (devices.Plan, error) {
	confined, err := confine.Open(n, j, 0, nil)
	if err != nil {
		return devices.Plan{}, err
	}
	defer confined.Close()
	return (&launch{n: n, j: j, Container: c, confined: confined}).admit()
}

// Process is Admit for a plain job. It also puts the job's paused first process under its device rules,
// and in the cgroups that the launch names.
func Process(n *job.Node, j *job.Job, logDir string, pid int, cgroupFiles []string) error {
	confined, err := confine.Open(n, j, pid, cgroupFiles)
	if err != nil {
		return exit.CgroupWrite.Wrap(err)
	}
	defer confined.Close()
	if _, err = (&launch{n: n, j: j, Container: Container{LogDir: logDir}, confined: confined, plain: true}).admit(); err == nil {
		err = confined.Join()
	}
	return exit.CgroupWrite.Wrap(err)
}

// Follow ties the plan's lease to the container's process, which outlives an executor that is killed.
func Follow(n *job.Node, j *job.Job, plan devices.Plan, pid int) error {
	if len(plan.Devices) == 0 {
		return nil
	}
	return lease.Move(n.Config, j.Container, pid, "")
}

// launch is one start of a job.
type launch struct {
	Container
	n        *job.Node
	j        *job.Job
	confined *confine.Launch
	plain    bool
}

// A choice is the devices that YARN allocated to a job, and those that it keeps from the job.
type choice struct {
	grant.Assignment
	// kinds are those of which the job may open no other device.
	kinds []devices.Kind
	// denied are further nodes to refuse, which the inventory need not know.
	denied   []confine.Number
	exact    bool
	warnings []error
}

// A chooser is given an inventory on which Stat was called. The pipeline may call it again with a newer one.
type chooser func(devices.Inventory) (choice, error)

func (l *launch) admit() (devices.Plan, error) {
	choose, err := l.chooser()
	if err != nil {
		return devices.Plan{}, err
	}
	if choose == nil { // no device is involved, so the job starts even where discovery fails
		return devices.NewPlan(nil), l.confined.Start(confine.Grant{})
	}
	inv, err := loadInventory(l.n)
	if err != nil {
		return devices.Plan{}, err
	}
	var chosen choice
	plan, err := pipeline.Admit(l.n.Config, pipeline.Workload{
		Mode: pipeline.Assigned, Inventory: &inv, DevicesOnly: l.plain, Image: l.Image,
		Holder: lease.Holder{
			Key: l.j.Container, Container: l.j.Container, Command: "yarn " + l.j.App, User: l.j.User,
			Type: lease.YARN, Owner: l.j.User, Name: l.j.App,
			Pid: os.Getpid(), Cgroup: l.confined.Cgroup(),
		},
		Assign: func(current devices.Inventory) (_ grant.Assignment, err error) {
			inv = current.Stat()
			if chosen, err = choose(inv); err == nil {
				err = l.applyDeniedNumbers(&chosen)
			}
			chosen.Scheduler = "YARN"
			chosen.Skipped = func(err error) {
				chosen.warnings = append(chosen.warnings, fmt.Errorf("the job starts without a device that YARN may have allocated: %w", err))
			}
			return chosen.Assignment, err
		},
	})
	if err != nil {
		return plan, err
	}
	if err := l.confined.Start(chosen.rules(inv, plan.Devices)); err != nil {
		return plan, err
	}
	for _, warning := range chosen.warnings {
		l.j.Warn(l.LogDir, warning)
	}
	return plan, nil
}

// chooser is nil for a job that has no device, and needs no rule.
func (l *launch) chooser() (chooser, error) {
	passed, err := numbersAt(l.Hints.Nodes)
	if err != nil {
		return nil, err
	}
	allocation, err := takeAllocation(l.n, l.j)
	if err != nil {
		return nil, err
	}
	if allocation != nil {
		return l.exactChooser(allocation, passed), nil
	}
	return l.inferringChooser(passed)
}

// applyDeniedNumbers enforces devices.denied-numbers, whichever modules were called.
func (l *launch) applyDeniedNumbers(c *choice) error {
	forbidden, err := deniedNumbers(l.n)
	if err != nil || len(forbidden) == 0 {
		return err
	}
	isForbidden := func(d devices.Device) bool { return intersect(numbersOf(d.Nodes), forbidden) }
	c.Devices = slices.DeleteFunc(c.Devices, func(d devices.Device) bool { return isForbidden(d) && d.In(c.Optional) })
	if at := slices.IndexFunc(c.Devices, isForbidden); at >= 0 {
		return fmt.Errorf("YARN allocated %s, which devices.denied-numbers forbids; make the two agree", c.Devices[at])
	}
	if l.confined.Cgroup() != "" {
		c.denied = append(c.denied, forbidden...)
	} else if l.plain {
		c.warnings = append(c.warnings, errors.New("devices.denied-numbers is not enforced, because the NodeManager made "+
			"no device cgroup for this job; it makes one only when a GPU, FPGA or device plugin is on"))
	}
	return nil
}

// rules turns a choice into what package confine applies. granted lacks the optional devices that were skipped.
func (c choice) rules(inv devices.Inventory, granted []devices.Device) confine.Grant {
	scheduled := slices.DeleteFunc(slices.Clone(inv.Devices), func(d devices.Device) bool { return !slices.Contains(c.kinds, d.Kind) })
	g := confine.Grant{Exact: c.exact, Nodes: numbersOfDevices(inv, granted)}
	g.Denied = append(confine.Without(numbersOfDevices(inv, scheduled), g.Nodes), c.denied...)
	for _, device := range granted {
		g.Devices = append(g.Devices, stateName(device))
		if c.exact && device.Kind == devices.FPGA { // for jobs that start after the Java class is removed
			g.FPGAs = append(g.FPGAs, stateName(device))
		}
	}
	return g
}

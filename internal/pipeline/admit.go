// Package pipeline answers the question that every integration asks: which devices may this
// workload open? Admit is the place to start reading accelgate.
package pipeline

import (
	"errors"

	"accelgate/config"
	"accelgate/devices"
	"accelgate/internal/grant"
	"accelgate/internal/grant/lease"
	"accelgate/internal/inventory"
	"accelgate/internal/plan"
	"accelgate/internal/plan/driverfiles"
	"accelgate/internal/sys/proc"
)

// Admit grants a workload its devices and returns the plan that its integration applies.
//
// The cached inventory may be out of date. So if a device or a driver file is missing, Admit runs
// discovery and tries once more. A refusal of a workload that would have taken a lease is logged.
// A lease that was taken before a later step failed ends with its holder, like any other.
func Admit(cfg *config.Config, w Workload) (devices.Plan, error) {
	result, err := admit(cfg, &w, w.cachedInventory)
	if w.Mode != Describe && inventoryMayBeStale(err) {
		result, err = admit(cfg, &w, inventory.Reload)
	}
	if _, ok := errors.AsType[optionalDriverError](err); ok {
		return result, nil
	}
	if err != nil && w.Mode.takesLease() && proc.HostRoot() {
		err = lease.Refused(cfg, w.Holder, w.Request.String(), err)
	}
	return result, err
}

// admit is one pass through the pipeline, with the inventory that load returns.
func admit(cfg *config.Config, w *Workload, load func(*config.Config) (devices.Inventory, error)) (devices.Plan, error) {
	nothing := devices.NewPlan(nil)
	capabilities, err := driverfiles.Capabilities(w.Env) // the parts of the driver that it needs
	if err != nil {
		return nothing, err
	}
	if w.wantsNothing() {
		return nothing, nil // it starts even on a host where discovery fails
	}

	// 1. Inventory: what exists on this host.
	inv, err := load(cfg)
	if err != nil {
		return nothing, w.markOptional(err)
	}

	// 2. Request: what the workload asked for, or what its scheduler assigned to it.
	var assignment grant.Assignment
	if w.Mode == Assigned {
		if assignment, err = w.Assign(inv); err != nil {
			return nothing, err
		}
		w.Request = assignment.Request()
	}

	// 3. Grant: policy, drains and other workloads' leases decide which devices it gets.
	granted, err := w.grant(cfg, inv, assignment)
	if err != nil || w.DevicesOnly {
		return devices.NewPlan(granted), err
	}

	// 4. Plan: the device nodes, cgroup rules, driver files and environment that go with them.
	var image *driverfiles.Image
	if w.Image != nil && (w.DriverOnly || len(inv.DriversOf(granted)) > 0) {
		if image, err = w.Image(); err != nil {
			return nothing, err
		}
		if capabilities, err = driverfiles.Capabilities(image.Env); err != nil {
			return nothing, err
		}
	}
	result, err := plan.Build(cfg, inv, granted, plan.Options{Capabilities: capabilities, DriverOnly: w.DriverOnly})
	if err != nil {
		return nothing, w.markOptional(err)
	}
	if image != nil {
		err = driverfiles.ConfigureLoader(&result, *image)
	}
	return result, err
}

// grant picks the function of package grant that serves the workload's mode.
func (w *Workload) grant(cfg *config.Config, inv devices.Inventory, assignment grant.Assignment) ([]devices.Device, error) {
	switch {
	case len(w.Request) == 0:
		return nil, nil
	case w.Mode == Preview:
		return grant.Preview(cfg, inv, w.Request)
	case w.Mode == Describe:
		return grant.Describe(cfg, inv, w.Request)
	case w.Mode == Assigned:
		return grant.TakeAssigned(cfg, inv, assignment, w.Holder)
	case !proc.HostRoot(): // a rootless engine
		return grant.Rootless(cfg, inv, w.Request)
	case w.Mode == Extend:
		return grant.TakeMore(cfg, inv, w.Request, w.Holder)
	case w.Mode == Queue:
		return grant.Queue(w.Wait.Context, cfg, inv, w.Request, w.Holder, w.Wait.Report)
	}
	return grant.Take(cfg, inv, w.Request, w.Holder)
}

func inventoryMayBeStale(err error) bool {
	return errors.Is(err, grant.ErrUnavailable) || errors.Is(err, driverfiles.ErrNoSnapshot) || errors.Is(err, devices.ErrNoNode)
}

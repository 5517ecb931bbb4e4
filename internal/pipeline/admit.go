// Package pipeline answers the question that every integration asks: which devices may this
// workload open? Admit is the place to start reading accelgate.
package pipeline

import (
	"cmp"
	"errors"
	"fmt"
	"slices"

	"accelgate/config"
	"accelgate/devices"
	"accelgate/internal/grant"
	"accelgate/internal/grant/lease"
	"accelgate/internal/inventory"
	"accelgate/internal/plan"
	"accelgate/internal/plan/driverfiles"
	"accelgate/internal/plan/memorylimit"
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
		result, err = admit(cmp.Or(w.current, cfg), &w, inventory.Reload)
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
	capabilities, err := capabilitiesIn(cfg, w.Env)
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

	// 2. Request: what the workload asked for, what its scheduler assigned to it, or the lease that it joins.
	var assignment grant.Assignment
	w.Share = max(w.Share, w.Request.Share())
	if w.AnyVendor {
		w.Request = forHostsVendor(w.Request, inv)
	}
	if w.Assign != nil {
		if assignment, err = w.Assign(inv); err != nil {
			return nothing, err
		}
		w.Request = assignment.Request()
	} else if w.Holder.Joining() {
		joined, err := grant.Joined(cfg, inv, w.Request, w.Holder)
		if err != nil {
			return nothing, err
		}
		w.Request, w.Share = joined, joined.Share()
	}

	// 3. Grant: policy, drains and other workloads' leases decide which devices it gets.
	// A workload that had to wait goes on with the config and the inventory of the moment at which it starts.
	admitted, err := w.grant(cfg, inv, assignment)
	cfg, inv, granted := admitted.Config, admitted.Inventory, admitted.Devices
	if w.current = cfg; err != nil || w.DevicesOnly {
		return devices.NewPlan(granted), err
	}
	w.leased = w.Assign == nil && w.Mode.takesLease() && len(granted) > 0 && !w.Request.OnlyMonitors() && proc.HostRoot()

	// 4. Plan: the device nodes, cgroup rules, driver files and environment that go with them.
	var image *driverfiles.Image
	env := w.Env
	if w.Image != nil && (w.DriverOnly || len(inv.DriversOf(granted)) > 0) {
		if image, err = w.Image(); err != nil {
			return nothing, err
		}
		env, image.AnyDriver = image.Env, cfg.Policy.ToolkitMode == config.ToolkitCDI
		if capabilities, err = capabilitiesIn(cfg, env); err != nil {
			return nothing, err
		}
	}
	options := plan.Options{Capabilities: capabilities, DriverOnly: w.DriverOnly, Env: env, FixedNodes: w.FixedNodes}
	result, err := plan.Build(cfg, inv, granted, options)
	if err != nil {
		return nothing, w.markOptional(err)
	}
	if result.MemoryLimit, err = w.memoryLimit(inv, granted, env); err != nil {
		return nothing, err
	}
	if image != nil {
		err = driverfiles.ConfigureLoader(&result, *image)
	}
	return result, err
}

// capabilitiesIn returns the parts of the driver that an environment asks for.
func capabilitiesIn(cfg *config.Config, env []string) ([]string, error) {
	if cfg.Policy.ToolkitMode == config.ToolkitCDI {
		return devices.Capabilities(), nil
	}
	return driverfiles.Capabilities(env)
}

// grant picks the function of package grant that serves the workload's mode.
func (w *Workload) grant(cfg *config.Config, inv devices.Inventory, assignment grant.Assignment) (_ grant.Admitted, err error) {
	var granted []devices.Device
	switch {
	case len(w.Request) == 0:
	case w.leased: // by the first pass, whose plan failed
		granted, err = grant.Again(cfg, inv, w.Holder.Key)
	case w.Mode == Leased:
		granted = slices.DeleteFunc(slices.Clone(inv.Devices), func(d devices.Device) bool { return !d.In(assignment.Devices) })
	case w.Mode == Preview:
		granted, err = grant.Preview(cfg, inv, w.Request)
	case w.Mode == Describe:
		granted, err = grant.Describe(cfg, inv, w.Request)
	case w.Mode == Assigned:
		granted, err = grant.TakeAssigned(cfg, inv, assignment, w.Holder)
	case !proc.HostRoot(): // a rootless engine
		granted, err = grant.Rootless(cfg, inv, w.Request)
	case w.Mode == Extend:
		granted, err = grant.TakeMore(cfg, inv, w.Request, w.Holder)
	case w.Mode == Queue:
		return grant.Queue(cfg, inv, w.Request, w.Holder, w.reloadingWait())
	default:
		granted, err = grant.Take(cfg, inv, w.Request, w.Holder)
	}
	return grant.Admitted{Config: cfg, Inventory: inv, Devices: granted}, err
}

// memoryLimit refuses a limit that the workload's integration would not apply.
func (w *Workload) memoryLimit(inv devices.Inventory, granted []devices.Device, env []string) (*devices.MemoryLimit, error) {
	limit, err := memorylimit.For(inv, granted, w.Share, env)
	if limit != nil && w.Mode.takesLease() && (!w.LimitsMemory || !proc.HostRoot()) {
		return nil, fmt.Errorf("a GPU memory limit cannot be enforced here, because accelgate does not control the cgroup of this %s; "+
			"unset NVIDIA_GPU_MEMORY_LIMIT and NVIDIA_GPU_MEMORY_REQUEST", cmp.Or(w.Holder.Type, "workload"))
	}
	return limit, err
}

func inventoryMayBeStale(err error) bool {
	return errors.Is(err, grant.ErrUnavailable) || errors.Is(err, driverfiles.ErrNoSnapshot) || errors.Is(err, devices.ErrNoNode)
}

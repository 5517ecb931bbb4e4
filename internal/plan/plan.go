// Package plan turns granted devices into a plan: their device nodes, cgroup rules,
// driver files and environment variables.
package plan

import (
	"fmt"
	"slices"

	"accelgate/config"
	"accelgate/devices"
	"accelgate/internal/plan/driverfiles"
)

// GrantedVariable tells a workload which of the host's devices it has. It is never read.
const GrantedVariable = "ACCELGATE_GRANTED"

// Options is what a workload wants beside its devices.
type Options struct {
	// Capabilities choose the driver's files; nil means compute and utility.
	Capabilities []string
	// DriverOnly brings NVIDIA's files even with none of its devices.
	DriverOnly bool
	// Env is the workload's environment, which may ask for features such as NVIDIA_GDS.
	Env []string
	// FixedNodes is for a caller that cannot add nodes for such a feature.
	FixedNodes bool
}

// Build makes the plan. Device numbers are read from the nodes as they are now.
func Build(cfg *config.Config, inv devices.Inventory, granted []devices.Device, options Options) (devices.Plan, error) {
	plan := devices.NewPlan(granted)
	capabilities := driverfiles.Complete(options.Capabilities)
	if err := addDevices(&plan, cfg, inv, capabilities); err != nil {
		return plan, err
	}
	for _, driver := range inv.Drivers {
		serving := slices.ContainsFunc(granted,
			func(d devices.Device) bool { return d.Vendor == driver.Vendor && d.Kind == driver.Kind })
		wanted := options.DriverOnly && driver.Vendor == "nvidia"
		if !serving && !wanted {
			continue
		}
		if err := driverfiles.AddTo(&plan, driver, capabilities); err != nil {
			return plan, err
		}
		if !serving {
			continue
		}
		if err := plan.AddNodes(driver.Nodes, capabilities); err != nil {
			return plan, fmt.Errorf("the %s driver: %w", driver.Vendor, err)
		}
	}
	if len(granted) == 0 {
		return plan, nil
	}
	plan.Env = append(plan.Env, GrantedVariable+"="+devices.Names(granted))
	if err := addExtras(&plan, cfg, inv); err != nil || !slices.ContainsFunc(granted, func(d devices.Device) bool { return d.Vendor == "nvidia" }) {
		return plan, err
	}
	return plan, addFeatures(&plan, cfg, options)
}

func addDevices(plan *devices.Plan, cfg *config.Config, inv devices.Inventory, capabilities []string) error {
	request, err := devices.ParseRequest(cfg.Policy.Reprogram)
	if err != nil {
		return fmt.Errorf("policy.reprogram: %w", err)
	}
	var reprogrammable []devices.Device
	for _, item := range request {
		matched, _ := inv.Match(item)
		reprogrammable = append(reprogrammable, matched...)
	}
	for _, device := range plan.Devices {
		own := capabilities
		if device.In(reprogrammable) {
			own = append(slices.Clone(own), "reprogram")
		}
		if err := plan.AddNodes(device.Nodes, own); err != nil {
			return fmt.Errorf("%s: %w", device, err)
		}
	}
	return nil
}

package planner

import (
	"errors"

	"accelgate/config"
	"accelgate/devices"
	"accelgate/internal/grant"
	"accelgate/internal/inventory"
	"accelgate/internal/plan/driverfiles"
)

// Chooser picks the devices of a request from an inventory, as grant.Take does.
type Chooser func(devices.Inventory) ([]devices.Device, error)

// Prepare runs the pipeline from the cached inventory to a plan. If something is
// missing it discovers again and tries once more: the host may have been fixed.
func Prepare(cfg *config.Config, needs Needs, choose Chooser) (plan devices.Plan, err error) {
	for _, load := range []func(*config.Config) (devices.Inventory, error){inventory.Load, inventory.Reload} {
		var inv devices.Inventory
		if inv, err = load(cfg); err != nil {
			break
		}
		var granted []devices.Device
		if granted, err = choose(inv); err == nil {
			plan, err = Build(cfg, inv, granted, needs)
		}
		if !errors.Is(err, grant.ErrUnavailable) && !errors.Is(err, driverfiles.ErrNotStaged) && !errors.Is(err, devices.ErrNoNode) {
			break
		}
	}
	return plan, err
}

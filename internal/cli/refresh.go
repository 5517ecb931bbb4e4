package cli

import (
	"context"
	"encoding/json"
	"syscall"
	"time"

	"github.com/urfave/cli/v2"

	"accelgate/config"
	"accelgate/devices"
	"accelgate/internal/inventory"
	"accelgate/internal/inventory/discovery"
	"accelgate/internal/inventory/hostview"
	"accelgate/internal/plan/driverfiles"
)

// sinceFlag is how the static programs call refresh; it prints the whole inventory for them.
const sinceFlag = "unless-built-since"

func refreshCommand() *cli.Command {
	return &cli.Command{
		Name:  "refresh",
		Usage: "discover the devices again, and rebuild the cache",
		Description: `The cache notices a reboot, a new driver, a MIG change and an edited
config by itself. Refresh it after any other change, such as a device that a
discovery script now reports.

Examples:
  sudo accelgate refresh`,
		Flags:  []cli.Flag{jsonFlag(), &cli.Int64Flag{Name: sinceFlag, Hidden: true}},
		Action: refresh,
	}
}

func refresh(c *cli.Context) error {
	cfg, err := loadConfig(c)
	if err != nil {
		return err
	}
	since := time.Now()
	if c.IsSet(sinceFlag) {
		since = time.Unix(0, c.Int64(sinceFlag))
	}
	syscall.Umask(0o022) // every user reads what this makes, whoever called it
	inv, err := inventory.Rebuild(c.Context, cfg, since, discoverAndSnapshot)
	if err != nil {
		return err
	}
	if c.IsSet(sinceFlag) {
		return json.NewEncoder(c.App.Writer).Encode(inv)
	}
	if err := hostview.Check(cfg.StateDir); err != nil {
		warn(c, err.Error())
	}
	return printInventory(c, inv.Stat())
}

func discoverAndSnapshot(ctx context.Context, cfg *config.Config) devices.Inventory {
	return driverfiles.Snapshot(cfg, discovery.Run(ctx, cfg))
}

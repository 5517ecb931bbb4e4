package cli

import (
	"os"

	"github.com/urfave/cli/v2"

	"accelgate/config"
	"accelgate/devices"
	"accelgate/internal/inventory"
	"accelgate/internal/inventory/discovery"
	"accelgate/internal/sys/proc"
)

func configFlag() cli.Flag {
	return &cli.StringFlag{Name: "config", Usage: "read `FILE`, not $ACCELGATE_CONFIG or " + config.DefaultPath, TakesFile: true}
}

// configPath is empty for the default file. --config may come before or after the command.
func configPath(c *cli.Context) string {
	for _, level := range c.Lineage() {
		if path := level.String("config"); path != "" {
			return path
		}
	}
	return os.Getenv("ACCELGATE_CONFIG")
}

// loadConfig takes a file that the user named as it is. Root uses the default file only if it is trusted.
func loadConfig(c *cli.Context) (*config.Config, error) {
	if path := configPath(c); path != "" {
		return config.Load(path)
	}
	return config.LoadTrusted("")
}

// loadInventory writes no cache for a user other than root.
func loadInventory(c *cli.Context, cfg *config.Config) (devices.Inventory, error) {
	if proc.HostRoot() {
		return inventory.Load(cfg)
	}
	if err := cfg.CheckDevices(); err != nil {
		return devices.Inventory{}, err
	}
	if inv, fresh := inventory.Cached(cfg); fresh {
		return inv, nil
	}
	return discovery.Run(c.Context, cfg), nil
}

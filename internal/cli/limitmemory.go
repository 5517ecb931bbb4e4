package cli

import (
	"github.com/urfave/cli/v2"

	"accelgate/devices"
	"accelgate/internal/inventory/discovery"
	"accelgate/internal/plan/memorylimit"
)

// limitMemoryCommand is how the static programs reach NVML; see memorylimit.Apply.
func limitMemoryCommand() *cli.Command {
	return &cli.Command{
		Name: memorylimit.Command, Hidden: true, ArgsUsage: "PCI-ADDRESS...",
		Flags: []cli.Flag{&cli.StringFlag{Name: "cgroup"}, &cli.Uint64Flag{Name: "soft"}, &cli.Uint64Flag{Name: "hard"}},
		Action: func(c *cli.Context) error {
			cfg, err := loadConfig(c)
			if err != nil {
				return err
			}
			limit := devices.MemoryLimit{Soft: c.Uint64("soft"), Hard: c.Uint64("hard"), GPUs: c.Args().Slice()}
			return discovery.LimitMemory(c.Context, cfg, limit, c.String("cgroup"))
		},
	}
}

package cli

import (
	"fmt"
	"slices"

	"github.com/urfave/cli/v2"

	"accelgate/devices"
	"accelgate/internal/grant/lease"
)

func resumeCommand() *cli.Command {
	return &cli.Command{
		Name:      "resume",
		Usage:     "put a drained device back in service",
		ArgsUsage: "DEVICE...",
		Description: `To forget a drained device that has been removed, give its id, which status shows.

Examples:
  sudo accelgate resume gpu=2
  sudo accelgate resume gpu=all`,
		Action: resumeDevices,
	}
}

func resumeDevices(c *cli.Context) error {
	cfg, inv, err := loadForDrains(c)
	if err != nil {
		return err
	}
	drains, err := lease.Drains(cfg)
	if err != nil {
		return err
	}
	var removed devices.Inventory
	for _, drain := range drains {
		if !slices.ContainsFunc(inv.Devices, drain.Is) {
			removed.Devices = append(removed.Devices, drain.Device())
		}
	}
	var chosen []devices.Device
	for _, name := range c.Args().Slice() {
		named, err := devicesNamed(inv, name)
		if err != nil {
			if named, _ = devicesNamed(removed, name); len(named) == 0 {
				return err
			}
		}
		chosen = append(chosen, named...)
	}
	left, err := lease.ResumeDevices(cfg, chosen, operatorName())
	if err != nil {
		return err
	}
	for _, device := range chosen {
		_, was := drains.Of(device)
		switch _, still := left.Of(device); {
		case still:
			return fmt.Errorf("%s stays drained with its GPU; resume %s=%d", device, device.Kind, device.Index)
		case was:
			fmt.Fprintf(c.App.Writer, "%s is no longer drained\n", device)
		default:
			fmt.Fprintf(c.App.Writer, "%s was not drained\n", device)
		}
	}
	return nil
}

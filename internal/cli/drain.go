package cli

import (
	"cmp"
	"errors"
	"fmt"
	"os"
	"os/user"
	"slices"
	"strconv"
	"strings"

	"github.com/urfave/cli/v2"

	"accelgate/config"
	"accelgate/devices"
	"accelgate/internal/grant/lease"
)

func drainCommand() *cli.Command {
	return &cli.Command{
		Name:      "drain",
		Usage:     "take a device out of service, until it is resumed",
		ArgsUsage: "DEVICE...",
		Description: `A drained device is granted to nobody new, even after a reboot. Its holders
keep it, and no index changes. Name it as in a request, or by its id or PCI
address alone.

Examples:
  sudo accelgate drain gpu=2 --reason "ECC errors"
  sudo accelgate drain 0000:3b:00.0`,
		Flags:  []cli.Flag{&cli.StringFlag{Name: "reason", Usage: "say `WHY`, in status and in refusals"}},
		Action: drainDevices,
	}
}

func drainDevices(c *cli.Context) error {
	cfg, inv, err := loadForDrains(c)
	if err != nil {
		return err
	}
	var chosen []devices.Device
	for _, name := range c.Args().Slice() {
		named, err := devicesNamed(inv, name)
		if err != nil {
			return err
		}
		chosen = append(chosen, named...)
	}
	if err := lease.DrainDevices(cfg, chosen, operatorName(), c.String("reason")); err != nil {
		return err
	}
	// Draining is part of the recovery from a damaged ledger, so it must work without one.
	ledger, err := lease.Read(cfg)
	if err != nil {
		ledger = &lease.Ledger{}
	}
	usage := lease.NewLocator(chosen).Survey(ledger.Held())
	for at, device := range chosen {
		fmt.Fprintf(c.App.Writer, "%s is drained; put it back with: accelgate resume %[1]s\n", device)
		for _, holder := range usage.Holders(at) {
			fmt.Fprintf(c.App.Writer, "  %s keeps it until it ends\n", holder)
		}
	}
	return nil
}

func loadForDrains(c *cli.Context) (*config.Config, devices.Inventory, error) {
	if !c.Args().Present() {
		return nil, devices.Inventory{}, usageError(c, "name a device, such as gpu=0")
	}
	cfg, err := loadConfig(c)
	if err != nil {
		return nil, devices.Inventory{}, err
	}
	inv, err := loadInventory(c, cfg)
	return cfg, inv, err
}

// devicesNamed reads a request, or an id, address or index that only one kind has.
func devicesNamed(inv devices.Inventory, name string) ([]devices.Device, error) {
	request, err := devices.ParseRequest(name)
	if err != nil {
		request = nil
		for _, kind := range devices.Kinds() {
			if guess, guessErr := devices.ParseRequest(string(kind) + "=" + name); guessErr == nil && len(guess) == 1 {
				err = nil
				if matched, complete := inv.Match(guess[0]); complete && len(matched) > 0 {
					request = append(request, guess[0])
				}
			}
		}
		if len(request) > 1 {
			return nil, fmt.Errorf("%.100q could be %s or %s; say which", name, request[0], request[1])
		}
	}
	if err != nil {
		return nil, err
	}
	if request.Counts() {
		return nil, fmt.Errorf("%.100q is a count, which names no device; write an index, as in gpu=0", name)
	}
	var named []devices.Device
	for _, item := range request {
		matched, complete := inv.Match(item)
		if !complete {
			return nil, noSuchDevice(inv, item.String())
		}
		named = append(named, matched...)
	}
	if len(named) == 0 {
		return nil, noSuchDevice(inv, name)
	}
	// A MIG instance is drained with its GPU.
	return slices.DeleteFunc(slices.Clone(named), func(d devices.Device) bool {
		return d.Parent != "" && slices.ContainsFunc(named, func(gpu devices.Device) bool { return gpu.ID == d.Parent })
	}), nil
}

func noSuchDevice(inv devices.Inventory, name string) error {
	var names []string
	for _, device := range inv.Devices {
		names = append(names, device.String())
	}
	message := fmt.Sprintf("%.100q names no device; this host has %.500s", name, cmp.Or(strings.Join(names, ", "), "none"))
	return errors.New(strings.Join(slices.Concat([]string{message}, inv.Problems, []string{"see accelgate list"}), "; "))
}

// operatorName is who typed the command, for status and the audit log.
func operatorName() string {
	name := strconv.Itoa(os.Getuid())
	if account, err := user.Current(); err == nil {
		name = account.Username
	}
	return cmp.Or(os.Getenv("SUDO_USER"), name)
}

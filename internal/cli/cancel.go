package cli

import (
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/urfave/cli/v2"

	"accelgate/config"
	"accelgate/internal/apply/sandbox"
	"accelgate/internal/cli/status"
	"accelgate/internal/grant/lease"
	"accelgate/internal/text/printable"
)

func cancelCommand() *cli.Command {
	return &cli.Command{
		Name:      "cancel",
		Usage:     "stop a holder, or take a waiter from the queue",
		ArgsUsage: "[ID...]",
		Description: `An ID is a holder's id or name as status shows it, or the start of an id. Its
processes get SIGTERM, and SIGKILL after 10 seconds. So do the workloads that
joined its lease. Under sudo, you cancel only your own.

Examples:
  sudo accelgate cancel train
  sudo accelgate cancel --devices gpu=3
  sudo accelgate cancel --user alice`,
		Flags: []cli.Flag{
			&cli.StringFlag{Name: "devices", Usage: "cancel whatever holds the devices of this `REQUEST`"},
			&cli.StringFlag{Name: "user", Usage: "cancel all that this `USER` holds or waits for"},
		},
		Action: cancel,
	}
}

func cancel(c *cli.Context) error {
	ways := slices.DeleteFunc([]bool{c.Args().Present(), c.IsSet("devices"), c.IsSet("user")}, func(given bool) bool { return !given })
	if len(ways) != 1 {
		return usageError(c, "say what to cancel in one way: by id or name, with --devices, or with --user")
	}
	caller, cfg, err := loadAsRoot(c)
	if err != nil {
		return err
	}
	ledger, err := lease.Read(cfg)
	if err != nil {
		return err
	}
	targets, err := cancelTargets(c, cfg, ledger, caller)
	if err != nil {
		return err
	}
	own := slices.DeleteFunc(slices.Clone(targets), func(target *lease.Lease) bool { return !mayStop(caller, target) })
	if len(own) < len(targets) && (c.Args().Present() || len(own) == 0) {
		return errors.New("under sudo, you cancel only your own jobs and holds; ask the owner, or " + asRootAdvice)
	}
	if len(own) == 0 {
		fmt.Fprintln(c.App.Writer, "nothing to cancel")
		return nil
	}
	if err := ledger.Stop(cfg, own, "cancelled by "+accountOf(caller)); err != nil {
		return err
	}
	for _, target := range own {
		fmt.Fprintln(c.App.Writer, "cancelled", printable.Line(target.String()))
	}
	if others := len(targets) - len(own); others > 0 {
		warn(c, fmt.Sprintf("%d holders are not yours, and still have their devices", others))
	}
	return nil
}

// cancelTargets lists waiters before holders, so that none of them starts on the devices that the others free.
func cancelTargets(c *cli.Context, cfg *config.Config, ledger *lease.Ledger, caller *sandbox.Caller) (targets []*lease.Lease, err error) {
	all := slices.Concat(ledger.Queue(), ledger.Live())
	switch {
	case c.IsSet("user"):
		user := lease.AccountName(c.String("user"))
		return slices.DeleteFunc(all, func(l *lease.Lease) bool { return user == "" || lease.AccountName(l.Account()) != user }), nil
	case c.IsSet("devices"):
		return holdersOfDevices(c, cfg, ledger)
	}
	for _, id := range c.Args().Slice() {
		found, err := findHolder(c, all, id, caller)
		if err != nil {
			return nil, err
		}
		if !slices.Contains(targets, found) {
			targets = append(targets, found)
		}
	}
	slices.SortFunc(targets, func(a, b *lease.Lease) int { return slices.Index(all, a) - slices.Index(all, b) })
	return targets, nil
}

func holdersOfDevices(c *cli.Context, cfg *config.Config, ledger *lease.Ledger) (targets []*lease.Lease, err error) {
	inv, err := loadInventory(c, cfg)
	if err != nil {
		return nil, err
	}
	named, err := devicesNamed(inv, c.String("devices"))
	if err != nil {
		return nil, err
	}
	usage := lease.NewLocator(inv.Devices).Survey(ledger.Live())
	for at, device := range inv.Devices {
		for _, holder := range usage.Holders(at) {
			if device.In(named) && !slices.Contains(targets, holder) {
				targets = append(targets, holder)
			}
		}
	}
	return targets, nil
}

// findHolder tries a whole id, a name, the name that an engine knows, and the start of an id, in that order.
func findHolder(c *cli.Context, all []*lease.Lease, id string, caller *sandbox.Caller) (*lease.Lease, error) {
	var known map[string]status.Container
	for _, matches := range []func(*lease.Lease) bool{
		func(l *lease.Lease) bool { return l.Container == id },
		func(l *lease.Lease) bool { return l.Name == id },
		func(l *lease.Lease) bool {
			if known == nil {
				known = status.AskEngines(c.Context, all)
			}
			return known[l.Container].Name == id
		},
		func(l *lease.Lease) bool { return strings.HasPrefix(l.Container, id) },
	} {
		found := slices.DeleteFunc(slices.Clone(all), func(l *lease.Lease) bool { return id == "" || !matches(l) })
		// Two users may well give their jobs the same name.
		if own := slices.DeleteFunc(slices.Clone(found), func(l *lease.Lease) bool { return !mayStop(caller, l) }); len(own) > 0 {
			found = own
		}
		if len(found) == 1 {
			return found[0], nil
		} else if len(found) > 1 {
			return nil, fmt.Errorf("%.100q matches %d holders and waiters; give one's whole id, from accelgate status", id, len(found))
		}
	}
	return nil, fmt.Errorf("no holder or waiter has the id or name %.100q; see accelgate status", id)
}

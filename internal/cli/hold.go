package cli

import (
	"crypto/rand"
	"errors"
	"fmt"
	"os"
	"regexp"

	"github.com/urfave/cli/v2"

	"accelgate/devices"
	"accelgate/internal/grant/lease"
	"accelgate/internal/pipeline"
)

func holdCommand() *cli.Command {
	return &cli.Command{
		Name:      "hold",
		Usage:     "take devices with no workload, and print the lease's token",
		ArgsUsage: "--devices REQUEST NAME",
		Description: `The lease lasts until accelgate release, or a reboot. A container or a run that
has the token in ACCELGATE_LEASE joins it. Under sudo it is yours.

Examples:
  export ACCELGATE_LEASE=$(sudo accelgate hold --wait --devices gpu:2 demo)
  docker run --runtime accelgate -e ACCELGATE_LEASE IMAGE
  sudo accelgate release demo`,
		Flags: []cli.Flag{
			&cli.StringFlag{Name: "devices", Usage: "the `REQUEST`, such as gpu:2 or gpu=3+exclusive"},
			waitFlag(),
			&cli.StringFlag{Name: "user", Usage: "count the devices against this `USER`", DefaultText: "the caller"},
		},
		Action: hold,
	}
}

func holdKey(name string) string { return "hold:" + name }

func holdName(c *cli.Context) (string, error) {
	if c.NArg() != 1 {
		return "", usageError(c, "give one name for the hold")
	}
	name := c.Args().First()
	if !regexp.MustCompile(`^[\pL\pN][\pL\pN_.:@/-]{0,127}$`).MatchString(name) {
		return "", usageError(c, fmt.Sprintf("%.140q is not a name; use up to 128 letters, digits and _.:@/-, starting with a letter or digit", name))
	}
	return name, nil
}

func hold(c *cli.Context) error {
	if err := refuseSpacedWait(c); err != nil {
		return err
	}
	name, err := holdName(c)
	if err != nil {
		return err
	}
	request, err := devices.ParseRequest(c.String("devices"))
	if err != nil {
		return err
	} else if len(request) == 0 || request.Monitors() {
		return usageError(c, "say which devices to hold, as in --devices gpu:2")
	}
	caller, cfg, err := loadAsRoot(c)
	if err != nil {
		return err
	}
	owner := accountOf(caller)
	if c.String("user") != "" {
		if owner = lease.AccountName(c.String("user")); caller != nil && owner != caller.Name {
			return errors.New("under sudo, a hold is your own; leave --user out, or " + asRootAdvice)
		}
	}
	holder := lease.Holder{
		Type: lease.Hold, Key: holdKey(name), Container: name, Name: name, User: owner, Owner: owner,
		Pid: os.Getpid(), Lasting: true, Token: rand.Text(),
	}
	if _, _, err := admitWaiting(c, cfg, caller, pipeline.Workload{Holder: holder, Request: request, DevicesOnly: true}); err != nil {
		return err
	}
	if _, err := fmt.Fprintln(c.App.Writer, holder.Token); err != nil {
		return errors.Join(err, lease.Drop(cfg, holder.Key, nil))
	}
	return nil
}

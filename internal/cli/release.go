package cli

import (
	"fmt"

	"github.com/urfave/cli/v2"

	"accelgate/internal/grant/lease"
)

func releaseCommand() *cli.Command {
	return &cli.Command{
		Name:      "release",
		Usage:     "end a hold",
		ArgsUsage: "NAME",
		Description: `An unknown name is no error. Workloads that joined the hold keep their devices
until they end; accelgate cancel stops them too. Under sudo, you release only
your own.

Examples:
  sudo accelgate release demo`,
		Action: release,
	}
}

func release(c *cli.Context) error {
	name, err := holdName(c)
	if err != nil {
		return err
	}
	caller, cfg, err := loadAsRoot(c)
	if err != nil {
		return err
	}
	return lease.Drop(cfg, holdKey(name), func(held *lease.Lease) error {
		if !mayStop(caller, held) {
			return fmt.Errorf("the hold %q is not yours; ask its owner to release it, or %s", name, asRootAdvice)
		}
		return nil
	})
}

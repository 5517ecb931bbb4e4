package cli

import (
	"cmp"
	"fmt"
	"os"
	"path/filepath"

	"github.com/urfave/cli/v2"

	"accelgate/config"
	"accelgate/internal/apply/sandbox"
)

// loadCallersConfig is loadConfig for a command that a sudoers rule may open to users other than root. They control
// the arguments after the command, so a --config there must not choose the file: an empty one allows every device.
func loadCallersConfig(c *cli.Context, caller *sandbox.Caller) (*config.Config, error) {
	if caller == nil {
		return loadConfig(c)
	}
	named := cmp.Or(c.Lineage()[1].String("config"), os.Getenv("ACCELGATE_CONFIG"))
	path, err := filepath.Abs(cmp.Or(named, config.DefaultPath))
	if err != nil {
		return nil, err
	}
	if chosen := c.String("config"); chosen != "" {
		if chosen, err = filepath.Abs(chosen); err != nil || chosen != path {
			return nil, fmt.Errorf("under sudo, %q cannot replace the host's config, %s; leave --config out, or put it before %s",
				c.String("config"), path, c.Command.Name)
		}
	}
	cfg, err := config.LoadTrusted(named)
	if err != nil && !caller.CanRead(path) { // the reason could quote the file
		return nil, fmt.Errorf("%q cannot be used under sudo; it must be a valid config, and it and every directory above it "+
			"must be owned by root and not writable by group or others", path)
	}
	return cfg, err
}

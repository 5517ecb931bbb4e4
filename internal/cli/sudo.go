package cli

import (
	"cmp"
	"fmt"
	"os"
	"path/filepath"

	"github.com/urfave/cli/v2"

	"accelgate/config"
	"accelgate/internal/apply/sandbox"
	"accelgate/internal/grant/lease"
	"accelgate/internal/sys/proc"
)

const asRootAdvice = "run this as root itself, as with sudo sudo"

// loadAsRoot starts a command that changes the ledger. The caller is nil unless a user other than root came through sudo.
func loadAsRoot(c *cli.Context) (*sandbox.Caller, *config.Config, error) {
	if !proc.HostRoot() {
		return nil, nil, fmt.Errorf("only root changes leases; use sudo accelgate %s", c.Command.Name)
	}
	caller, err := sandbox.SudoCaller()
	if err != nil {
		return nil, nil, err
	}
	cfg, err := loadCallersConfig(c, caller)
	return caller, cfg, err
}

func accountOf(caller *sandbox.Caller) string {
	if caller == nil {
		return "root"
	}
	return caller.Name
}

// mayStop reports whether the caller may cancel or release a lease.
func mayStop(caller *sandbox.Caller, target *lease.Lease) bool {
	return caller == nil || target.Owner == caller.Name
}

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

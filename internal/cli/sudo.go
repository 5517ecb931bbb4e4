package cli

import (
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"

	"github.com/urfave/cli/v2"

	"accelgate/config"
	"accelgate/internal/apply/sandbox"
	"accelgate/internal/sys/safefs"
)

// loadCallersConfig is loadConfig for a command that a sudoers rule may open to
// people who are not root, and whose arguments are then theirs to choose.
func loadCallersConfig(c *cli.Context, caller *sandbox.Caller) (*config.Config, error) {
	if caller == nil {
		return loadConfig(c)
	}
	path := configPath(c)
	if path == "" {
		if err := safefs.CheckTrusted(config.DefaultPath); err != nil && !errors.Is(err, fs.ErrNotExist) {
			return nil, err
		}
		return config.Load("")
	}
	path, err := filepath.Abs(path)
	if err != nil {
		return nil, err
	}
	var cfg *config.Config
	if err = safefs.CheckTrusted(path); err == nil {
		err = checkChoice(c, path)
	}
	if err == nil {
		cfg, err = config.Load(path)
	}
	// The reason could quote the file, or tell that it exists.
	if err != nil && !caller.CanRead(path) {
		return nil, fmt.Errorf("%q cannot be used under sudo; name a valid config that, with every directory above it, "+
			"is owned by root and writable by no one else", path)
	}
	return cfg, err
}

// checkChoice keeps a --config after the command from replacing the host's policy: any empty file of root's allows every device.
func checkChoice(c *cli.Context, path string) error {
	if c.String("config") == "" {
		return nil
	}
	hosts := cmp.Or(c.Lineage()[1].String("config"), os.Getenv("ACCELGATE_CONFIG"))
	if _, err := os.Lstat(config.DefaultPath); hosts == "" && !errors.Is(err, fs.ErrNotExist) {
		hosts = config.DefaultPath
	}
	switch {
	case hosts != "" && filepath.Clean(hosts) != path:
		return fmt.Errorf("under sudo, %q cannot replace the host's config, %s; leave --config out, or put it before %s", path, hosts, c.Command.Name)
	case filepath.Ext(path) != ".toml": // merely opening some of root's files does harm
		return fmt.Errorf("under sudo, a config's name must end in .toml, which %q does not", path)
	}
	return nil
}

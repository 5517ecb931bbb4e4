// Package job makes a YARN container's directories and files, as each kind of launch needs them.
package job

import (
	"os"
	"strconv"

	"accelgate/config"
	"accelgate/executor/internal/account"
	"accelgate/executor/internal/exit"
	"accelgate/internal/sys/safefs"
	"accelgate/internal/text/textfile"
)

// Node is the YARN node, not a device node: its checked configuration, and the NodeManager that made this call.
type Node struct {
	Config *config.Config
	Policy *config.Executor
	// PolicyFile is the file that Policy was read from.
	PolicyFile string
	// Manager is the calling account, which is not trusted. Its GID is the configured group.
	Manager account.Identity
	// Environment is the caller's, for jobs and localizers only.
	Environment []string
}

// Open opens a file that the NodeManager named, with the NodeManager's rights.
func (n *Node) Open(unsafePath string) (file *os.File, err error) {
	err = n.Manager.As(func() error {
		file, err = safefs.OpenPath(unsafePath)
		return err
	})
	return file, err
}

// ReadFile is Open for a command file of at most limit bytes. Its errors exit 30 and 31.
func (n *Node) ReadFile(unsafePath string, limit int64) ([]byte, error) {
	file, err := n.Open(unsafePath)
	if err != nil {
		return nil, exit.OpenCommandFile.Wrap(err)
	}
	defer file.Close()
	content, err := textfile.ReadAll(file, strconv.Quote(unsafePath), limit)
	return content, exit.ReadCommandFile.Wrap(err)
}

// Require refuses an operation that the policy leaves off; key is the setting that turns it on.
func Require(enabled bool, key string) error {
	if enabled {
		return nil
	}
	return exit.FeatureOff.Errorf("Feature disabled: set %s=true in container-executor.cfg, or its counterpart in [executor]", key)
}

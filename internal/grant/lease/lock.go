package lease

import (
	"errors"
	"fmt"
	"io/fs"
	"path/filepath"
	"time"

	"golang.org/x/sys/unix"

	"accelgate/config"
	"accelgate/internal/sys/safefs"
)

// The lock is held for well under a millisecond; this long means a frozen process.
const lockTimeout = time.Minute

// locked runs work as the only writer of the ledger, the drains and the audit log.
func locked(cfg *config.Config, work func() error) error {
	path := filepath.Join(cfg.StateDir, "leases.lock")
	lock, err := safefs.LockPath(path, lockTimeout)
	if errors.Is(err, fs.ErrNotExist) {
		if err = safefs.MkdirAll(cfg.StateDir); err == nil {
			lock, err = safefs.LockPath(path, lockTimeout)
		}
	}
	if errors.Is(err, fs.ErrPermission) {
		return fmt.Errorf("%w; only root changes leases and drains, so use sudo", err)
	} else if _, fromKernel := errors.AsType[unix.Errno](err); fromKernel {
		return fmt.Errorf("%w; see that state_dir is a directory that can be written and has room", err)
	} else if err != nil {
		return err
	}
	defer lock.Close()
	return work()
}

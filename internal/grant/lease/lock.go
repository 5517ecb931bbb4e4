package lease

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"time"

	"golang.org/x/sys/unix"

	"accelgate/config"
	"accelgate/internal/sys/safefs"
)

// `accelgate run` changes the ledger from a process that its user can stop, freeze or starve of CPU
// at any moment. So nobody waits long for the writers' lock: a writer that stalls loses it. That is
// safe because the lock only saves retries. The ledger is protected by transaction.
const (
	// A writer normally has the lock for under a millisecond.
	stallTimeout = 2 * time.Second
	lockTimeout  = time.Minute
)

// ErrLocked matches a change that could not get the lock.
var ErrLocked = errors.New("other processes keep the ledger of leases locked")

// locked runs work as the only writer of the ledger and the audit log.
// It runs work again if another writer aborts the transaction.
func locked(cfg *config.Config, work func(transaction) error) error {
	dir := filepath.Join(cfg.StateDir, "leases.tmp")
	older, err := excludeOlderReleases(cfg.StateDir)
	if err != nil {
		return explainLockError(err)
	}
	defer older.Close()
	// Count tries and not time: this process may itself have been stopped for hours.
	for range lockTimeout / stallTimeout {
		lock, err := lockWriters(dir)
		if errors.Is(err, ErrLocked) {
			continue
		} else if err != nil {
			return explainLockError(err)
		}
		err = transact(dir, work)
		if _ = lock.Close(); !errors.Is(err, errAborted) {
			return err
		}
	}
	return fmt.Errorf("%w; find them with lslocks, and end them", ErrLocked)
}

// lockWriters waits once for the writers' lock. Each holder sets the lock file's modification
// time, which tells a stalled holder from a busy crowd. A stalled holder's file is unlinked, so
// that the next try creates and locks a new one.
func lockWriters(dir string) (*os.File, error) {
	path := filepath.Join(dir, "lock")
	lock, err := safefs.LockPath(path, stallTimeout)
	if errors.Is(err, fs.ErrNotExist) {
		if err = os.MkdirAll(dir, 0o700); err == nil {
			lock, err = safefs.LockPath(path, stallTimeout)
		}
	}
	if err == nil {
		_ = unix.Futimes(int(lock.Fd()), nil) // at worst this writer is taken for stalled, and tries again
		return lock, nil
	}
	if _, fromKernel := errors.AsType[unix.Errno](err); fromKernel {
		return nil, err
	}
	if info, err := os.Lstat(path); err == nil && time.Since(info.ModTime()).Abs() > stallTimeout/2 {
		_ = os.Remove(path) // another waiter may have been quicker
	}
	return nil, ErrLocked
}

// excludeOlderReleases takes leases.lock as a shared lock. Older releases lock it exclusively and
// use no transactions, so they cannot be overtaken. Their processes can outlive an upgrade.
func excludeOlderReleases(stateDir string) (*os.File, error) {
	open := func() (*os.File, error) {
		return os.OpenFile(filepath.Join(stateDir, "leases.lock"), os.O_RDWR|os.O_CREATE|unix.O_NOFOLLOW, 0o600)
	}
	file, err := open()
	if errors.Is(err, fs.ErrNotExist) {
		if err = safefs.MkdirAll(stateDir); err == nil {
			file, err = open()
		}
	}
	if err != nil {
		return nil, err
	}
	const poll = 2 * time.Millisecond
	for range lockTimeout / poll {
		if err = unix.Flock(int(file.Fd()), unix.LOCK_SH|unix.LOCK_NB); !errors.Is(err, unix.EWOULDBLOCK) {
			break
		}
		time.Sleep(poll)
	}
	if errors.Is(err, unix.EWOULDBLOCK) {
		err = fmt.Errorf("%w; find the holder of %s with lslocks, and continue or end it", ErrLocked, file.Name())
	}
	if err != nil {
		return nil, errors.Join(err, file.Close())
	}
	return file, nil
}

func explainLockError(err error) error {
	if errors.Is(err, fs.ErrPermission) {
		return fmt.Errorf("%w; only root changes leases and drains, so use sudo", err)
	} else if _, fromKernel := errors.AsType[unix.Errno](err); fromKernel {
		return fmt.Errorf("%w; check that state_dir is a writable directory with free space", err)
	}
	return err
}

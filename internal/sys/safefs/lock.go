package safefs

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"time"

	"golang.org/x/sys/unix"
)

// LockPath locks the file at a path, creating it if it is missing. Anyone who can open a
// file can lock it and so block root, which is why only the owner can open this one.
func LockPath(path string, timeout time.Duration) (*os.File, error) {
	file, err := os.OpenFile(path, os.O_RDWR|os.O_CREATE|unix.O_NOFOLLOW, 0o600)
	if err != nil {
		return nil, err
	}
	if err := Lock(file, timeout); err != nil {
		return nil, errors.Join(err, file.Close())
	}
	return file, nil
}

// Lock locks an open file or directory. The caller must close it after a failure too.
func Lock(file *os.File, timeout time.Duration) error {
	err := unix.Flock(int(file.Fd()), unix.LOCK_EX|unix.LOCK_NB)
	if errors.Is(err, unix.EWOULDBLOCK) {
		err = await(file, timeout)
	}
	if err != nil {
		return &fs.PathError{Op: "lock", Path: file.Name(), Err: err}
	}
	return nil
}

// await blocks in flock, which serves many waiters better than polling does. That call cannot be cancelled, so it
// uses a duplicate descriptor. If the lock is granted after the timeout, closing the duplicate releases it.
func await(file *os.File, timeout time.Duration) error {
	duplicate, err := unix.FcntlInt(file.Fd(), unix.F_DUPFD_CLOEXEC, 0)
	if err != nil {
		return err
	}
	result := make(chan error, 1)
	go func() {
		err := unix.Flock(duplicate, unix.LOCK_EX)
		for errors.Is(err, unix.EINTR) {
			err = unix.Flock(duplicate, unix.LOCK_EX)
		}
		unix.Close(duplicate)
		result <- err
	}()
	select {
	case err := <-result:
		return err
	case <-time.After(timeout):
		return fmt.Errorf("another process has kept it locked for %s; find it with lslocks, and continue or end it", timeout)
	}
}

package safefs

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"time"

	"golang.org/x/sys/unix"
)

// LockPath locks the file at a path, and makes it if need be. Whoever can open a
// file can lock it, and so hold up root; this one is its owner's alone.
func LockPath(path string, patience time.Duration) (*os.File, error) {
	file, err := os.OpenFile(path, os.O_RDWR|os.O_CREATE|unix.O_NOFOLLOW, 0o600)
	if err != nil {
		return nil, err
	}
	if err := Lock(file, patience); err != nil {
		return nil, errors.Join(err, file.Close())
	}
	return file, nil
}

// Lock locks an open file or directory. Close it also after a failure.
func Lock(file *os.File, patience time.Duration) error {
	err := unix.Flock(int(file.Fd()), unix.LOCK_EX|unix.LOCK_NB)
	if errors.Is(err, unix.EWOULDBLOCK) {
		err = await(file, patience)
	}
	if err != nil {
		return &fs.PathError{Op: "lock", Path: file.Name(), Err: err}
	}
	return nil
}

// await waits in the kernel, which serves a crowd better than polling does. That wait cannot be
// broken off, so it has a descriptor of its own: a lock that comes too late goes with that.
func await(file *os.File, patience time.Duration) error {
	twin, err := unix.FcntlInt(file.Fd(), unix.F_DUPFD_CLOEXEC, 0)
	if err != nil {
		return err
	}
	result := make(chan error, 1)
	go func() {
		err := unix.Flock(twin, unix.LOCK_EX)
		for errors.Is(err, unix.EINTR) {
			err = unix.Flock(twin, unix.LOCK_EX)
		}
		unix.Close(twin)
		result <- err
	}()
	select {
	case err := <-result:
		return err
	case <-time.After(patience):
		return fmt.Errorf("another process has kept it locked for %s; find it with lslocks, and continue or end it", patience)
	}
}

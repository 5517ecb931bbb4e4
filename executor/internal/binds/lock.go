package binds

import (
	"errors"
	"fmt"
	"hash/fnv"
	"io/fs"
	"os"
	"path/filepath"

	"golang.org/x/sys/unix"

	"accelgate/internal/sys/safefs"
)

// ErrRunning matches the refusal to launch a container that is starting or running.
var ErrRunning = errors.New("is running already")

// LockContainer keeps a second launch from replacing a container's pinned mounts or its lease, until the file is closed.
// It never waits. Each container locks one byte of a shared file, so there is no lock file to clean up.
func LockContainer(stateDir, container string) (*os.File, error) {
	if err := safefs.MkdirAll(stateDir); err != nil {
		return nil, err
	}
	file, err := os.OpenFile(filepath.Join(stateDir, "launches.lock"), os.O_RDWR|os.O_CREATE|unix.O_NOFOLLOW, 0o600)
	if err != nil {
		return nil, err
	}
	hash := fnv.New64a()
	_, _ = hash.Write([]byte(container))
	err = unix.FcntlFlock(file.Fd(), unix.F_OFD_SETLK, &unix.Flock_t{Type: unix.F_WRLCK, Start: int64(hash.Sum64() >> 2), Len: 1})
	if err == nil {
		return file, nil
	}
	_ = file.Close()
	if errors.Is(err, unix.EAGAIN) {
		return nil, fmt.Errorf("%s %w", container, ErrRunning)
	}
	return nil, &fs.PathError{Op: "lock", Path: file.Name(), Err: err}
}

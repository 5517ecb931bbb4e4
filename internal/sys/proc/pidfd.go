package proc

import (
	"context"
	"errors"
	"os"
	"time"

	"golang.org/x/sys/unix"
)

// Signal sends a signal to the process, unless it has ended.
func (id ID) Signal(signal unix.Signal) error {
	if id.Pid <= 0 {
		return nil
	}
	process, err := os.FindProcess(id.Pid) // a pidfd, so that the process that is checked is the one that is signalled
	if err != nil {
		return err
	}
	defer process.Release() //nolint:errcheck // it only closes the pidfd
	if !id.Alive() {
		return nil
	}
	if err := process.Signal(signal); !errors.Is(err, os.ErrProcessDone) {
		return err
	}
	return nil
}

// Wait sleeps until the process or the context ends. The process need not be a child.
func (id ID) Wait(ctx context.Context) {
	if fd, err := unix.PidfdOpen(id.Pid, 0); err == nil {
		_ = unix.SetNonblock(fd, true) // if this fails, so does Read, and the loop below takes over
		pidfd := os.NewFile(uintptr(fd), "pidfd")
		defer pidfd.Close()
		defer context.AfterFunc(ctx, func() { _ = pidfd.SetReadDeadline(time.Now()) })()
		if raw, err := pidfd.SyscallConn(); err == nil {
			_ = raw.Read(func(uintptr) bool { return !id.Alive() }) // a pidfd becomes readable when its process exits
		}
	}
	for ctx.Err() == nil && id.Alive() { // kernels before 5.3 have no pidfd
		select {
		case <-ctx.Done():
		case <-time.After(250 * time.Millisecond):
		}
	}
}

// Package account looks up the host's users and changes the identity of the whole process.
package account

import (
	"errors"
	"fmt"
	"os"
	"slices"
	"syscall"

	"golang.org/x/sys/unix"

	"accelgate/executor/internal/exit"
)

// Identity is the ids by which the kernel checks permissions.
type Identity struct {
	UID    int
	GID    int
	Groups []int
}

// Caller is the identity of whoever ran the setuid program. Call it before changing identity.
func Caller() (Identity, error) {
	groups, err := os.Getgroups()
	return Identity{UID: os.Getuid(), GID: os.Getgid(), Groups: groups}, err
}

// BecomeRoot makes every id root's, so that the caller can no longer signal the process.
func BecomeRoot() error { return Identity{}.Become() }

// Become takes this identity permanently.
func (id Identity) Become() error { return id.take(id.UID, id.UID) }

// BecomeBefore gives up root permanently, but keeps next as the saved uid, so that next.Resume can switch to it.
func (id Identity) BecomeBefore(next Identity) error { return id.take(id.UID, next.UID) }

// Resume takes the uid that BecomeBefore kept. The groups stay as they are.
func (id Identity) Resume() error {
	return exit.IdentityChange.Wrap(os.NewSyscallError("setresuid", syscall.Setresuid(id.UID, id.UID, id.UID)))
}

// As does work with only this identity's rights, then returns to root. The real uid stays 0,
// so the account cannot signal or trace the process; work must therefore send no signal
// and start no program. No other goroutine may be running, and calls do not nest.
func (id Identity) As(work func() error) error {
	if err := id.take(0, 0); err != nil {
		return err
	}
	err := work()
	if back := syscall.Setresuid(0, 0, 0); back != nil {
		return errors.Join(exit.IdentityChange.Errorf("return to root: %w", back), err)
	}
	return errors.Join(BecomeRoot(), err)
}

// take uses package syscall, whose calls reach every thread.
func (id Identity) take(realUID, savedUID int) error {
	err := syscall.Setgroups(id.Groups)
	if err == nil {
		err = syscall.Setresgid(id.GID, id.GID, id.GID)
	}
	if err == nil {
		err = syscall.Setresuid(realUID, id.UID, savedUID)
	}
	if err == nil {
		err = id.verify(realUID, savedUID)
	}
	if err != nil {
		return exit.IdentityChange.Errorf("become uid %d, gid %d: %w", id.UID, id.GID, err)
	}
	return nil
}

func (id Identity) verify(realUID, savedUID int) error {
	ruid, euid, suid := unix.Getresuid()
	rgid, egid, sgid := unix.Getresgid()
	got := []int{ruid, euid, suid, rgid, egid, sgid}
	if !slices.Equal(got, []int{realUID, id.UID, savedUID, id.GID, id.GID, id.GID}) {
		return fmt.Errorf("the kernel left the ids at %v", got)
	}
	if id.UID == 0 {
		return nil
	}
	// Securebits that the caller's service manager set could keep capabilities across the change.
	var capabilities [2]unix.CapUserData
	if err := unix.Capget(&unix.CapUserHeader{Version: unix.LINUX_CAPABILITY_VERSION_3}, &capabilities[0]); err != nil {
		return err
	}
	if capabilities[0].Effective|capabilities[1].Effective != 0 {
		return errors.New("the process kept capabilities after the change; run the NodeManager without SecureBits")
	}
	return nil
}

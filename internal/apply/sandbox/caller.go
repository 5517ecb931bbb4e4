package sandbox

import (
	"cmp"
	"errors"
	"fmt"
	"math"
	"os"
	"os/user"
	"slices"
	"strconv"
	"strings"
	"syscall"

	"accelgate/internal/sys/environ"

	"golang.org/x/sys/unix"
)

// Caller is the user who ran this program through sudo.
type Caller struct {
	Name, home string
	identity   syscall.Credential
}

// SudoCaller returns nil if root itself called. If sudo's environment variables are malformed,
// it fails instead of running the command as root.
func SudoCaller() (*Caller, error) {
	if os.Getenv("SUDO_UID")+os.Getenv("SUDO_GID")+os.Getenv("SUDO_USER") == "" {
		return nil, nil
	}
	uid, err := parseID("SUDO_UID", os.Getenv("SUDO_UID"))
	if err != nil || uid == 0 {
		return nil, err
	}
	gid, err := parseID("SUDO_GID", os.Getenv("SUDO_GID"))
	if err != nil {
		return nil, err
	}
	name, number := os.Getenv("SUDO_USER"), fmt.Sprint(uid)
	caller := &Caller{Name: cmp.Or(name, number), home: "/", identity: syscall.Credential{Uid: uid, Gid: gid}}
	account, err := user.Lookup(name) // first, since two names may share a uid
	if err != nil || account.Uid != number {
		account, err = user.LookupId(number)
	}
	if errors.As(err, new(user.UnknownUserIdError)) {
		return caller, nil
	}
	if err != nil {
		return nil, err
	}
	caller.Name, caller.home = account.Username, account.HomeDir
	groups, err := account.GroupIds()
	if err != nil {
		return nil, err
	}
	for _, group := range groups {
		id, err := parseID("a group of "+caller.Name, group)
		if err != nil {
			return nil, err
		}
		caller.identity.Groups = append(caller.identity.Groups, id)
	}
	return caller, nil
}

// parseID refuses the largest number, which the kernel reads as "leave unchanged".
func parseID(what, text string) (uint32, error) {
	id, err := strconv.ParseUint(text, 10, 32)
	if err != nil || id == math.MaxUint32 {
		return 0, fmt.Errorf("%s is %q, which is not an id, so who called is unknown; "+
			"let sudo set SUDO_UID, SUDO_GID and SUDO_USER, or unset all three", what, text)
	}
	return uint32(id), nil
}

// CanRead reports whether the caller could read a file without sudo.
func (c *Caller) CanRead(path string) bool {
	return c.as(func() error { return unix.Access(path, unix.R_OK) }) == nil
}

// as runs work with the caller's ids and none of root's rights. A nil caller is root.
func (c *Caller) as(work func() error) error {
	if c == nil {
		return work()
	}
	return onOwnThread(func() error {
		groups := make([]int, len(c.identity.Groups))
		for i, group := range c.identity.Groups {
			groups[i] = int(group)
		}
		if err := unix.Setgroups(groups); err != nil {
			return err
		}
		// The raw calls change this thread alone. The saved ids stay root's, so that the caller cannot trace it.
		const unchanged = math.MaxUint32
		for _, change := range [][2]uintptr{{unix.SYS_SETRESGID, uintptr(c.identity.Gid)}, {unix.SYS_SETRESUID, uintptr(c.identity.Uid)}} {
			if _, _, errno := unix.RawSyscall(change[0], change[1], change[1], unchanged); errno != 0 {
				return errno
			}
		}
		return work()
	})
}

// environment replaces the environment variables that sudo set for root with the caller's.
func (c *Caller) environment(env []string) []string {
	env = slices.DeleteFunc(slices.Clone(env), func(variable string) bool {
		return strings.HasPrefix(variable, "SUDO_") || variable == "MAIL=/var/mail/root"
	})
	return environ.Set(env, "HOME="+c.home, "USER="+c.Name, "LOGNAME="+c.Name)
}

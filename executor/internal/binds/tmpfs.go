package binds

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strconv"

	"golang.org/x/sys/unix"

	"accelgate/internal/sys/safefs"
)

// Tmpfs is a mount that only root can enter. It holds what a runtime reads by
// path while it starts a container, and one unmount takes all of that away.
type Tmpfs struct {
	Dir  string
	pins int
}

// MountTmpfs mounts a tmpfs on dir, in place of one that a crash left there.
func MountTmpfs(dir string) (*Tmpfs, error) {
	if err := RemoveTmpfs(dir); err != nil {
		return nil, err
	}
	if err := os.Mkdir(dir, 0o700); err != nil {
		return nil, err
	}
	if err := unix.Mount("accelgate", dir, "tmpfs", unix.MS_NOSUID|unix.MS_NOEXEC, "mode=700"); err != nil {
		return nil, errors.Join(&fs.PathError{Op: "mount a tmpfs on", Path: dir, Err: err}, os.Remove(dir))
	}
	return &Tmpfs{Dir: dir}, nil
}

// Pin checks a mount's source, and returns a path to it that only root can redirect. That is the source's
// own path if only root can write the directories above it, and otherwise a bind mount of it in the tmpfs.
func (s *Tmpfs) Pin(policy Policy, unsafePath string, writable bool) (string, error) {
	source, err := policy.Open(unsafePath, writable)
	if err != nil {
		return "", err
	}
	defer source.Close()
	if safefs.CheckTrusted(filepath.Dir(source.Path)) == nil {
		return source.Path, nil
	}
	info, err := source.Stat()
	if err != nil {
		return "", err
	}
	s.pins++
	pin := filepath.Join(s.Dir, strconv.Itoa(s.pins))
	if info.IsDir() {
		err = os.Mkdir(pin, 0o700)
	} else {
		err = os.WriteFile(pin, nil, 0o600)
	}
	if err != nil {
		return "", err
	}
	if err := unix.Mount(safefs.FDPath(source.File.Fd()), pin, "", unix.MS_BIND|unix.MS_REC, ""); err != nil {
		return "", fmt.Errorf("bind the mount source %q: %w", source.Path, err)
	}
	return pin, nil
}

// RemoveTmpfs unmounts the tmpfs, if there is one. It never deletes a file: users' directories are mounted there.
func RemoveTmpfs(dir string) error {
	// A bind is its source's peer, so unmounting what is under it would unmount the originals too.
	err := unix.Mount("", dir, "", unix.MS_PRIVATE|unix.MS_REC, "")
	if err == nil {
		err = unix.Unmount(dir, unix.MNT_DETACH)
	}
	if err == nil || errors.Is(err, unix.EINVAL) { // not mounted
		err = unix.Rmdir(dir)
	}
	if err != nil && !errors.Is(err, unix.ENOENT) {
		return &fs.PathError{Op: "remove", Path: dir, Err: err}
	}
	return nil
}

// MakeTrustedDir makes a directory that only root can enter. It refuses a path that another user could redirect.
func MakeTrustedDir(dir string) error {
	err := safefs.CheckTrusted(dir)
	if !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	if err := os.MkdirAll(filepath.Dir(dir), 0o755); err != nil {
		return err
	}
	if err := os.Mkdir(dir, 0o700); err != nil && !errors.Is(err, fs.ErrExist) {
		return err
	}
	return safefs.CheckTrusted(dir)
}

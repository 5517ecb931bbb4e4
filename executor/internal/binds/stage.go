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

// Stage is a tmpfs that only root can enter. It holds what a runtime reads by
// path while it starts a container, and one unmount takes all of that away.
type Stage struct {
	Dir  string
	pins int
}

// NewStage mounts a stage on dir, in place of one that a crash left there.
func NewStage(dir string) (*Stage, error) {
	if err := RemoveStage(dir); err != nil {
		return nil, err
	}
	if err := os.Mkdir(dir, 0o700); err != nil {
		return nil, err
	}
	if err := unix.Mount("accelgate", dir, "tmpfs", unix.MS_NOSUID|unix.MS_NOEXEC, "mode=700"); err != nil {
		return nil, errors.Join(&fs.PathError{Op: "mount a tmpfs on", Path: dir, Err: err}, os.Remove(dir))
	}
	return &Stage{Dir: dir}, nil
}

// Admit checks a mount's source, and returns a path to it that no one but root can
// redirect: its own if root alone writes the directories above it, or else one on the stage.
func (s *Stage) Admit(policy Policy, unsafePath string, writable bool) (string, error) {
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
		return "", fmt.Errorf("holding the mount source %q: %w", source.Path, err)
	}
	return pin, nil
}

// RemoveStage takes a stage away, if there is one. It never deletes a file: users' directories are mounted there.
func RemoveStage(dir string) error {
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

// MakeRootsDirectory makes a directory for stages. It refuses a place that others than root could swap.
func MakeRootsDirectory(dir string) error {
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

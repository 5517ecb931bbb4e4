package binds

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"syscall"

	"golang.org/x/sys/unix"

	"accelgate/internal/sys/safefs"
)

// source is an O_PATH descriptor of a file or directory. Its Name is its path, which has no links.
type source struct {
	*os.File
	info fs.FileInfo
}

// open resolves a mount's source with the job's user's rights, and then checks what it found.
// With root's rights a job could mount a directory that lies below another tenant's private one.
func (p Policy) open(unsafePath string, writable bool) (found source, err error) {
	if !filepath.IsAbs(unsafePath) {
		return source{}, fmt.Errorf("mount source %q is relative; give an absolute path", unsafePath)
	}
	err = p.User.As(func() error {
		found, err = resolve(unsafePath)
		return err
	})
	isEntry := func(entry string) bool { return filepath.Clean(entry) == filepath.Clean(unsafePath) }
	if errors.Is(err, fs.ErrPermission) && slices.ContainsFunc(p.entries(writable), isEntry) {
		found, err = openNoFollow(safefs.Resolve(unsafePath)) // the operator named this very path
	}
	switch {
	case errors.Is(err, fs.ErrPermission):
		return source{}, fmt.Errorf("mount source: %w; let the job's user reach it, or add this very path to %s",
			err, p.key(writable))
	case errors.Is(err, fs.ErrNotExist):
		return source{}, fmt.Errorf("mount source: %w; create it, or leave the mount out", err)
	case err != nil:
		return source{}, fmt.Errorf("mount source: %w", err)
	}
	if err := p.checkPath(unsafePath, found.Name(), writable); err != nil {
		return source{}, errors.Join(err, found.Close())
	}
	return found, nil
}

// belongsToManager reports whether a source is one of the NodeManager's own directories, which the job cannot write anyway.
// Those are mounted read-only: a runtime creates missing mount points as root, so through a writable mount of one, a job
// could have root create entries in other tenants' directories below it.
func (p Policy) belongsToManager(info fs.FileInfo) bool {
	stat, ok := info.Sys().(*syscall.Stat_t)
	return ok && info.IsDir() && int(stat.Uid) == p.ManagerUID && p.ManagerUID != p.User.UID && info.Mode()&0o022 == 0
}

// closedToUser reports whether a source is a directory that the job cannot enter, such as another tenant's.
// Those are mounted read-only for the same reason.
func (p Policy) closedToUser(found source) bool {
	return found.info.IsDir() && p.User.As(func() error {
		var stat unix.Stat_t
		return unix.Fstatat(int(found.Fd()), ".", &stat, 0) // a lookup in it needs the right to enter
	}) != nil
}

// resolve follows links, and then opens the path that they led to once more, through no link. The policy judges that
// path, and a link under /proc can lead to a file of another mount namespace whose path names a different file here.
func resolve(unsafePath string) (source, error) {
	file, err := os.OpenFile(unsafePath, unix.O_PATH, 0)
	if err != nil {
		return source{}, err
	}
	defer file.Close()
	info, err := file.Stat()
	if err != nil {
		return source{}, err
	}
	path, err := os.Readlink(safefs.FDPath(file.Fd()))
	if err != nil {
		return source{}, err
	}
	found, err := openNoFollow(path)
	if err == nil && !os.SameFile(info, found.info) {
		_ = found.Close()
		return source{}, fmt.Errorf("%q has just moved, or is in another mount namespace; give its path on the host", unsafePath)
	}
	return found, err
}

func openNoFollow(path string) (source, error) {
	parent, name, err := safefs.OpenParent(path)
	if err != nil {
		return source{}, err
	}
	defer parent.Close()
	fd, err := unix.Openat(parent.Fd(), name, unix.O_PATH|unix.O_NOFOLLOW|unix.O_CLOEXEC, 0)
	if err != nil {
		return source{}, fmt.Errorf("open %q: %w", path, err)
	}
	file := os.NewFile(uintptr(fd), path)
	info, err := file.Stat()
	if err == nil && info.Mode()&fs.ModeSymlink != 0 {
		err = fmt.Errorf("%q %w", path, safefs.ErrLink)
	}
	if err != nil {
		return source{}, errors.Join(err, file.Close())
	}
	return source{file, info}, nil
}

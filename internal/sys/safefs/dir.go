// Package safefs opens and writes files on root's behalf. It works relative to open directories, one name
// at a time, and never follows a symbolic link that a user other than root could have created.
package safefs

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"

	"golang.org/x/sys/unix"
)

// Dir is an open directory. Renaming or replacing its path does not change which directory it is.
type Dir struct {
	fd   int    // O_PATH, so the directory need not be readable
	path string // for messages only
}

// OpenDirFollowing opens a directory as open(2) does, following every link. Use it only for a path that is trusted.
func OpenDirFollowing(path string) (*Dir, error) {
	fd, err := unix.Open(path, unix.O_PATH|unix.O_DIRECTORY|unix.O_CLOEXEC, 0)
	if err != nil {
		return nil, &fs.PathError{Op: "open", Path: path, Err: err}
	}
	return &Dir{fd, path}, nil
}

// CheckPath refuses a path that is relative or contains "..".
func CheckPath(unsafePath string) error {
	if !filepath.IsAbs(unsafePath) || slices.Contains(strings.Split(unsafePath, "/"), "..") {
		return fmt.Errorf("%q: give an absolute path with no .. in it", unsafePath)
	}
	return nil
}

// CheckName refuses anything but the name of one directory entry.
func CheckName(name string) error {
	if name == "" || name == "." || name == ".." || strings.Contains(name, "/") {
		return fmt.Errorf("%q is not the name of one file", name)
	}
	return nil
}

// step opens a subdirectory, and first creates a missing one if makeMode is not 0.
func (d *Dir) step(name string, makeMode uint32) (*Dir, error) {
	const flags = unix.O_PATH | unix.O_DIRECTORY | unix.O_NOFOLLOW | unix.O_CLOEXEC
	fd, err := unix.Openat(d.fd, name, flags, 0)
	if errors.Is(err, unix.ENOENT) && makeMode != 0 {
		if err := unix.Mkdirat(d.fd, name, makeMode); err != nil && !errors.Is(err, unix.EEXIST) {
			return nil, d.failed("mkdir", name, err)
		}
		fd, err = unix.Openat(d.fd, name, flags, 0)
	}
	if err != nil {
		return nil, d.failed("open", name, err)
	}
	return &Dir{fd, d.join(name)}, nil
}

// failed names a link as the cause where the kernel only says "not a directory".
func (d *Dir) failed(op, name string, err error) error {
	var stat unix.Stat_t
	if (errors.Is(err, unix.ENOTDIR) || errors.Is(err, unix.ELOOP)) &&
		unix.Fstatat(d.fd, name, &stat, unix.AT_SYMLINK_NOFOLLOW) == nil && stat.Mode&unix.S_IFMT == unix.S_IFLNK {
		err = ErrLink
	}
	return fmt.Errorf("%s %q: %w", op, d.join(name), err)
}

// Enter opens the subdirectory that the names lead to. It follows no link at all.
func (d *Dir) Enter(names ...string) (*Dir, error) { return d.descend(0, names) }

// Make is Enter, but creates missing directories.
func (d *Dir) Make(mode uint32, names ...string) (*Dir, error) { return d.descend(mode, names) }

func (d *Dir) descend(makeMode uint32, names []string) (*Dir, error) {
	if err := CheckName(names[0]); err != nil {
		return nil, err
	}
	next, err := d.step(names[0], makeMode)
	if err != nil || len(names) == 1 {
		return next, err
	}
	defer next.Close()
	return next.descend(makeMode, names[1:])
}

// Reopen opens the directory for reading.
func (d *Dir) Reopen() (*os.File, error) { return d.open(".", unix.O_RDONLY|unix.O_DIRECTORY, 0) }

// Names lists the directory.
func (d *Dir) Names() ([]string, error) {
	listing, err := d.Reopen()
	if err != nil {
		return nil, err
	}
	defer listing.Close()
	return listing.Readdirnames(0)
}

// Stat describes the directory itself.
func (d *Dir) Stat() (stat unix.Stat_t, err error) {
	if err := unix.Fstat(d.fd, &stat); err != nil {
		return stat, d.failed("stat", ".", err)
	}
	return stat, nil
}

// Give sets the directory's owner, group and mode.
func (d *Dir) Give(uid, gid int, mode uint32) error {
	err := unix.Fchownat(d.fd, "", uid, gid, unix.AT_EMPTY_PATH)
	if err == nil {
		err = unix.Chmod(d.Handle(), mode)
	}
	if err != nil {
		return d.failed("set the owner and mode of", ".", err)
	}
	return nil
}

// RemoveDir removes an empty directory. One that is already gone is no error.
func (d *Dir) RemoveDir(name string) error {
	if err := CheckName(name); err != nil {
		return err
	}
	if err := unix.Unlinkat(d.fd, name, unix.AT_REMOVEDIR); err != nil && !errors.Is(err, fs.ErrNotExist) {
		return d.failed("remove", name, err)
	}
	return nil
}

// Handle is a path that leads this process to the open directory, for calls that take no descriptor.
func (d *Dir) Handle() string { return FDPath(d.fd) }

// FDPath is a path that leads this process to an open file, for calls that take no descriptor.
func FDPath[FD int | uintptr](fd FD) string { return "/proc/self/fd/" + strconv.Itoa(int(fd)) }

// Path is where the directory was when it was opened, with root's links resolved.
func (d *Dir) Path() string { return d.path }

// Fd is an O_PATH descriptor, valid until Close.
func (d *Dir) Fd() int { return d.fd }

// Close closes the descriptor. It may be called twice.
func (d *Dir) Close() {
	if d.fd >= 0 {
		_ = unix.Close(d.fd) // nothing is written through O_PATH
		d.fd = -1
	}
}

func (d *Dir) open(name string, flags int, mode uint32) (*os.File, error) {
	fd, err := unix.Openat(d.fd, name, flags|unix.O_NOFOLLOW|unix.O_CLOEXEC|unix.O_NOCTTY, mode)
	if err != nil {
		return nil, d.failed("open", name, err)
	}
	return os.NewFile(uintptr(fd), d.join(name)), nil
}

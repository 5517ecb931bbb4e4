// Package safefs does file work beneath held directories, one name at a time,
// and never through a link that anyone but root could have planted.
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

const maxLinks = 40

// ErrLink is the refusal to follow a symbolic link.
var ErrLink = errors.New("is a symbolic link that others than root could have planted; name the real path")

// Dir is a held directory: renaming or replacing its path does not change which one it is.
type Dir struct {
	fd   int    // O_PATH, so a directory need not be readable
	path string // for messages only
}

// OpenDir walks an absolute path. It follows a link only in a directory that root alone can write.
func OpenDir(unsafePath string) (*Dir, error) { return walk(unsafePath, 0) }

// MakeDirs is OpenDir that makes missing directories.
func MakeDirs(unsafePath string, mode uint32) (*Dir, error) { return walk(unsafePath, mode) }

// OpenParent holds the directory that a path's last name is in.
func OpenParent(unsafePath string) (parent *Dir, name string, err error) {
	if err := CheckPath(unsafePath); err != nil {
		return nil, "", err
	}
	clean := filepath.Clean(unsafePath)
	parent, err = OpenDir(filepath.Dir(clean))
	return parent, filepath.Base(clean), err
}

// Resolve follows the links in a path that OpenDir would follow. A path that OpenDir would refuse stays as it is.
func Resolve(path string) string {
	path = filepath.Clean(path)
	for range maxLinks {
		parent, name, err := OpenParent(path)
		if err != nil {
			break
		}
		target, isLink := parent.rootsLink(name)
		parent.Close()
		if !isLink {
			return filepath.Join(parent.path, name)
		}
		if path = filepath.Clean(target); !filepath.IsAbs(target) {
			path = filepath.Join(parent.path, target)
		}
	}
	return path
}

// CheckPath refuses a path that is relative or climbs.
func CheckPath(unsafePath string) error {
	if !filepath.IsAbs(unsafePath) || slices.Contains(strings.Split(unsafePath, "/"), "..") {
		return fmt.Errorf("%q: give an absolute path with no .. in it", unsafePath)
	}
	return nil
}

// CheckName refuses what is not the name of one entry.
func CheckName(name string) error {
	if name == "" || name == "." || name == ".." || strings.Contains(name, "/") {
		return fmt.Errorf("%q is not the name of one file", name)
	}
	return nil
}

func walk(unsafePath string, makeMode uint32) (*Dir, error) {
	if err := CheckPath(unsafePath); err != nil {
		return nil, err
	}
	dir := &Dir{fd: unix.AT_FDCWD}
	names, links := splitPath(unsafePath), 0
	for len(names) > 0 {
		name := names[0]
		names = names[1:]
		next, err := dir.step(name, makeMode)
		if errors.Is(err, ErrLink) && links < maxLinks {
			if target, ok := dir.rootsLink(name); ok {
				names, links = append(splitPath(target), names...), links+1
				continue
			}
		}
		dir.Close()
		if err != nil {
			return nil, err
		}
		dir = next
	}
	return dir, nil
}

func splitPath(path string) []string {
	names := strings.FieldsFunc(path, func(r rune) bool { return r == '/' })
	if filepath.IsAbs(path) {
		return append([]string{"/"}, names...)
	}
	return names
}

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
	if name == "/" {
		return &Dir{fd, name}, nil
	}
	return &Dir{fd, filepath.Join(d.path, name)}, nil
}

func (d *Dir) rootsLink(name string) (target string, ok bool) {
	if stat, err := d.Stat(); err != nil || stat.Uid != 0 || stat.Mode&0o022 != 0 {
		return "", false
	}
	buffer := make([]byte, unix.PathMax)
	n, err := unix.Readlinkat(d.fd, name, buffer)
	if err != nil {
		return "", false
	}
	return string(buffer[:n]), true
}

// failed names a link as the cause where the kernel only says "not a directory".
func (d *Dir) failed(op, name string, err error) error {
	var stat unix.Stat_t
	if (errors.Is(err, unix.ENOTDIR) || errors.Is(err, unix.ELOOP)) &&
		unix.Fstatat(d.fd, name, &stat, unix.AT_SYMLINK_NOFOLLOW) == nil && stat.Mode&unix.S_IFMT == unix.S_IFLNK {
		err = ErrLink
	}
	return fmt.Errorf("%s %q: %w", op, filepath.Join(d.path, name), err)
}

// Enter holds the directory that names lead to. It follows no link at all.
func (d *Dir) Enter(names ...string) (*Dir, error) { return d.descend(0, names) }

// Make is Enter that makes missing directories.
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

// Handle is a path that leads this process to the held directory, for calls that take no descriptor.
func (d *Dir) Handle() string { return FDPath(d.fd) }

// FDPath is a path that leads this process to an open file, for calls that take no descriptor.
func FDPath[FD int | uintptr](fd FD) string { return "/proc/self/fd/" + strconv.Itoa(int(fd)) }

// Path is where the directory was when it was opened, with root's links resolved.
func (d *Dir) Path() string { return d.path }

// Fd is an O_PATH descriptor, valid until Close.
func (d *Dir) Fd() int { return d.fd }

// Close lets go of the directory.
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
	return os.NewFile(uintptr(fd), filepath.Join(d.path, name)), nil
}

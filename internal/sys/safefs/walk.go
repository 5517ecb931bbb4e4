package safefs

import (
	"errors"
	"io/fs"
	"path/filepath"
	"strings"

	"golang.org/x/sys/unix"
)

const maxLinks = 40

// ErrLink is the refusal to follow a symbolic link.
var ErrLink = errors.New("is a symbolic link that a user other than root could have created; name the real path")

// OpenDir opens an absolute path. It follows a link only if the link is in a directory that only root can write.
func OpenDir(unsafePath string) (*Dir, error) { return MakeDirs(unsafePath, 0) }

// MakeDirs is OpenDir, but creates missing directories.
func MakeDirs(unsafePath string, mode uint32) (*Dir, error) {
	if err := CheckPath(unsafePath); err != nil {
		return nil, err
	}
	parent, name, err := walk{makeMode: mode}.resolve(unsafePath)
	if err != nil {
		return nil, err
	}
	defer parent.Close()
	return parent.step(name, mode)
}

// OpenParent opens the directory that contains a path's last name, by the rules of OpenDir.
func OpenParent(unsafePath string) (parent *Dir, name string, err error) {
	if err := CheckPath(unsafePath); err != nil {
		return nil, "", err
	}
	clean := filepath.Clean(unsafePath)
	parent, err = OpenDir(filepath.Dir(clean))
	return parent, filepath.Base(clean), err
}

// Resolve follows the links in an absolute path. A path that OpenDir would refuse is only cleaned.
func Resolve(path string) string {
	if path = filepath.Clean(path); !filepath.IsAbs(path) {
		return path
	}
	parent, name, err := walk{}.resolve(path)
	if err != nil {
		return path
	}
	defer parent.Close()
	return parent.join(name)
}

// A walk resolves a path one name at a time. The kernel follows no link for it: the walk reads each
// link and continues with its text, so every directory on the way is one that the walk has seen.
type walk struct {
	// makeMode, if not 0, is the mode with which missing directories are created.
	makeMode uint32
	// check, if set, must approve every entry on the way, and so decides which links are followed.
	// Without it, a link is followed only in a directory that only root can write.
	check func(dir *Dir, name string, last bool) error
}

// resolve returns the directory and the name at which an absolute path ends. That name is not a link.
func (w walk) resolve(path string) (parent *Dir, name string, err error) {
	dir := &Dir{fd: unix.AT_FDCWD}
	defer func() {
		if err != nil {
			dir.Close()
		}
	}()
	for names, links := splitPath(path), 0; ; {
		name, names = names[0], names[1:]
		last := len(names) == 0
		if w.check != nil {
			if err := w.check(dir, name, last); err != nil {
				return nil, "", err
			}
		}
		if !last {
			next, err := dir.step(name, w.makeMode)
			if err == nil {
				dir.Close()
				dir = next
				continue
			} else if !errors.Is(err, ErrLink) {
				return nil, "", err
			}
		}
		target, isLink := dir.readlink(name)
		switch links++; {
		case last && !isLink:
			return dir, name, nil
		case !isLink, w.check == nil && !dir.onlyRootWrites():
			return nil, "", dir.failed("open", name, ErrLink)
		case links > maxLinks:
			return nil, "", &fs.PathError{Op: "open", Path: path, Err: unix.ELOOP}
		}
		names = append(splitPath(target), names...)
	}
}

// splitPath makes "/" the first name of an absolute path.
func splitPath(path string) []string {
	names := strings.FieldsFunc(path, func(r rune) bool { return r == '/' })
	if filepath.IsAbs(path) {
		return append([]string{"/"}, names...)
	}
	return names
}

func (d *Dir) readlink(name string) (target string, isLink bool) {
	var buffer [unix.PathMax]byte
	n, err := unix.Readlinkat(d.fd, name, buffer[:])
	if err != nil || n == 0 {
		return "", false
	}
	return string(buffer[:n]), true
}

func (d *Dir) onlyRootWrites() bool {
	stat, err := d.Stat()
	return err == nil && stat.Uid == 0 && stat.Mode&0o022 == 0
}

// join is the path of an entry, for messages.
func (d *Dir) join(name string) string {
	if name == "/" {
		return name
	}
	return filepath.Join(d.path, name)
}

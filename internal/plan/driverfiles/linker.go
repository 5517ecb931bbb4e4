package driverfiles

import (
	"errors"
	"io/fs"
	"math/rand/v2"
	"os"
	"path/filepath"
	"strconv"

	"golang.org/x/sys/unix"

	"accelgate/internal/sys/safefs"
)

// A linker creates symbolic links in an image's root filesystem. Several may work on one root at once.
type linker struct {
	root *os.File
	dirs map[string]*os.File // nil for one that cannot take links
	made map[string]madeLink // by target
	// created are the directories that the image lacked.
	created map[*os.File]bool
}

type madeLink struct {
	dir  int
	name string
}

// createLinks sets the err of each link.
func createLinks(rootPath string, links []link) {
	root, err := os.OpenFile(rootPath, unix.O_PATH|unix.O_DIRECTORY, 0)
	l := linker{root, map[string]*os.File{}, map[string]madeLink{}, map[*os.File]bool{}}
	for i := range links {
		if links[i].err = err; err == nil {
			links[i].err = l.link(links[i].path, links[i].target)
		}
	}
	for _, dir := range l.dirs {
		_ = dir.Close() // it is only a handle, or nil
	}
	_ = root.Close()
}

// link fails with fs.ErrExist if the path is a regular file. It replaces another link, as NVIDIA's toolkit does.
func (l linker) link(unsafePath, target string) error {
	dir, name := l.directory(filepath.Dir(unsafePath)), filepath.Base(unsafePath)
	if dir == nil {
		return fs.ErrPermission
	}
	fd := int(dir.Fd())
	// A new inode is most of a link's cost, so links with one target are hard links of each other.
	if first, made := l.made[target]; made && unix.Linkat(first.dir, first.name, fd, name, 0) == nil {
		return nil
	}
	err := unix.Symlinkat(target, fd, name)
	if err == nil {
		l.made[target] = madeLink{fd, name}
	}
	if !errors.Is(err, unix.EEXIST) {
		return err
	}
	var buffer [256]byte
	size, err := unix.Readlinkat(fd, name, buffer[:])
	if err != nil {
		var info unix.Stat_t
		if unix.Fstatat(fd, name, &info, unix.AT_SYMLINK_NOFOLLOW) == nil && info.Mode&unix.S_IFMT == unix.S_IFREG {
			return fs.ErrExist
		}
		return err
	} else if string(buffer[:size]) == target {
		return nil
	}
	temporary := ".accelgate-" + strconv.FormatUint(rand.Uint64(), 36) //nolint:gosec // a guess only makes this link fail
	if err = unix.Symlinkat(target, fd, temporary); err == nil {
		if err = unix.Renameat(fd, temporary, fd, name); err != nil {
			_ = unix.Unlinkat(fd, temporary, 0) // the failure to report is the rename's
		}
	}
	return err
}

// directory opens a directory of the image, and makes it if need be. It is nil for one that is really the host's own.
func (l linker) directory(unsafePath string) *os.File {
	dir, known := l.dirs[unsafePath]
	if known {
		return dir
	}
	err := fs.ErrNotExist
	if !l.created[l.dirs[filepath.Dir(unsafePath)]] { // a lookup costs half as much as a new directory
		dir, err = safefs.OpenInRoot(l.root, unsafePath)
	}
	if errors.Is(err, fs.ErrNotExist) && unsafePath != "/" {
		if parent := l.directory(filepath.Dir(unsafePath)); parent != nil {
			dir, err = makeDirectory(int(l.root.Fd()), int(parent.Fd()), filepath.Base(unsafePath))
			l.created[dir] = dir != nil
		}
	} else if err == nil && sameFile(safefs.FDPath(dir.Fd()), unsafePath) {
		err = errors.Join(fs.ErrPermission, dir.Close())
	}
	if err != nil {
		dir = nil
	}
	l.dirs[unsafePath] = dir
	return dir
}

// makeDirectory gives a new directory the owner of the root, who is the container's root user also in a user namespace.
func makeDirectory(root, parent int, name string) (*os.File, error) {
	created := unix.Mkdirat(parent, name, 0o755) == nil // another linker may have been first
	fd, err := unix.Openat(parent, name, unix.O_RDONLY|unix.O_DIRECTORY|unix.O_NOFOLLOW|unix.O_CLOEXEC, 0)
	if err != nil {
		return nil, err
	}
	var wanted, got unix.Stat_t
	if created && unix.Fstat(root, &wanted) == nil && unix.Fstat(fd, &got) == nil &&
		(got.Mode&0o777 != 0o755 || got.Uid != wanted.Uid || got.Gid != wanted.Gid) {
		_, _ = unix.Fchmod(fd, 0o755), unix.Fchown(fd, int(wanted.Uid), int(wanted.Gid)) // a rootless engine may not, and need not
	}
	return os.NewFile(uintptr(fd), name), nil
}

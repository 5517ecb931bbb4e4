package inject

import (
	"errors"
	"io/fs"
	"os"
	"path/filepath"

	"golang.org/x/sys/unix"

	"accelgate/internal/sys/safefs"
)

// rootfs resolves every container path, inside the open root directory. The image may
// change under us, so work is done on handles and never on a checked name.
type rootfs struct {
	dir     *os.File
	asOwner bool
}

func (r rootfs) open(unsafePath string) (*os.File, error) {
	return safefs.OpenInRoot(r.dir, unsafePath)
}

// directory opens a directory, and makes it and those above it if need be.
func (r rootfs) directory(unsafePath string) (*os.File, error) { return r.mountPoint(unsafePath, true) }

// mountPoint opens what is at the path, or else an empty file or directory that it makes existing.
func (r rootfs) mountPoint(unsafePath string, isDir bool) (*os.File, error) {
	handle, err := r.open(unsafePath)
	if !errors.Is(err, fs.ErrNotExist) || unsafePath == "/" {
		return handle, err
	}
	parent, err := r.directory(filepath.Dir(unsafePath))
	if err != nil {
		return nil, err
	}
	defer parent.Close()
	err = r.create(parent, filepath.Base(unsafePath), isDir)
	// Another container on the same root may have made it first.
	if err != nil && !errors.Is(err, unix.EEXIST) {
		return nil, &fs.PathError{Op: "make", Path: unsafePath, Err: err}
	}
	return r.open(unsafePath)
}

// create follows no link: both calls refuse a name that exists.
func (r rootfs) create(parent *os.File, name string, isDir bool) error {
	if r.asOwner {
		// A user namespace's tmpfs refuses files whose owner is not mapped into it.
		var owner unix.Stat_t
		if err := unix.Fstat(int(parent.Fd()), &owner); err != nil {
			return err
		}
		actAs(int(owner.Uid), int(owner.Gid))
		defer actAs(0, 0)
	}
	if isDir {
		return unix.Mkdirat(int(parent.Fd()), name, 0o755)
	}
	return unix.Mknodat(int(parent.Fd()), name, unix.S_IFREG|0o644, 0)
}

// actAs affects only this thread. The kernel reports no failure of either call.
func actAs(uid, gid int) {
	_ = unix.Setfsgid(gid)
	_ = unix.Setfsuid(uid)
}

package driverfiles

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"time"

	pathrs "github.com/cyphar/filepath-securejoin/pathrs-lite"
	"golang.org/x/sys/unix"

	"accelgate/devices"
	"accelgate/internal/plan/ldcache"
	"accelgate/internal/sys/safefs"
)

// lockTimeout bounds the wait for a root's lock, which a container on that root could keep.
const lockTimeout = 20 * time.Second

// Image is a workload's files and environment variables. None of them is trusted.
type Image struct {
	// Root is the root filesystem, as the host has it. It may be the host's own "/", which is never changed.
	Root     string
	ReadOnly bool
	// Mounts are the workload's own. The Source of one that is no bind mount is empty.
	Mounts []devices.Mount
	Env    []string
	// FixedEnv is for a hook, which cannot set environment variables.
	FixedEnv bool
	// Scratch is a directory of the caller's that goes when the workload does, such as its bundle.
	Scratch string
}

// view is an Image that is being looked at.
type view struct {
	Image
	// unwritable is true if no file, and so no mount point, can be created in the root.
	unwritable bool
}

func newView(image Image) view {
	return view{image, sameFile(image.Root, "/") || unix.Access(image.Root, unix.W_OK) != nil}
}

func sameFile(a, b string) bool {
	first, err := os.Stat(a)
	if err != nil {
		return false
	}
	second, err := os.Stat(b)
	return err == nil && os.SameFile(first, second)
}

// mountOver returns the workload's own mount that holds a path, and the path within it.
func (v view) mountOver(path string) (mount devices.Mount, within string, covered bool) {
	for _, mount := range slices.Backward(v.Mounts) {
		if within, err := filepath.Rel(filepath.Join("/", mount.Destination), path); err == nil && filepath.IsLocal(within) {
			return mount, within, true
		}
	}
	return devices.Mount{}, path, false
}

// find returns a handle of what the workload will see at a path. Links are
// followed as they would be inside, and never to the host's files.
func (v view) find(unsafePath string) (*os.File, error) {
	mount, within, covered := v.mountOver(unsafePath)
	switch {
	case !covered:
		return pathrs.OpenInRoot(v.Root, unsafePath)
	case mount.Source == "":
		return nil, fs.ErrNotExist
	case within == ".":
		return os.OpenFile(mount.Source, unix.O_PATH, 0)
	}
	return pathrs.OpenInRoot(mount.Source, within)
}

func (v view) has(unsafePath string) bool {
	handle, err := v.find(unsafePath)
	return err == nil && handle.Close() == nil
}

// open opens only the wanted type of file: a pipe would block, and a device could act.
func (v view) open(unsafePath string, wanted fs.FileMode) *os.File {
	handle, err := v.find(unsafePath)
	if err != nil {
		return nil
	}
	defer handle.Close()
	if info, err := handle.Stat(); err != nil || info.Mode().Type() != wanted {
		return nil
	}
	file, _ := pathrs.Reopen(handle, unix.O_RDONLY|unix.O_CLOEXEC)
	return file
}

// read returns nil where the workload has no regular file.
func (v view) read(unsafePath string) ([]byte, error) {
	file := v.open(unsafePath, 0)
	if file == nil {
		return nil, nil
	}
	defer file.Close()
	var size int64
	if info, err := file.Stat(); err == nil {
		size = min(info.Size(), ldcache.MaxSize)
	}
	buffer := bytes.NewBuffer(make([]byte, 0, size+bytes.MinRead)) // growing would touch three times the pages
	_, err := buffer.ReadFrom(io.LimitReader(file, ldcache.MaxSize+1))
	content := buffer.Bytes()
	if len(content) > ldcache.MaxSize {
		return nil, fmt.Errorf("the image's %s is over %d MiB; remove it from the image", unsafePath, ldcache.MaxSize>>20)
	}
	return content, err
}

// edit returns a file's new content, or nil if the old one serves.
type edit func(old []byte) []byte

// rewrite replaces a file of the image by rename, so that a reader sees it
// whole and a link in its place is not followed.
func (v view) rewrite(path string, change edit) error {
	if _, _, covered := v.mountOver(path); covered || v.unwritable {
		return unix.EROFS
	}
	dir, err := v.ownDirectory(filepath.Dir(path))
	if err != nil {
		return err
	}
	defer dir.Close()
	if err := safefs.Lock(dir, lockTimeout); err != nil {
		return err
	}
	old, err := v.read(path)
	if err != nil {
		return err
	}
	if content := change(old); content != nil {
		return replace(dir, filepath.Base(path), content)
	}
	return nil
}

// ownDirectory opens /etc, or a directory in it, through no link. It makes /etc if the image has none.
func (v view) ownDirectory(path string) (*os.File, error) {
	dir, err := os.Open(v.Root)
	if err != nil {
		return nil, err
	}
	for name := range strings.SplitSeq(path[1:], "/") {
		if name == "etc" && unix.Mkdirat(int(dir.Fd()), name, 0o755) == nil {
			_ = unix.Fchmodat(int(dir.Fd()), name, 0o755, unix.AT_SYMLINK_NOFOLLOW) // against the umask, where the kernel can
		}
		fd, err := unix.Openat(int(dir.Fd()), name, unix.O_RDONLY|unix.O_DIRECTORY|unix.O_NOFOLLOW|unix.O_CLOEXEC, 0)
		_ = dir.Close()
		if err != nil {
			return nil, &fs.PathError{Op: "open", Path: path, Err: err}
		}
		dir = os.NewFile(uintptr(fd), path)
	}
	if sameFile(safefs.FDPath(dir.Fd()), path) {
		return nil, errors.Join(fmt.Errorf("%s is the host's own", path), dir.Close())
	}
	return dir, nil
}

func replace(dir *os.File, name string, content []byte) error {
	at, draft := int(dir.Fd()), "."+name+".accelgate"
	_ = unix.Unlinkat(at, draft, 0) // a killed start may have left it
	fd, err := unix.Openat(at, draft, unix.O_WRONLY|unix.O_CREAT|unix.O_EXCL|unix.O_CLOEXEC, 0o600)
	if err != nil {
		return &fs.PathError{Op: "create", Path: filepath.Join(dir.Name(), name), Err: err}
	}
	file := os.NewFile(uintptr(fd), filepath.Join(dir.Name(), name))
	// The directory's owner is the container's root, also in a user namespace.
	if info, err := dir.Stat(); err == nil {
		owner := info.Sys().(*syscall.Stat_t)
		_ = file.Chown(int(owner.Uid), int(owner.Gid)) // a rootless engine may not, and need not
	}
	_, err = file.Write(content)
	if err = errors.Join(err, file.Chmod(0o644), file.Close()); err == nil {
		err = unix.Renameat(at, draft, at, name)
	}
	if err != nil {
		_ = unix.Unlinkat(at, draft, 0)
	}
	return err
}

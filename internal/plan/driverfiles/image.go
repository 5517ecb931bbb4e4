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
	"time"

	"golang.org/x/sys/unix"

	"accelgate/devices"
	"accelgate/internal/plan/ldcache"
	"accelgate/internal/sys/safefs"
)

// lockTimeout bounds the wait for an etcLock.
const lockTimeout = 5 * time.Second

var errTooLarge = errors.New("over the limit")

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
	// Copy is set if Root is only a copy of the files that Consulted lists. Nothing that is linked there would reach the workload.
	Copy bool
	// AnyDriver skips the image's NVIDIA_REQUIRE_* variables.
	AnyDriver bool
}

// view is an Image that is being looked at.
type view struct {
	Image
	// unwritable is true if no file, and so no mount point, can be created in the root.
	unwritable bool
	// inside is where the snapshot's directories are mounted.
	inside string
	etc    *etcLock
}

func newView(image Image) view {
	image.Mounts = slices.Clone(image.Mounts)
	for i, mount := range image.Mounts { // mountOver compares them as text, for each of the driver's paths
		image.Mounts[i].Destination = strings.TrimSuffix(filepath.Join("/", mount.Destination), "/")
	}
	v := view{image, sameFile(image.Root, "/") || unix.Access(image.Root, unix.W_OK) != nil, Inside, new(etcLock)}
	if !v.unwritable {
		return v
	}
	// The mount points need a filesystem that is the workload's own. Its /dev is one, unless that is a volume.
	v.inside = ""
	for _, dir := range []string{"/dev", "/run", "/tmp", "/dev/shm"} {
		if mount, _, covered := v.mountOver(dir); v.inside == "" && mount.Source == "" && (covered || dir == "/dev") {
			v.inside = dir + Inside
		}
	}
	return v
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
	path = filepath.Clean(path)
	for _, mount := range slices.Backward(v.Mounts) {
		if rest, has := strings.CutPrefix(path, mount.Destination); has && rest == "" {
			return mount, ".", true
		} else if has && rest[0] == '/' {
			return mount, rest[1:], true
		}
	}
	return devices.Mount{}, path, false
}

// hasMountIn reports whether the workload has a mount of its own at a directory, or below it.
func (v view) hasMountIn(dir string) bool {
	return slices.ContainsFunc(v.Mounts, func(m devices.Mount) bool { return strings.HasPrefix(m.Destination+"/", dir+"/") })
}

// readlink returns the target of a link that the workload will see.
func (v view) readlink(unsafePath string) (string, error) {
	dir, err := v.find(filepath.Dir(unsafePath))
	if err != nil {
		return "", err
	}
	defer dir.Close()
	return os.Readlink(safefs.FDPath(dir.Fd()) + "/" + filepath.Base(unsafePath))
}

// find returns a handle of what the workload will see at a path. Links are
// followed as they would be inside, and never to the host's files.
func (v view) find(unsafePath string) (*os.File, error) {
	mount, within, covered := v.mountOver(unsafePath)
	switch {
	case !covered:
		return safefs.OpenBelow(v.Root, unsafePath)
	case mount.Source == "":
		return nil, fs.ErrNotExist
	case within == ".":
		return os.OpenFile(mount.Source, unix.O_PATH, 0)
	}
	return safefs.OpenBelow(mount.Source, within)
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
	file, _ := os.OpenFile(safefs.FDPath(handle.Fd()), os.O_RDONLY|unix.O_NONBLOCK, 0)
	return file
}

// read returns nil where the workload has no regular file.
func (v view) read(unsafePath string) ([]byte, error) {
	file := v.open(unsafePath, 0)
	if file == nil {
		return nil, nil
	}
	defer file.Close()
	if !v.mayCopy(unsafePath, file) {
		return nil, fmt.Errorf("%s is in a volume, and is a link or not readable by all: %w", unsafePath, fs.ErrPermission)
	}
	var size int64
	if info, err := file.Stat(); err == nil {
		size = min(info.Size(), ldcache.MaxSize)
	}
	buffer := bytes.NewBuffer(make([]byte, 0, size+bytes.MinRead)) // growing would touch three times the pages
	_, err := buffer.ReadFrom(io.LimitReader(file, ldcache.MaxSize+1))
	content := buffer.Bytes()
	if len(content) > ldcache.MaxSize {
		return nil, fmt.Errorf("the image's %s is %w of %d MiB; remove it from the image", unsafePath, errTooLarge, ldcache.MaxSize>>20)
	}
	return content, err
}

// mayCopy reports whether the workload could read an open file itself. Root reads it, and a volume may hold other users' files.
func (v view) mayCopy(unsafePath string, file *os.File) bool {
	mount, within, covered := v.mountOver(unsafePath)
	if !covered {
		return true
	}
	info, statErr := file.Stat()
	volume, volumeErr := filepath.EvalSymlinks(mount.Source)
	opened, linkErr := os.Readlink(safefs.FDPath(int(file.Fd())))
	return errors.Join(statErr, volumeErr, linkErr) == nil && info.Mode()&0o004 != 0 && opened == filepath.Join(volume, within)
}

// edit returns a file's new content, or nil if the old one serves.
type edit func(old []byte) []byte

// rewrite replaces a file in the image's /etc by rename, so that a reader sees it
// whole and a link in its place is not followed.
func (v view) rewrite(path string, change edit) error {
	if _, _, covered := v.mountOver(path); covered || v.unwritable {
		return unix.EROFS
	}
	if err := v.etc.lock(v.Root); err != nil {
		return err
	}
	dir, err := openInImage(v.Root, filepath.Dir(path))
	if err != nil {
		return err
	}
	defer dir.Close()
	old, err := v.read(path)
	if err != nil {
		return err
	}
	content := change(old)
	if content == nil {
		return nil
	}
	return dir.Replace(filepath.Base(path), bytes.NewReader(content), func(file *os.File) error {
		// The directory's owner is the container's root user, also in a user namespace.
		if owner, err := dir.Stat(); err == nil {
			_ = file.Chown(int(owner.Uid), int(owner.Gid)) // a rootless engine may not, and need not
		}
		return file.Chmod(0o644)
	})
}

// openInImage opens /etc, or a directory in it, following no link. It creates /etc if the image has none.
func openInImage(rootPath, path string) (*safefs.Dir, error) {
	root, err := safefs.OpenDirFollowing(rootPath)
	if err != nil {
		return nil, err
	}
	defer root.Close()
	if etc, err := makeDirectory(root.Fd(), root.Fd(), "etc"); err == nil {
		_ = etc.Close() // Enter reports why there is none
	}
	dir, err := root.Enter(strings.Split(path[1:], "/")...)
	if err == nil && sameFile(dir.Handle(), path) {
		dir.Close()
		return nil, fmt.Errorf("the container's %s is the host's own", path)
	}
	return dir, err
}

// etcLock serialises the starts that edit the loader's files in one root filesystem. A running container can
// hold this lock too, while we hold a lease. So one lock covers all the files, and is waited for only once.
type etcLock struct {
	file *os.File
	err  error
}

func (l *etcLock) lock(root string) error {
	if l.file != nil || l.err != nil {
		return l.err
	}
	var dir *safefs.Dir
	if dir, l.err = openInImage(root, "/etc"); l.err != nil {
		return l.err
	}
	defer dir.Close()
	if l.file, l.err = dir.Reopen(); l.err == nil {
		l.err = safefs.Lock(l.file, lockTimeout)
	}
	return l.err
}

func (l *etcLock) unlock() {
	if l.file != nil {
		_ = l.file.Close() // it was only locked
	}
}

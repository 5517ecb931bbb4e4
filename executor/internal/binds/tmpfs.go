package binds

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"syscall"

	"github.com/moby/sys/mountinfo"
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

// Pin checks a mount's source. It returns a path to it that only root can redirect, and whether to mount that writable.
func (s *Tmpfs) Pin(policy Policy, unsafePath string, writable bool) (string, bool, error) {
	found, err := policy.open(unsafePath, writable)
	if err != nil {
		return "", false, err
	}
	defer found.Close()
	writable = writable && !policy.belongsToManager(found.info) && !policy.closedToUser(found)
	path, err := s.pin(found, writable)
	return path, writable, err
}

// pin returns the source's own path if only root can write the directories above it, and otherwise a bind mount of it.
// Engines make only the top of a bind mount read-only, so pin does that for the mounts below a read-only source.
func (s *Tmpfs) pin(source source, writable bool) (_ string, err error) {
	path, readOnlyTree := source.Name(), !writable && source.info.IsDir()
	var below []*mountinfo.Info
	if readOnlyTree {
		if below, err = mountinfo.GetMounts(writableBelow(path)); err != nil {
			return "", err
		}
	}
	if len(below) == 0 && safefs.CheckTrusted(filepath.Dir(path)) == nil {
		return path, nil
	}
	pin := s.nextPin()
	if source.info.IsDir() {
		err = os.Mkdir(pin, 0o700)
	} else {
		err = os.WriteFile(pin, nil, 0o600)
	}
	if err != nil {
		return "", err
	}
	if readOnlyTree {
		if err = bindReadOnly(source, pin); err == nil {
			return pin, nil
		} else if len(below) > 0 {
			return "", fmt.Errorf("mount source %q has a writable mount below it, which cannot be made read-only: %w; "+
				"that needs Linux 5.12, so upgrade, or mount the directories one by one", path, err)
		}
	}
	if err := unix.Mount(safefs.FDPath(source.Fd()), pin, "", unix.MS_BIND|unix.MS_REC, ""); err != nil {
		return "", fmt.Errorf("bind the mount source %q: %w", path, err)
	}
	return pin, nil
}

func (s *Tmpfs) nextPin() string {
	s.pins++
	return filepath.Join(s.Dir, strconv.Itoa(s.pins))
}

func writableBelow(dir string) mountinfo.FilterFunc {
	return func(m *mountinfo.Info) (skip, stop bool) {
		return m.Mountpoint == dir || !within(m.Mountpoint, dir) || !strings.HasPrefix(m.Options, "rw"), false
	}
}

// bindReadOnly changes the tree before it attaches it, so that the copy in a dockerd's own mount namespace is read-only too.
func bindReadOnly(from source, to string) error {
	const wholeTree = unix.AT_EMPTY_PATH | unix.AT_RECURSIVE
	tree, err := unix.OpenTree(int(from.Fd()), "", wholeTree|unix.OPEN_TREE_CLONE|unix.OPEN_TREE_CLOEXEC)
	if err != nil {
		return err
	}
	defer unix.Close(tree)
	if err := unix.MountSetattr(tree, "", wholeTree, &unix.MountAttr{Attr_set: unix.MOUNT_ATTR_RDONLY}); err != nil {
		return err
	}
	return unix.MoveMount(tree, "", unix.AT_FDCWD, to, unix.MOVE_MOUNT_F_EMPTY_PATH)
}

// PinDevice returns a copy of a device node, with its owner and mode, so that the device that is checked and leased
// is the one that the engine passes in. It refuses a directory, all of whose nodes Docker would pass.
func (s *Tmpfs) PinDevice(unsafePath string) (string, error) {
	node, err := openNoFollow(safefs.Resolve(unsafePath))
	if err != nil {
		return "", fmt.Errorf("device %q is not a device node: %w", unsafePath, err)
	}
	defer node.Close()
	stat, ok := node.info.Sys().(*syscall.Stat_t)
	if !ok || node.info.Mode()&fs.ModeDevice == 0 {
		return "", fmt.Errorf("device %q is not a device node; have the plugin name each node", unsafePath)
	}
	pin := s.nextPin()
	if err := unix.Mknod(pin, stat.Mode&unix.S_IFMT, int(stat.Rdev)); err != nil { //nolint:gosec // a device number has 32 bits
		return "", fmt.Errorf("copy the device node %q: %w", unsafePath, err)
	}
	return pin, errors.Join(os.Chown(pin, int(stat.Uid), int(stat.Gid)), os.Chmod(pin, node.info.Mode().Perm()))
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

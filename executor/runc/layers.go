package runc

import (
	"errors"
	"fmt"
	"hash/fnv"
	"io/fs"
	"os"
	"path/filepath"
	"time"

	"golang.org/x/sys/unix"
)

// loopAttempts bounds the retries when others keep taking the free loop device.
const loopAttempts = 100

// mountLayer mounts an open layer under the store's directory of layers, unless it is
// there already, and returns its name. The caller holds the store's lock.
func (s store) mountLayer(image *os.File) (string, error) {
	var file unix.Stat_t
	if err := unix.Fstat(int(image.Fd()), &file); err != nil {
		return "", err
	}
	// The name comes from the inode, which the loop device keeps from being reused. A path could be reused.
	written := fnv.New32a()
	_, _ = fmt.Fprint(written, file.Size, file.Mtim)
	name := fmt.Sprintf("%x-%x-%x", file.Dev, file.Ino, written.Sum32())
	dir := filepath.Join(s.layers(), name)
	if err := os.Mkdir(dir, 0o700); err != nil && !errors.Is(err, fs.ErrExist) {
		return "", err
	}
	var mounted unix.Statfs_t
	if unix.Statfs(dir, &mounted) != nil || mounted.Type != unix.SQUASHFS_MAGIC {
		if err := mountSquashfs(image, dir); err != nil {
			return "", errors.Join(fmt.Errorf("layer %s: %w", image.Name(), err), os.Remove(dir))
		}
	}
	// A mounted layer is read-only, so a file beside it keeps the time of its last use.
	return name, os.WriteFile(dir+usedSuffix, []byte(time.Now().String()), 0o600)
}

func mountSquashfs(image *os.File, dir string) error {
	loop, err := attachLoop(image)
	if err != nil {
		return err
	}
	defer loop.Close()
	if err := unix.Mount(loop.Name(), dir, "squashfs", unix.MS_RDONLY|unix.MS_NOSUID|unix.MS_NODEV, ""); err != nil {
		return fmt.Errorf("mounting it: %w; it has to be a squashfs that this kernel can read", err)
	}
	return nil
}

// attachLoop returns a loop device that frees itself when its last user closes it.
func attachLoop(image *os.File) (*os.File, error) {
	control, err := os.Open("/dev/loop-control")
	if err != nil {
		return nil, fmt.Errorf("%w; load the loop module", err)
	}
	defer control.Close()
	for range loopAttempts {
		number, err := unix.IoctlRetInt(int(control.Fd()), unix.LOOP_CTL_GET_FREE)
		if err != nil {
			return nil, fmt.Errorf("finding a free loop device: %w", err)
		}
		loop, err := os.Open(fmt.Sprintf("/dev/loop%d", number))
		if err != nil {
			return nil, err
		}
		if err = configureLoop(int(loop.Fd()), int(image.Fd())); err == nil {
			return loop, nil
		}
		_ = loop.Close()
		if !errors.Is(err, unix.EBUSY) {
			return nil, fmt.Errorf("attaching %s: %w", loop.Name(), err)
		}
	}
	return nil, errors.New("every free loop device was taken by another program first; try again")
}

func configureLoop(loop, image int) error {
	info := unix.LoopInfo64{Flags: unix.LO_FLAGS_READ_ONLY | unix.LO_FLAGS_AUTOCLEAR}
	err := unix.IoctlLoopConfigure(loop, &unix.LoopConfig{Fd: uint32(image), Info: info}) //nolint:gosec // a descriptor
	if !errors.Is(err, unix.EINVAL) && !errors.Is(err, unix.ENOTTY) {
		return err
	}
	// Before Linux 5.8 it takes two steps.
	if err := unix.IoctlSetInt(loop, unix.LOOP_SET_FD, image); err != nil {
		return err
	}
	if err := unix.IoctlLoopSetStatus64(loop, &info); err != nil {
		return errors.Join(err, unix.IoctlSetInt(loop, unix.LOOP_CLR_FD, 0))
	}
	return nil
}

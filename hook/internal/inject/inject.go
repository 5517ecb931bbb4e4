// Package inject creates device nodes and mounts in a container that has its mounts, but
// has not yet changed its root.
package inject

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"runtime"
	"strings"

	"golang.org/x/sys/unix"

	"accelgate/devices"
	"accelgate/internal/sys/safefs"
)

// Container is where to inject.
type Container struct {
	// Namespace is the open mount namespace.
	Namespace *os.File
	// Root is the root filesystem's path on the host, which is its path in Namespace too.
	Root string
	// OwnDev is true when /dev is a fresh tmpfs on which nodes work.
	OwnDev bool
	// UserNamespace is true when the host's root user is not mapped into the container.
	UserNamespace bool
	// MountLabel is the container's SELinux label, if any.
	MountLabel string
}

// Apply gives the container the nodes and mounts. A node that is there already is kept.
func (c Container) Apply(nodes []devices.Node, mounts []devices.Mount) error {
	done := make(chan error)
	go func() {
		runtime.LockOSThread() // never unlocked, so the thread ends with the goroutine
		done <- c.enterAndApply(nodes, mounts)
	}()
	return <-done
}

func (c Container) enterAndApply(nodes []devices.Node, mounts []devices.Mount) error {
	// Threads share their root and umask, and may not change namespace while they do.
	if err := unix.Unshare(unix.CLONE_FS); err != nil {
		return os.NewSyscallError("unshare", err)
	}
	if err := unix.Setns(int(c.Namespace.Fd()), unix.CLONE_NEWNS); err != nil {
		return fmt.Errorf("entering the container's mount namespace: %w", err)
	}
	unix.Umask(0)
	dir, err := os.OpenFile(filepath.Clean(c.Root), unix.O_PATH|unix.O_DIRECTORY, 0)
	if err != nil {
		return fmt.Errorf("the container's root: %w; call accelgate-hook as prestart or createRuntime", err)
	}
	defer dir.Close()
	root := rootfs{dir: dir, asOwner: c.UserNamespace}
	if err := c.makeNodes(root, nodes); err != nil {
		return err
	}
	for _, mount := range mounts {
		if err := bindReadOnly(root, mount); err != nil {
			return fmt.Errorf("mounting %q at %q: %w", mount.Source, mount.Destination, err)
		}
	}
	return nil
}

func bindReadOnly(root rootfs, mount devices.Mount) error {
	source, err := os.Stat(mount.Source)
	if err != nil {
		return err
	}
	if strings.HasPrefix(mount.Destination, "/proc/") {
		if _, err := statOf(root.open(mount.Destination)); err != nil {
			return ignoreAbsent(err) // the container's /proc has no such file to cover
		}
	}
	target, err := root.mountPoint(mount.Destination, source.IsDir())
	if err != nil {
		return err
	}
	defer target.Close()
	if err := unix.Mount(mount.Source, safefs.FDPath(target.Fd()), "", unix.MS_BIND, ""); err != nil {
		return err
	}
	// The handle still shows what lies beneath the mount.
	mounted, err := root.open(mount.Destination)
	if err != nil {
		return err
	}
	defer mounted.Close()
	if top, err := mounted.Stat(); err != nil || !os.SameFile(source, top) {
		return errors.New("the path changed meanwhile; start the container again")
	}
	var flags unix.Statfs_t
	if err := unix.Fstatfs(int(mounted.Fd()), &flags); err != nil {
		return err
	}
	kept := uintptr(flags.Flags & unix.ST_NOEXEC) // the same bit as MS_NOEXEC
	const readOnly = unix.MS_REMOUNT | unix.MS_BIND | unix.MS_RDONLY | unix.MS_NOSUID | unix.MS_NODEV
	return unix.Mount("", safefs.FDPath(mounted.Fd()), "", readOnly|kept, "")
}

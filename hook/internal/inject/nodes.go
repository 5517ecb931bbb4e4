package inject

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strconv"

	"golang.org/x/sys/unix"

	"accelgate/devices"
	"accelgate/internal/apply/ocispec"
	"accelgate/internal/sys/safefs"
)

func (c Container) makeNodes(root rootfs, nodes []devices.Node) error {
	var toBind []devices.Node
	for _, node := range nodes {
		made, err := c.makeInPlace(root, node)
		if err != nil {
			return fmt.Errorf("making node %q: %w", node.Path, err)
		}
		if !made {
			toBind = append(toBind, node)
		}
	}
	if len(toBind) == 0 {
		return nil
	}
	return c.bindNodes(root, toBind)
}

// makeInPlace makes the node only on the container's own /dev. Anywhere else it
// would outlast the container, or would not open.
func (c Container) makeInPlace(root rootfs, node devices.Node) (made bool, err error) {
	if existing, err := statOf(root.open(node.Path)); err == nil {
		return isSameNode(node, existing)
	} else if !errors.Is(err, fs.ErrNotExist) || !c.OwnDev {
		return false, ignoreAbsent(err)
	}
	dev, err := statOf(root.open("/dev"))
	if err != nil {
		return false, err
	}
	parent, err := root.directory(filepath.Dir(node.Path))
	if err != nil {
		return false, err
	}
	defer parent.Close()
	var dir unix.Stat_t
	if err := unix.Fstat(int(parent.Fd()), &dir); err != nil || dir.Dev != dev.Dev {
		return false, err
	}
	return true, mknod(parent, filepath.Base(node.Path), node)
}

func ignoreAbsent(err error) error {
	if errors.Is(err, fs.ErrNotExist) {
		return nil
	}
	return err
}

// isSameNode is false for a plain file, such as the mount point of an earlier container.
func isSameNode(node devices.Node, existing unix.Stat_t) (bool, error) {
	switch format := existing.Mode & unix.S_IFMT; {
	case format == unix.S_IFREG:
		return false, nil
	case format != formatOf(node) || existing.Rdev != unix.Mkdev(node.Major, node.Minor):
		return false, errors.New("the container has something else at that path; drop that --device or mount, or give it another path")
	}
	return true, nil
}

// bindNodes makes the nodes on a tmpfs that the host's root user owns, and binds each into
// place. Unlike the host's own nodes, these are open to any user of the container.
func (c Container) bindNodes(root rootfs, nodes []devices.Node) (err error) {
	scratch, err := c.mountScratch(root)
	if err != nil {
		return fmt.Errorf("a tmpfs for the nodes: %w", err)
	}
	defer scratch.Close()
	defer func() { err = errors.Join(err, unix.Unmount(safefs.FDPath(scratch.Fd()), unix.MNT_DETACH)) }()
	for i, node := range nodes {
		if err := bindNode(root, scratch, strconv.Itoa(i), node); err != nil {
			return fmt.Errorf("making node %q: %w", node.Path, err)
		}
	}
	return nil
}

// mountScratch covers the container's /proc for a moment, so that no directory has to be made.
func (c Container) mountScratch(root rootfs) (*os.File, error) {
	proc, err := root.open("/proc")
	if err != nil {
		return nil, err
	}
	defer proc.Close()
	// Only the runtime's own mount is safe from a rename in the image.
	if !isOn(proc, unix.PROC_SUPER_MAGIC) {
		return nil, errors.New("the container has no /proc; mount one in its spec")
	}
	options := "mode=700"
	if c.MountLabel != "" && unix.Access("/sys/fs/selinux/enforce", unix.F_OK) == nil {
		options += ",context=" + strconv.Quote(c.MountLabel)
	}
	if err := unix.Mount("tmpfs", safefs.FDPath(proc.Fd()), "tmpfs", unix.MS_NOSUID|unix.MS_NOEXEC, options); err != nil {
		return nil, err
	}
	scratch, err := root.open("/proc")
	if err == nil && !isOn(scratch, unix.TMPFS_MAGIC) {
		return nil, errors.Join(errors.New("/proc changed meanwhile; start the container again"), scratch.Close())
	}
	return scratch, err
}

func bindNode(root rootfs, scratch *os.File, name string, node devices.Node) error {
	if err := mknod(scratch, name, node); err != nil {
		return err
	}
	target, err := root.mountPoint(node.Path, false)
	if err != nil {
		return err
	}
	defer target.Close()
	return unix.Mount(safefs.FDPath(scratch.Fd())+"/"+name, safefs.FDPath(target.Fd()), "", unix.MS_BIND, "")
}

func mknod(dir *os.File, name string, node devices.Node) error {
	return unix.Mknodat(int(dir.Fd()), name, formatOf(node)|uint32(ocispec.NodeMode), int(unix.Mkdev(node.Major, node.Minor)))
}

func formatOf(node devices.Node) uint32 {
	if node.Block {
		return unix.S_IFBLK
	}
	return unix.S_IFCHR
}

func isOn(handle *os.File, magic int64) bool {
	var mount unix.Statfs_t
	return unix.Fstatfs(int(handle.Fd()), &mount) == nil && mount.Type == magic
}

// statOf takes the result of an open, and closes the handle.
func statOf(handle *os.File, err error) (stat unix.Stat_t, _ error) {
	if err != nil {
		return stat, err
	}
	defer handle.Close()
	err = unix.Fstat(int(handle.Fd()), &stat)
	return stat, err
}

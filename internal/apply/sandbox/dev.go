package sandbox

import (
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"

	rules "github.com/opencontainers/cgroups/devices/config"
	"github.com/opencontainers/runc/libcontainer/configs"
	"golang.org/x/sys/unix"
	"golang.org/x/term"

	"accelgate/devices"
	"accelgate/internal/sys/safefs"
)

const (
	ttyMajor, ptmxMinor = 5, 2
	ptsMajor            = 136
)

// sharedWithHost are the parts of /dev that stay the host's. So /dev/shm has the host's size.
func sharedWithHost() []string {
	return []string{"/dev/pts", "/dev/shm", "/dev/mqueue", "/dev/hugepages", "/dev/log"}
}

// private reports whether a path is the sandbox's own. Anything made elsewhere would be made on the host.
func private(path string) bool {
	return strings.HasPrefix(path, "/dev/") && !slices.ContainsFunc(sharedWithHost(), func(shared string) bool {
		return strings.HasPrefix(path+"/", shared+"/")
	})
}

// deviceTree lists the nodes to make, and the cgroup's rules.
func deviceTree(granted []devices.Node) (nodes []*rules.Device, allowed []*rules.Rule) {
	const every = rules.Wildcard
	allowed = []*rules.Rule{
		{Type: rules.WildcardDevice, Major: every, Minor: every, Permissions: "rwm"},
		{Type: rules.CharDevice, Major: every, Minor: every, Permissions: "m", Allow: true},
		{Type: rules.BlockDevice, Major: every, Minor: every, Permissions: "m", Allow: true},
		{Type: rules.CharDevice, Major: ttyMajor, Minor: ptmxMinor, Permissions: "rw", Allow: true},
		{Type: rules.CharDevice, Major: ptsMajor, Minor: every, Permissions: "rw", Allow: true},
	}
	basic := []devices.Node{
		{Path: "/dev/null", Major: 1, Minor: 3}, {Path: "/dev/zero", Major: 1, Minor: 5}, {Path: "/dev/full", Major: 1, Minor: 7},
		{Path: "/dev/random", Major: 1, Minor: 8}, {Path: "/dev/urandom", Major: 1, Minor: 9}, {Path: "/dev/tty", Major: ttyMajor},
	}
	var all []*rules.Device
	for _, node := range slices.Concat(basic, granted) {
		all = append(all, device(node))
	}
	for _, node := range append(all, consoles()...) {
		allowed = append(allowed, &node.Rule)
		if private(node.Path) {
			nodes = append(nodes, node)
		}
	}
	return nodes, allowed
}

// device describes a node that every user may open, whatever mode the host's node has.
// A node that a container would have outside /dev stays where the host has it.
func device(node devices.Node) *rules.Device {
	path := node.Path
	if !private(path) {
		path = node.Source()
	}
	return &rules.Device{Path: path, FileMode: 0o666, Rule: rules.Rule{
		Type: rules.Type(node.Type()[0]), Major: int64(node.Major), Minor: int64(node.Minor), Permissions: "rw", Allow: true,
	}}
}

// consoles are the caller's terminals outside /dev/pts, such as /dev/tty1, with the owners and modes that they have.
func consoles() (nodes []*rules.Device) {
	for fd := range 3 {
		var info, named unix.Stat_t
		if unix.Fstat(fd, &info) != nil || info.Mode&unix.S_IFMT != unix.S_IFCHR || !term.IsTerminal(fd) {
			continue
		}
		// The caller chose the descriptor. If it is from another mount namespace, its path here may name any other node.
		path, err := os.Readlink(safefs.FDPath(fd))
		if err != nil || !private(path) || unix.Lstat(path, &named) != nil || named.Dev != info.Dev || named.Ino != info.Ino {
			continue
		}
		node := device(devices.Node{Path: path, Major: unix.Major(info.Rdev), Minor: unix.Minor(info.Rdev)})
		node.FileMode, node.Uid, node.Gid = os.FileMode(info.Mode).Perm(), info.Uid, info.Gid
		nodes = append(nodes, node)
	}
	return nodes
}

// replacePtmx replaces libcontainer's link to pts/ptmx, which on a host only root may open.
func replacePtmx(path string) error {
	if err := os.Remove(path); err != nil {
		return err
	}
	if err := unix.Mknod(path, unix.S_IFCHR, int(unix.Mkdev(ttyMajor, ptmxMinor))); err != nil {
		return &os.PathError{Op: "mknod", Path: path, Err: err}
	}
	return os.Chmod(path, 0o666) //nolint:gosec // as on any host
}

// revokeNodes makes the device nodes of a sandbox's /dev unusable. A process outside the sandbox can
// keep that directory open, and no cgroup would stop it from opening them after the lease has ended.
// Only files on the given filesystem are touched, since some of the host's are mounted below /dev.
func revokeNodes(dev string, filesystem uint64) error {
	var failures error
	_ = filepath.WalkDir(dev+"/", func(path string, entry fs.DirEntry, _ error) error {
		var info unix.Stat_t
		switch ours := unix.Lstat(path, &info) == nil && info.Dev == filesystem; {
		case !ours && entry != nil && entry.IsDir():
			return fs.SkipDir
		case ours && (info.Mode&unix.S_IFMT == unix.S_IFCHR || info.Mode&unix.S_IFMT == unix.S_IFBLK):
			// Unlinking is not enough: an O_PATH descriptor can still be reopened through /proc.
			failures = errors.Join(failures, os.Chmod(path, 0), os.Remove(path)) //nolint:gosec // only root can change this tree
		}
		return nil
	})
	return failures
}

// placeable reports whether a mount can be made without making its destination on the host.
func placeable(m devices.Mount) bool {
	_, err := os.Stat(m.Destination)
	return err == nil || private(m.Destination)
}

func mounts(planned []devices.Mount) []*configs.Mount {
	const bind = unix.MS_BIND | unix.MS_REC
	all := []*configs.Mount{{Source: "tmpfs", Device: "tmpfs", Destination: "/dev", Flags: unix.MS_NOSUID, Data: "mode=755,size=1m"}}
	for _, path := range sharedWithHost() {
		if _, err := os.Stat(path); err == nil {
			all = append(all, &configs.Mount{Source: path, Device: "bind", Destination: path, Flags: bind})
		}
	}
	for _, m := range planned {
		if placeable(m) && (m.Source != m.Destination || private(m.Destination)) {
			all = append(all, &configs.Mount{
				Source: m.Source, Device: "bind", Destination: m.Destination, Flags: bind | unix.MS_RDONLY | unix.MS_NOSUID,
			})
		}
	}
	return all
}

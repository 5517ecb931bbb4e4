package driverfiles

import (
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strconv"

	"golang.org/x/sys/unix"

	"accelgate/devices"
	"accelgate/internal/sys/proc"
	"accelgate/internal/sys/safefs"
)

func isSocket(path string) bool {
	info, err := os.Lstat(path)
	return err == nil && info.Mode().Type() == fs.ModeSocket
}

// pinSockets gives the mounts of the driver's sockets a source that only root can change. A socket that
// cannot have one is left out, as if its daemon were not running.
func (v view) pinSockets(plan *devices.Plan, driver devices.Driver) {
	for _, file := range driver.Files {
		at := slices.Index(plan.Mounts, devices.Mount{Source: file.Source, Destination: file.Destination})
		// A rootless engine mounts with its user's rights, and a host command needs no mount.
		if !file.Live || at < 0 || !proc.HostRoot() || file.Source == file.Destination && sameFile(v.Root, "/") {
			continue
		}
		var err error
		if plan.Mounts[at].Source, err = pinSocket(file.Source); err != nil {
			plan.Mounts = slices.Delete(plan.Mounts, at, at+1)
		} else if old := "/var" + file.Destination; !v.varRunIsRun() && v.canMountAt(old) {
			plan.AddMount(devices.Mount{Source: plan.Mounts[at].Source, Destination: old}) // where NVML looks
		}
	}
}

// varRunIsRun reports whether the image has the usual link from /var/run.
func (v view) varRunIsRun() bool {
	_, err := v.readlink("/var/run")
	return err == nil
}

// pinSocket returns a path to the socket that only root can change.
//
// /run/nvidia-persistenced usually belongs to the daemon's account, which could replace the socket with a
// symbolic link between our check and the runtime's mount. So the open socket that was checked gets a hard
// link in /run/accelgate-sockets. Connecting through a hard link reaches the same daemon.
func pinSocket(path string) (string, error) {
	if safefs.CheckConfigured(filepath.Dir(path)) == nil {
		return path, nil
	}
	run := filepath.Dir(filepath.Dir(path))
	if err := safefs.CheckConfigured(run); err != nil {
		return "", err
	}
	socket, err := openSocket(path)
	if err != nil {
		return "", err
	}
	defer socket.Close()
	pinned := filepath.Join(run, "accelgate-sockets", filepath.Base(filepath.Dir(path)))
	if sameFile(safefs.FDPath(socket.Fd()), pinned) {
		return pinned, nil
	}
	if err := safefs.MkdirAll(filepath.Dir(pinned)); err != nil {
		return "", err
	}
	temp := pinned + "." + strconv.Itoa(os.Getpid())
	defer func() { _ = os.Remove(temp) }() // rename keeps both names if they are links to one file
	if err := unix.Linkat(unix.AT_FDCWD, safefs.FDPath(socket.Fd()), unix.AT_FDCWD, temp, unix.AT_SYMLINK_FOLLOW); err != nil {
		return "", err
	}
	return pinned, os.Rename(temp, pinned)
}

// openSocket requires the socket to belong to its directory's owner, who could otherwise
// put a hard link to another daemon's socket there.
func openSocket(unsafePath string) (*os.File, error) {
	dir, name, err := safefs.OpenParent(unsafePath)
	if err != nil {
		return nil, err
	}
	defer dir.Close()
	dirStat, err := dir.Stat()
	if err != nil {
		return nil, err
	}
	fd, err := unix.Openat(dir.Fd(), name, unix.O_PATH|unix.O_NOFOLLOW|unix.O_CLOEXEC, 0)
	if err != nil {
		return nil, err
	}
	var stat unix.Stat_t
	if unix.Fstat(fd, &stat) != nil || stat.Mode&unix.S_IFMT != unix.S_IFSOCK || stat.Uid != dirStat.Uid {
		unix.Close(fd)
		return nil, fmt.Errorf("%q is not a socket of its directory's owner", unsafePath)
	}
	return os.NewFile(uintptr(fd), unsafePath), nil
}

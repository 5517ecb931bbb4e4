// Package hostview tells whether this process sees the host's devices and files. Discovery inside a
// sandbox or a container finds less than the host has, and must not replace what the host has stored.
package hostview

import (
	"errors"
	"os"
	"path/filepath"
	"strings"

	"github.com/moby/sys/mountinfo"
)

// Check returns an error if what discovery finds here must not be stored in dir.
//
// It compares mounts with those of pid 1, and not mount namespaces: systemd services, Docker's daemon among
// them, often have a namespace of their own with the host's /dev and root filesystem in it.
func Check(dir string) error {
	own, err := mountinfo.GetMounts(nil)
	if err != nil {
		return err
	}
	file, err := os.Open("/proc/1/mountinfo")
	if err != nil {
		if os.Geteuid() != 0 { // with hidepid; such a user stores only a cache of their own
			return nil
		}
		return err
	}
	defer file.Close()
	host, err := mountinfo.GetMountsFromReader(file, nil)
	if err != nil {
		return err
	}
	return compare(own, host, dir)
}

func compare(own, host []*mountinfo.Info, dir string) error {
	const consequence = ", so the result of discovery is not stored; run accelgate refresh on the host"
	same := func(path string) bool { return locate(own, path) == locate(host, path) }
	switch {
	// The kernel has only one devtmpfs.
	case !same("/dev") && locate(own, "/dev").fsType != "devtmpfs":
		return errors.New("this process has another /dev than the host" + consequence)
	// Another root filesystem with its own state_dir is a host in its own right.
	case !same("/") && same(dir):
		return errors.New("this process has another root filesystem than the host" + consequence)
	}
	return nil
}

// A location is a path within a filesystem.
type location struct {
	major, minor int
	fsType, path string
}

// locate finds the mount that a path is on: the deepest, and of those the last.
func locate(mounts []*mountinfo.Info, path string) (found location) {
	longest := 0
	for _, mount := range mounts {
		below, inside := strings.CutPrefix(path+"/", strings.TrimSuffix(mount.Mountpoint, "/")+"/")
		if inside && len(mount.Mountpoint) >= longest {
			longest = len(mount.Mountpoint)
			found = location{mount.Major, mount.Minor, mount.FSType, filepath.Join(mount.Root, below)}
		}
	}
	return found
}

package nodemanager

import (
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/moby/sys/mountinfo"

	"accelgate/internal/hadoop/hadoopconf"
	"accelgate/internal/sys/cgroup"
)

const (
	// CgroupRoot is where cgroups are usually mounted.
	CgroupRoot = "/sys/fs/cgroup"
	// DefaultHierarchy is the NodeManager's cgroup when yarn-site.xml names none.
	DefaultHierarchy = "hadoop-yarn"
	// TmpfilesPath holds the line that creates the NodeManager's cgroup at each boot.
	TmpfilesPath = "/etc/tmpfiles.d/accelgate-yarn.conf"
)

// Hierarchy is the NodeManager's cgroup, without the slashes that it drops.
func (s Settings) Hierarchy() string {
	property := s(hadoopconf.KeyCgroupHierarchy)
	if property.Valueless {
		return DefaultHierarchy
	}
	return strings.Trim(property.Value, "/")
}

// DevicesMountParent returns the directory that holds the v1 devices controller, or "" if there is none.
// A NodeManager that has no mount-path finds its cgroups there.
func DevicesMountParent() string {
	mounts, _ := mountinfo.GetMounts(mountinfo.FSTypeFilter("cgroup")) // unreadable counts as none
	for _, mount := range mounts {
		// Another mount may hide this one.
		if slices.Contains(strings.Split(mount.VFSOptions, ","), "devices") && exists(mount.Mountpoint+"/devices.list") {
			return filepath.Dir(mount.Mountpoint)
		}
	}
	return ""
}

// OnCgroupFS reports whether path is on a cgroup file system, or would be if it were created.
func OnCgroupFS(path string) bool {
	for !exists(path) && path != filepath.Dir(path) {
		path = filepath.Dir(path)
	}
	return cgroup.Version(path) != 0
}

// WritableByNonRoot reports whether some account besides root may write to dir.
// No file names the NodeManager's account, so it does not check which.
func WritableByNonRoot(dir string) bool {
	info, err := os.Stat(dir)
	if err != nil {
		return false
	}
	uid, gid := Owners(dir)
	return uid != 0 || (gid != 0 && info.Mode()&0o020 != 0) || info.Mode()&0o002 != 0
}

// TmpfilesLine has systemd-tmpfiles create dir. It doubles a %, which would start a specifier.
func TmpfilesLine(dir string, mode os.FileMode, account, group string) string {
	return fmt.Sprintf("d %q %04o %q %q", strings.ReplaceAll(dir, "%", "%%"), mode, account, group)
}

package doctor

import (
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"os/user"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"syscall"

	"github.com/moby/sys/mountinfo"
	"golang.org/x/sys/unix"
)

// A nodeManager is what a Hadoop configuration needs of the host that runs it.
type nodeManager struct {
	cluster *cluster
	// executor is the program's path; empty if the files do not say.
	executor string
}

func (c *cluster) nodeManager() *nodeManager {
	if !c.usesLinuxExecutor() {
		return nil
	}
	executor := c.daemon.get(keyExecutorPath).Value
	if home := cmp.Or(os.Getenv("HADOOP_YARN_HOME"), os.Getenv("HADOOP_HOME")); executor == "" && home != "" {
		executor = filepath.Join(home, "bin", "container-executor")
	}
	return &nodeManager{c, executor}
}

func (n *nodeManager) check() []Finding {
	return slices.Concat(n.checkExecutor(), n.checkCgroup(), n.checkDiscovery())
}

// severity is Error only where the NodeManager's executor is installed. Elsewhere
// the directory may be a copy, and what this host lacks is no fault.
func (n *nodeManager) severity() Severity {
	if exists(n.executor) {
		return Error
	}
	return Warning
}

func exists(path string) bool {
	_, err := os.Stat(path)
	return err == nil
}

// isGone is false for a path that this user may not look at.
func isGone(path string) bool {
	_, err := os.Stat(path)
	return errors.Is(err, fs.ErrNotExist)
}

// checkCgroup sees that the NodeManager can make a cgroup for each container.
func (n *nodeManager) checkCgroup() []Finding {
	daemon := n.cluster.daemon
	if len(n.cluster.modules()) == 0 || strings.EqualFold(daemon.get(keyMount).Trimmed(), "true") {
		return nil
	}
	finding := Finding{ID: "host.yarn-cgroup", Severity: n.severity()}
	root := daemon.get(keyMountPath).Trimmed()
	if root == "" {
		if root = devicesMountParent(); root == "" {
			finding = daemon.wrong(finding.ID, "this host has no v1 devices controller, and the NodeManager looks for no other unless it is given a mount-path",
				keyMountPath, cmp.Or(n.cluster.executor.Executor.Cgroups.Root, usualCgroupRoot), yarnSite)
			finding.Severity = n.severity()
			return []Finding{finding}
		}
		if ours := n.cluster.executor.Executor.Cgroups.Root; ours != "" && filepath.Clean(ours) != root {
			finding = n.cluster.executor.wrong(finding.ID, fmt.Sprintf("the executor's cgroup root is %.80q, but the NodeManager finds this host's at %s", ours, root), "cgroups.root", root)
			finding.Severity = n.severity()
			return []Finding{finding}
		}
	}
	dir := filepath.Join(root, "devices", n.cluster.hierarchy())
	finding.File = dir
	if !onCgroupFS(dir) {
		finding.Message = fmt.Sprintf("%q is not on a cgroup file system, so no rule can be set there", dir)
		finding.Fix = fmt.Sprintf("set %s and the executor's cgroup root to the directory where cgroups are mounted, usually %s", keyMountPath, usualCgroupRoot)
		return []Finding{finding}
	}
	switch absent := !exists(dir); {
	case absent && !mayWrite(filepath.Dir(dir)):
		finding.Message = fmt.Sprintf("the NodeManager's cgroup hierarchy %s is absent and its parent is root's, so the NodeManager cannot make it and does not start", dir)
	case !absent && !mayWrite(dir):
		finding.Message = fmt.Sprintf("the NodeManager's cgroup hierarchy %s is root's, so the NodeManager cannot write to it and does not start", dir)
	default:
		return []Finding{{ID: finding.ID, Severity: OK, File: dir, Message: "the NodeManager can make cgroups in " + dir}}
	}
	account, group := n.account(), cmp.Or(n.cluster.executor.Executor.Group, "hadoop")
	rule := fmt.Sprintf("d %s 0755 %s %s", strconv.Quote(dir), strconv.Quote(account), strconv.Quote(group))
	finding.Fix = fmt.Sprintf("make it for the NodeManager's account, now and at each boot:\nsudo install -d -o %s -g %s %s\n"+
		"printf '%%s\\n' %s | sudo tee /etc/tmpfiles.d/accelgate-yarn.conf", shellWord(account), shellWord(group), shellWord(dir), shellWord(rule))
	return []Finding{finding}
}

// devicesMountParent is the directory that holds the v1 devices controller, if there is one.
func devicesMountParent() string {
	mounts, _ := mountinfo.GetMounts(mountinfo.FSTypeFilter("cgroup")) // unreadable counts as none
	for _, mount := range mounts {
		if slices.Contains(strings.Split(mount.VFSOptions, ","), "devices") && onCgroupFS(mount.Mountpoint) && exists(filepath.Join(mount.Mountpoint, "devices.list")) {
			return filepath.Dir(mount.Mountpoint)
		}
	}
	return ""
}

// onCgroupFS asks of path, or else of the nearest directory above it that exists.
func onCgroupFS(path string) bool {
	var stat unix.Statfs_t
	err := unix.Statfs(path, &stat)
	if errors.Is(err, fs.ErrNotExist) && path != filepath.Dir(path) {
		return onCgroupFS(filepath.Dir(path))
	}
	return err == nil && (stat.Type == unix.CGROUP_SUPER_MAGIC || stat.Type == unix.CGROUP2_SUPER_MAGIC)
}

// mayWrite reports whether dir has been opened to some account but root. No file
// names the NodeManager's, so which one is not checked.
func mayWrite(dir string) bool {
	info, err := os.Stat(dir)
	if err != nil {
		return false
	}
	uid, gid := owners(info)
	return uid != "0" || (gid != "0" && info.Mode()&0o020 != 0) || info.Mode()&0o002 != 0
}

// account guesses the NodeManager's from who owns its local directories.
func (n *nodeManager) account() string {
	for _, dir := range n.cluster.daemon.get("yarn.nodemanager.local-dirs").List() {
		if info, err := os.Stat(strings.TrimPrefix(dir, "file://")); err == nil {
			uid, _ := owners(info)
			if owner, err := user.LookupId(uid); err == nil && uid != "0" {
				return owner.Username
			}
		}
	}
	return "yarn"
}

func owners(info fs.FileInfo) (uid, gid string) {
	stat := info.Sys().(*syscall.Stat_t)
	return fmt.Sprint(stat.Uid), fmt.Sprint(stat.Gid)
}

// checkDiscovery sees that the NodeManager finds the program that lists GPUs for it.
func (n *nodeManager) checkDiscovery() []Finding {
	daemon := n.cluster.daemon
	if allowed := daemon.get(keyAllowedGPUs); !slices.Contains(n.cluster.plugins, gpuResource) || (!allowed.Valueless && allowed.Value != "auto") {
		return nil
	}
	const program = "nvidia-smi"
	given := daemon.get(keyGPUDiscovery).Value
	info, err := os.Stat(given)
	var message string
	switch {
	case err != nil:
		if slices.ContainsFunc([]string{"/usr/bin/", "/bin/", "/usr/local/nvidia/bin/"}, func(dir string) bool { return exists(dir + program) }) {
			return nil
		}
		message = "the NodeManager finds no nvidia-smi on this host"
	case info.IsDir() && !exists(filepath.Join(given, program)):
		message = fmt.Sprintf("%q has no nvidia-smi", given)
	case !info.IsDir() && filepath.Base(given) != program:
		message = fmt.Sprintf("the NodeManager refuses %q, which is not named nvidia-smi", given)
	default:
		return nil
	}
	finding := daemon.wrong("host.yarn-discovery", message+", so it cannot list the GPUs and does not start; accelgate's stand-in lists those of any vendor",
		keyGPUDiscovery, "/usr/lib/accelgate/yarn", yarnSite) // Hadoop 3.3 takes only a directory
	finding.Severity = n.severity()
	return []Finding{finding}
}

package doctor

import (
	"cmp"
	"fmt"
	"net"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"accelgate/devices"
	"accelgate/internal/hadoop/hadoopconf"
	"accelgate/internal/hadoop/nodemanager"
)

// A role is this host's part in the cluster. Every host declares all the cluster's resource types, but a
// NodeManager does not start with the plugin for a kind of device that it lacks.
type role struct {
	// executorPath is empty if neither the files nor the environment give it.
	executorPath string
	// onNode is set if this host has the NodeManager's executor or local directories, so that its
	// devices are the node's. Otherwise the files may be a copy of another host's.
	onNode bool
	// inCluster are the device resource types that any file or job mentions.
	inCluster []string
	// wanted are those for which this node needs Hadoop's own plugin.
	wanted []string
	// byDevicePlugin are the resource types that accelgate's device plugins offer.
	byDevicePlugin []string
}

func (c *cluster) findRole() role {
	r := role{executorPath: c.daemon.get(hadoopconf.KeyExecutorPath).Value}
	if home := cmp.Or(os.Getenv("HADOOP_YARN_HOME"), os.Getenv("HADOOP_HOME")); r.executorPath == "" && home != "" {
		r.executorPath = filepath.Join(home, "bin", "container-executor")
	}
	r.onNode = c.host.discovered && (exists(r.executorPath) || len(c.settings.Dirs(hadoopconf.KeyLocalDirs)) > 0)
	for _, kind := range devices.Kinds() {
		resource := hadoopconf.Resource(kind)
		if name := c.settings.DevicePluginResource(kind); name != "" {
			r.inCluster, r.byDevicePlugin = append(r.inCluster, name), append(r.byDevicePlugin, name)
			continue
		}
		on, asked := slices.Contains(c.plugins, resource), c.asksFor(resource)
		if !on && !asked && !slices.Contains(c.types, resource) {
			continue
		}
		r.inCluster = append(r.inCluster, resource)
		// Whoever checks a job against a copied directory wants to know if that node can run it.
		if on || c.has(kind) || (asked && !r.onNode) {
			r.wanted = append(r.wanted, resource)
		}
	}
	return r
}

// offers lists the device resource types that this node has, or should have.
func (r role) offers() []string { return slices.Concat(r.wanted, r.byDevicePlugin) }

func (r role) wants(kind devices.Kind) bool {
	return slices.Contains(r.wanted, hadoopconf.Resource(kind))
}

// prefix is that of the NodeManager's executor, if that is an installed accelgate's.
func (r role) prefix() nodemanager.Prefix {
	prefix, ours := nodemanager.PrefixOf(r.executorPath)
	if ours && (exists(r.executorPath) || !exists(nodemanager.Installed().Executor())) {
		return prefix
	}
	return nodemanager.Installed()
}

// setupCommand has the options that `accelgate setup yarn` needs for this directory.
func (c *cluster) setupCommand() string {
	command := "sudo accelgate setup yarn"
	if !sameFile(c.dir, nodemanager.DefaultConfDir) {
		command += " --config-file " + shellWord(c.path(hadoopconf.YarnSite))
	}
	if c.daemon.get(hadoopconf.KeyExecutorGroup).Trimmed() == "" && c.policy().Group == "" {
		command += " --group " + usualGroup
	}
	return command
}

// resourceManagerIsElsewhere is true on a worker whose files name only other hosts as ResourceManagers.
// It asks no name server.
func (c *cluster) resourceManagerIsElsewhere() bool {
	hostname, _ := os.Hostname()
	addresses, _ := net.InterfaceAddrs() // without them, only names are compared
	isThisHost := func(name string) bool {
		if ip := net.ParseIP(name); ip != nil {
			return ip.IsLoopback() || ip.IsUnspecified() || slices.ContainsFunc(addresses, func(address net.Addr) bool {
				return strings.HasPrefix(address.String(), ip.String()+"/")
			})
		}
		short, _, _ := strings.Cut(strings.ToLower(name), ".")
		return short == "localhost" || strings.HasPrefix(strings.ToLower(hostname)+".", short+".")
	}
	var managers []string
	for _, name := range c.daemon.Names() {
		if strings.HasPrefix(name, "yarn.resourcemanager.hostname") { // with high availability, an id follows
			managers = append(managers, c.daemon.get(name).Trimmed())
		}
	}
	return c.onNode && len(managers) > 0 && !slices.ContainsFunc(managers, isThisHost)
}

// checkUnmanaged finds a kind of device that no plugin handles, on a node that isolates another kind.
func (c *cluster) checkUnmanaged() []Finding {
	var findings []Finding
	for _, kind := range devices.Kinds() {
		if len(c.offers()) == 0 || !c.has(kind) || c.wants(kind) || c.settings.DevicePluginResource(kind) != "" {
			continue
		}
		findings = append(findings, Finding{
			ID: "yarn.unmanaged", Severity: Warning, File: c.path(hadoopconf.YarnSite), Fix: c.setupCommand() + " --schedule",
			Message: fmt.Sprintf("this host has %ss and their plugin is off, so a plain job can open them all", kindName(kind)),
		})
	}
	return findings
}

func kindName(kind devices.Kind) string { return strings.ToUpper(string(kind)) }

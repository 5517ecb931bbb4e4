package doctor

import (
	"cmp"
	"context"
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"

	"accelgate/devices"
	"accelgate/internal/hadoop/hadoopconf"
	"accelgate/internal/hadoop/nodemanager"
	"accelgate/internal/text/textfile"
)

const maxScriptBytes = 1 << 20

// checkNodeManagerHost checks what Hadoop's files need of the host that runs the NodeManager.
func (c *cluster) checkNodeManagerHost(ctx context.Context) []Finding {
	if !c.usesLinuxExecutor() {
		return nil
	}
	findings := slices.Concat(c.checkExecutorProgram(), c.checkCgroupDir(), c.checkClassPath(), c.checkContainerHost(ctx))
	for _, kind := range devices.Kinds() {
		findings = append(findings, c.checkDiscovery(ctx, kind)...)
	}
	return findings
}

// hostSeverity is Error only where the NodeManager's executor is installed. Elsewhere
// the directory may be a copy, and what this host lacks is no fault.
func (r role) hostSeverity() Severity {
	if exists(r.executorPath) {
		return Error
	}
	return Warning
}

// checkCgroupDir checks that the NodeManager can create a cgroup for each container.
func (c *cluster) checkCgroupDir() []Finding {
	if len(c.modules()) == 0 || c.settings.IsTrue(hadoopconf.KeyCgroupMount) {
		return nil
	}
	finding := Finding{ID: "host.yarn-cgroup", Severity: c.hostSeverity()}
	mountPath, ours := c.daemon.get(hadoopconf.KeyCgroupMountPath).Trimmed(), c.policy().Cgroups.Root
	root := cmp.Or(mountPath, nodemanager.DevicesMountParent())
	dir := filepath.Join(root, "devices", c.settings.Hierarchy())
	wrongMountPath := func(message string) []Finding {
		root := cmp.Or(nodemanager.DevicesMountParent(), nodemanager.CgroupRoot)
		if ours != "" && nodemanager.OnCgroupFS(filepath.Join(ours, "devices")) {
			root = ours
		}
		wrong := c.daemon.wrong(finding.ID, message, hadoopconf.KeyCgroupMountPath, root).as(finding.Severity)
		if !nodemanager.OnCgroupFS(filepath.Join(root, "devices")) {
			wrong.Fix = mountCgroupsFix
		}
		return []Finding{wrong}
	}
	switch absent := !exists(dir); {
	case root == "":
		return wrongMountPath("this host has no v1 devices controller, " +
			"and the NodeManager looks for no other unless it is given a mount-path")
	case mountPath == "" && ours != "" && filepath.Clean(ours) != root:
		message := fmt.Sprintf("the executor's cgroup root is %.80q, but the NodeManager finds this host's at %s", ours, root)
		return []Finding{c.executor.wrong(finding.ID, message, "cgroups.root", root).as(finding.Severity)}
	case !nodemanager.OnCgroupFS(dir):
		return wrongMountPath(fmt.Sprintf("%q is not on a cgroup file system, so no rule can be set there", dir))
	case absent && !nodemanager.WritableByNonRoot(filepath.Dir(dir)):
		finding.Message = "is absent and only root can create it"
	case !absent && !nodemanager.WritableByNonRoot(dir):
		finding.Message = "is writable only by root"
	default:
		return []Finding{{ID: finding.ID, Severity: OK, File: dir, Message: "the NodeManager can create cgroups in " + dir}}
	}
	account, group := c.settings.Account(), cmp.Or(c.policy().Group, usualGroup)
	finding.File, finding.Message = dir, fmt.Sprintf("the NodeManager's cgroup %s %s, so the NodeManager does not start",
		dir, finding.Message)
	finding.Fix = fmt.Sprintf("create it for the NodeManager's account, now and at each boot:\nsudo install -d -o %s -g %s %s\n"+
		"printf '%%s\\n' %s | sudo tee %s", shellWord(account), shellWord(group), shellWord(dir),
		shellWord(nodemanager.TmpfilesLine(dir, 0o755, account, group)), nodemanager.TmpfilesPath)
	return []Finding{finding}
}

// checkDiscovery checks that Hadoop's plugin for a kind of device, if it is on, can list this host's.
func (c *cluster) checkDiscovery(ctx context.Context, kind devices.Kind) []Finding {
	const id, failFast = "host.yarn-discovery", hadoopconf.KeyPlugins + ".fail-fast"
	resource := hadoopconf.Resource(kind)
	if !c.wants(kind) || !slices.Contains(c.plugins, resource) {
		return nil
	}
	fault, shims := c.settings.DiscoveryFault(ctx, kind, c.host.Devices), c.prefix().Discovery(kind)
	hasNone := c.onNode && !c.has(kind) && len(c.host.Inventory.Problems) == 0 && !c.settings.ListsByHand(kind)
	finding := Finding{ID: id, File: c.path(hadoopconf.YarnSite)}
	message := fmt.Sprintf("%s, so it cannot list the %ss and does not start; accelgate's shims list those of any vendor",
		fault, kindName(kind))
	switch {
	case hasNone && (fault != "" || c.settings.UsesShims(kind)):
		if fault == "" && kind == devices.GPU && strings.EqualFold(c.daemon.get(failFast).Trimmed(), "false") {
			return nil
		}
		others := slices.DeleteFunc(slices.Clone(c.plugins), func(plugin string) bool { return plugin == resource })
		message = fmt.Sprintf("the %s plugin is on, but this host has no %s for YARN, so the NodeManager does not start",
			resource, kindName(kind))
		finding = c.daemon.wrong(id, message, hadoopconf.KeyPlugins, strings.Join(others, ","))
	case fault == "":
		return nil
	case !exists(c.prefix().Shims()):
		if !c.onNode && c.daemon.get(shims[0].Name).Value == shims[0].Value {
			return nil // right for the host that the files came from
		}
		finding.Message = message
		finding.Fix = "on the NodeManager's host, install accelgate-yarn or run make install; then:\n" + c.setupCommand()
	case kind == devices.GPU:
		finding = c.daemon.wrong(id, message, shims[0].Name, shims[0].Value)
	default:
		finding.Message = message
		finding.Fix = fmt.Sprintf("set %s to %s and %s to %s, as this does:\n%s",
			shims[0].Name, shims[0].Value, shims[1].Name, shims[1].Value, c.setupCommand())
	}
	return []Finding{finding.as(c.hostSeverity())}
}

// checkClassPath looks for accelgate's jar wherever Hadoop's start scripts would find it. It cannot see
// what a service unit adds, so only a jar that is named and missing is an error.
func (c *cluster) checkClassPath() []Finding {
	if c.executorClass() != hadoopconf.AccelgateExecutorClass || !exists(c.executorPath) {
		return nil
	}
	jar := filepath.Base(c.prefix().Jar())
	finding := Finding{
		ID: "host.yarn-class", Severity: Warning, File: c.path(nodemanager.ShellProfile), Fix: c.classFix(nodemanager.Version{}),
		Message: "none of Hadoop's scripts puts " + jar + " on the class path, and without it the NodeManager does not start",
	}
	if version := nodemanager.FindVersion(c.dir); !version.FitsExecutorClass() {
		message := fmt.Sprintf("accelgate's executor class needs Hadoop 3.3 or later and this is %s, "+
			"so the NodeManager does not start", version)
		return []Finding{c.daemon.wrong(finding.ID, message, hadoopconf.KeyExecutorClass, hadoopconf.LinuxExecutorClass)}
	}
	for _, home := range nodemanager.Homes(c.dir) {
		if exists(filepath.Join(home, "share/hadoop/yarn/lib", jar)) || exists(filepath.Join(home, "lib", jar)) {
			return nil
		}
	}
	scripts := []string{c.path("hadoop-env.sh"), c.path("yarn-env.sh")}
	profiles, _ := os.ReadDir(filepath.Dir(finding.File)) // often absent
	for _, profile := range profiles {
		if strings.HasSuffix(profile.Name(), ".sh") {
			scripts = append(scripts, filepath.Join(filepath.Dir(finding.File), profile.Name()))
		}
	}
	mention := regexp.MustCompile(`(?m)^[^#\n]*?([^\s=:"']*` + regexp.QuoteMeta(jar) + `)`)
	for _, script := range scripts {
		text, _ := textfile.Read(script, maxScriptBytes) // an absent script adds nothing
		for _, named := range mention.FindAllStringSubmatch(text, -1) {
			if !filepath.IsAbs(named[1]) || !isGone(named[1]) {
				return nil
			}
			finding.Severity, finding.File = Error, script
			finding.Message = fmt.Sprintf("%q is on the class path but does not exist, so the NodeManager does not start", named[1])
		}
	}
	return []Finding{finding}
}

package doctor

import (
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"path"
	"slices"
	"strconv"
	"strings"

	"accelgate/config"
	"accelgate/internal/hadoop/hadoopconf"
	"accelgate/internal/hadoop/nodemanager"
	"accelgate/internal/text/textfile"
)

// An executorFile is the executor's settings: a .cfg, or a TOML file's [executor] table.
type executorFile struct {
	*config.ExecutorCfg
	isTOML, absent bool
	// refused is why the executor would not take the file.
	refused error
}

func (c *cluster) readExecutorFile(ours *config.Config) executorFile {
	if ours.Defines("executor") {
		table := &config.ExecutorCfg{Path: ours.Path(), Executor: ours.Executor, Lines: map[string]int{}}
		for _, key := range table.Executor.Keys() {
			table.Lines[key.TOML] = ours.Line("executor." + key.TOML)
		}
		return executorFile{ExecutorCfg: table, isTOML: true}
	}
	cfg, err := config.ReadExecutorCfg(c.path(nodemanager.ExecutorCfg))
	if err == nil {
		return executorFile{ExecutorCfg: cfg}
	}
	file := executorFile{ExecutorCfg: &config.ExecutorCfg{Path: c.path(nodemanager.ExecutorCfg), Executor: config.DefaultExecutor()}}
	if file.absent = errors.Is(err, fs.ErrNotExist); !file.absent {
		file.refused = err
	}
	return file
}

// wrong reports a key, named as in TOML, that should hold another value.
func (f executorFile) wrong(id, message, name, value string) Finding {
	keys := f.Executor.Keys()
	key := keys[slices.IndexFunc(keys, func(key config.ExecutorKey) bool { return key.TOML == name })]
	head, setting := key.Section, key.Name+"="+value
	if f.isTOML {
		if _, err := strconv.Atoi(value); value != "true" && (err != nil || !strings.HasSuffix(name, "_port")) {
			value = strconv.Quote(value)
		}
		head, setting = splitKey("executor." + name)
		setting += " = " + value
	}
	finding := Finding{ID: id, Severity: Error, Message: message, File: f.Path, Line: f.Lines[name]}
	switch {
	case f.isTOML: // its line may hold a dotted key or a whole table
		finding.Fix = fmt.Sprintf("in %s, set under [%s]:\n%s", f.Path, head, setting)
	case finding.Line > 0:
		finding.Fix = fmt.Sprintf("in %s, replace line %d with:\n%s", f.Path, finding.Line, setting)
	case head == "":
		finding.Fix = fmt.Sprintf("in %s, add as the first line:\n%s", f.Path, setting)
	default:
		finding.Fix = fmt.Sprintf("in %s, add at the end:\n[%s]\n%s", f.Path, head, setting)
	}
	if f.absent {
		finding.Message += "; there is no " + nodemanager.ExecutorCfg
	}
	return finding
}

func splitKey(dotted string) (table, key string) {
	last := strings.LastIndex(dotted, ".")
	return dotted[:last], dotted[last+1:]
}

func (c *cluster) checkExecutorFile() []Finding {
	if len(c.offers()) == 0 && !c.usesLinuxExecutor() {
		return nil
	}
	file := c.executor
	if errors.Is(file.refused, fs.ErrPermission) {
		return []Finding{{
			ID: "yarn.executor-config", Severity: Warning, File: file.Path,
			Message: fmt.Sprintf("%v, so the executor's modules, cgroups and group were not checked", file.refused),
			Fix:     "sudo accelgate doctor --hadoop-conf " + shellWord(c.dir),
		}}
	}
	if file.refused != nil {
		return []Finding{{
			ID: "yarn.file", Severity: Error, File: file.Path, Line: textfile.Line(file.refused), Message: file.refused.Error(),
			Fix: "fix the file: the executor refuses it, and the NodeManager does not start",
		}}
	}
	var findings []Finding
	for _, warning := range file.Warnings {
		id := "yarn.executor-config"
		if warning.Unknown {
			id = "yarn.typo"
		}
		findings = append(findings, Finding{
			ID: id, Severity: Warning, Message: warning.Message, File: file.Path, Line: warning.Line, Fix: warning.Fix,
		})
	}
	return slices.Concat(findings, c.checkModules(), c.checkCgroups(), c.checkGroup(), c.checkRunAsUser())
}

// modules lists the executor's modules that the NodeManager calls.
func (c *cluster) modules() []string {
	var modules []string
	for _, resource := range c.wanted {
		modules = append(modules, kindOf(resource))
	}
	if c.settings.IsTrue(hadoopconf.KeyDeviceFramework) {
		modules = append(modules, "devices")
	}
	return modules
}

func (c *cluster) checkModules() []Finding {
	var findings []Finding
	for _, module := range c.modules() {
		if !nodemanager.ModuleEnabled(*c.policy(), module) {
			message := fmt.Sprintf("[%s] is not enabled in the executor's config, so every job fails while its plugin is on", module)
			findings = append(findings, c.executor.wrong("yarn.module", message, module+".enabled", "true"))
		}
	}
	return findings
}

func (c *cluster) checkCgroups() []Finding {
	if len(c.modules()) == 0 {
		return nil
	}
	var findings []Finding
	for _, key := range []string{hadoopconf.KeyCgroupHierarchy, hadoopconf.KeyCgroupMountPath} {
		if property := c.daemon.get(key); property.Value != property.Trimmed() || strings.Contains(property.Value, "${") {
			message := fmt.Sprintf("the NodeManager takes %.80q as it stands for a cgroup's path, so the executor looks elsewhere",
				property.Value)
			findings = append(findings, c.daemon.wrong("yarn.cgroups", message, key, c.cgroupValue(property)))
		}
	}
	if findings != nil {
		return findings
	}
	ours := c.policy().Cgroups
	differs := func(what, name, executors, nodeManagers, key string) {
		message := fmt.Sprintf("the executor's cgroup %s is %s, but the NodeManager's is %.80q (%s), so every job fails",
			what, quotedOrUnset(executors), nodeManagers, origin(c.daemon, key))
		findings = append(findings, c.executor.wrong("yarn.cgroups", message, name, nodeManagers))
	}
	if hierarchy := c.settings.Hierarchy(); path.Clean("/"+ours.Hierarchy) != path.Clean("/"+hierarchy) {
		differs("hierarchy", "cgroups.hierarchy", ours.Hierarchy, hierarchy, hadoopconf.KeyCgroupHierarchy)
	}
	// With no mount-path, the NodeManager looks in /proc/mounts, which only its host can answer.
	root := c.daemon.get(hadoopconf.KeyCgroupMountPath)
	if ours.Root == "" || (!root.Valueless && path.Clean(ours.Root) != path.Clean(root.Value)) {
		differs("root", "cgroups.root", ours.Root, cmp.Or(root.Value, nodemanager.DevicesMountParent(), nodemanager.CgroupRoot),
			hadoopconf.KeyCgroupMountPath)
	}
	return findings
}

// cgroupValue returns the executor's counterpart of a cgroup property, or else the property's own usable value.
func (c *cluster) cgroupValue(property hadoopconf.Property) string {
	executors, usual := c.policy().Cgroups.Root, nodemanager.CgroupRoot
	if property.Name == hadoopconf.KeyCgroupHierarchy {
		executors, usual = c.policy().Cgroups.Hierarchy, nodemanager.DefaultHierarchy
	}
	for _, value := range []string{executors, property.Trimmed()} {
		if value != "" && !strings.Contains(value, "${") {
			return value
		}
	}
	return usual
}

func (c *cluster) checkGroup() []Finding {
	ours, theirs := c.policy().Group, c.daemon.get(hadoopconf.KeyExecutorGroup).Trimmed()
	var message string
	switch {
	case ours == "":
		message = "the executor's config names no group, so it refuses to run and the NodeManager does not start"
	case theirs != "" && theirs != ours:
		message = fmt.Sprintf("the executor's group is %.80q, but %s says %.80q; "+
			"the executor runs only if its own file has the group that its config names",
			ours, origin(c.daemon, hadoopconf.KeyExecutorGroup), theirs)
	default:
		return nil
	}
	return []Finding{c.executor.wrong("yarn.group", message, "group", cmp.Or(theirs, usualGroup))}
}

func quotedOrUnset(value string) string {
	if value == "" {
		return "not set"
	}
	return fmt.Sprintf("%.80q", value)
}

func origin(v view, key string) string {
	if property, set := v.Raw(key); set {
		return where(property)
	}
	return "the default"
}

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
)

const (
	executorCfg = "container-executor.cfg"

	linuxExecutorPrefix = "yarn.nodemanager.linux-container-executor."
	keyGroup            = linuxExecutorPrefix + "group"
	keyExecutorPath     = linuxExecutorPrefix + "path"
	keyHierarchy        = linuxExecutorPrefix + "cgroups.hierarchy"
	keyMountPath        = linuxExecutorPrefix + "cgroups.mount-path"
	keyMount            = linuxExecutorPrefix + "cgroups.mount"
	keyDeviceFramework  = "yarn.nodemanager.pluggable-device-framework.enabled"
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
	cfg, err := config.ReadExecutorCfg(c.path(executorCfg))
	if err == nil {
		return executorFile{ExecutorCfg: cfg}
	}
	file := executorFile{ExecutorCfg: &config.ExecutorCfg{Path: c.path(executorCfg), Executor: config.DefaultExecutor()}}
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
		if value != "true" {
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
		finding.Message += "; there is no " + executorCfg
	}
	return finding
}

func splitKey(dotted string) (table, key string) {
	last := strings.LastIndex(dotted, ".")
	return dotted[:last], dotted[last+1:]
}

func (c *cluster) checkExecutorFile() []Finding {
	if len(c.wanted) == 0 && !c.usesLinuxExecutor() {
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
			ID: "yarn.file", Severity: Error, File: file.Path, Line: lineIn(file.refused, file.Path), Message: file.refused.Error(),
			Fix: "fix the file: the executor refuses it, and the NodeManager does not start",
		}}
	}
	var findings []Finding
	for _, warning := range file.Warnings {
		id := "yarn.executor-config"
		if strings.HasPrefix(warning.Message, "unknown ") {
			id = "yarn.typo"
		}
		findings = append(findings, Finding{ID: id, Severity: Warning, Message: warning.Message, File: file.Path, Line: warning.Line, Fix: warning.Fix})
	}
	return slices.Concat(findings, c.checkModules(), c.checkCgroups(), c.checkGroup())
}

// modules lists the executor's sections that the NodeManager calls on, and whether each is enabled.
func (c *cluster) modules() map[string]bool {
	modules := map[string]bool{}
	if slices.Contains(c.wanted, gpuResource) {
		modules["gpu"] = c.executor.Executor.GPU.Enabled
	}
	if slices.Contains(c.wanted, fpgaResource) {
		modules["fpga"] = c.executor.Executor.FPGA.Enabled
	}
	if strings.EqualFold(c.daemon.get(keyDeviceFramework).Trimmed(), "true") {
		modules["devices"] = c.executor.Executor.Devices.Enabled
	}
	return modules
}

func (c *cluster) checkModules() []Finding {
	var findings []Finding
	modules := c.modules()
	for _, module := range []string{"gpu", "fpga", "devices"} {
		if enabled, called := modules[module]; called && !enabled {
			message := fmt.Sprintf("[%s] is not enabled in the executor's config, and the NodeManager calls it before each container, so every job fails", module)
			findings = append(findings, c.executor.wrong("yarn.module", message, module+".enabled", "true"))
		}
	}
	return findings
}

// hierarchy is the NodeManager's, without the slashes that it drops.
func (c *cluster) hierarchy() string {
	property := c.daemon.get(keyHierarchy)
	if property.Valueless {
		return "hadoop-yarn"
	}
	return strings.Trim(property.Value, "/")
}

func (c *cluster) checkCgroups() []Finding {
	if len(c.modules()) == 0 {
		return nil
	}
	var findings []Finding
	for _, key := range []string{keyHierarchy, keyMountPath} {
		if property := c.daemon.get(key); property.Value != property.Trimmed() || strings.Contains(property.Value, "${") {
			message := fmt.Sprintf("the NodeManager takes %.80q as it stands for a cgroup's path, so the executor looks elsewhere", property.Value)
			findings = append(findings, c.daemon.wrong("yarn.cgroups", message, key, c.executorSays(key, property.Trimmed()), yarnSite))
		}
	}
	if findings != nil {
		return findings
	}
	ours := c.executor.Executor.Cgroups
	differs := func(what, name, executors, nodeManagers, key string) {
		message := fmt.Sprintf("the executor's cgroup %s is %s, but the NodeManager's is %.80q (%s), so every job fails",
			what, quotedOrUnset(executors), nodeManagers, origin(c.daemon, key))
		findings = append(findings, c.executor.wrong("yarn.cgroups", message, name, nodeManagers))
	}
	if hierarchy := c.hierarchy(); path.Clean("/"+ours.Hierarchy) != path.Clean("/"+hierarchy) {
		differs("hierarchy", "cgroups.hierarchy", ours.Hierarchy, hierarchy, keyHierarchy)
	}
	// With no mount-path, the NodeManager looks in /proc/mounts, which only its host can answer.
	if root := c.daemon.get(keyMountPath); ours.Root == "" || (!root.Valueless && path.Clean(ours.Root) != path.Clean(root.Value)) {
		differs("root", "cgroups.root", ours.Root, cmp.Or(root.Value, usualCgroupRoot), keyMountPath)
	}
	return findings
}

const usualCgroupRoot = "/sys/fs/cgroup"

// executorSays gives the executor's counterpart of a cgroup property, or else otherwise.
func (c *cluster) executorSays(key, otherwise string) string {
	if key == keyHierarchy {
		return cmp.Or(c.executor.Executor.Cgroups.Hierarchy, otherwise)
	}
	return cmp.Or(c.executor.Executor.Cgroups.Root, otherwise)
}

func (c *cluster) checkGroup() []Finding {
	ours, theirs := c.executor.Executor.Group, c.daemon.get(keyGroup).Trimmed()
	var message string
	switch {
	case ours == "":
		message = "the executor's config names no group, so it refuses to run and the NodeManager does not start"
	case theirs != "" && theirs != ours:
		message = fmt.Sprintf("the executor's group is %.80q, but %s says %.80q; the executor runs only if its own file has the group that its config names",
			ours, origin(c.daemon, keyGroup), theirs)
	default:
		return nil
	}
	return []Finding{c.executor.wrong("yarn.group", message, "group", cmp.Or(theirs, "hadoop"))}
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

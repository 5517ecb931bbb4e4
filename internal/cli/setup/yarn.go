package setup

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"accelgate/devices"
	"accelgate/internal/cli/setup/document"
	"accelgate/internal/hadoop/hadoopconf"
	"accelgate/internal/hadoop/nodemanager"
)

func (h Host) prefix() nodemanager.Prefix { return nodemanager.Prefix(filepath.Dir(h.Programs)) }

func (h Host) yarnSite() string {
	return h.path(filepath.Join(nodemanager.DefaultConfDir, hadoopconf.YarnSite))
}

// A yarnSetup is the plan for one NodeManager while it is being made.
type yarnSetup struct {
	Host
	Plan
	options Options
	dir     string
	// inForce has the NodeManager's properties as they are before any step.
	inForce hadoopconf.Config
	// site and types are yarn-site.xml and resource-types.xml.
	site, types *file
	policies    []policyFile
	// kinds are those that Hadoop's own plugins will schedule.
	kinds   []devices.Kind
	log     changeLog
	changes yarnChanges
	// unexpandable is why a property that setup read has no value.
	unexpandable error
}

// configureYARN plans the node's whole part. The steps are in an order that leaves the NodeManager able to
// start after each one: yarn-site.xml, which names all the rest, comes last.
func (h Host) configureYARN(options Options) (Plan, error) {
	y, err := h.readYARN(options)
	if err != nil {
		return Plan{}, err
	}
	for _, part := range []func() error{y.planExecutor, y.planPlugins, y.planModules, y.planCgroup, y.planClass, y.planFiles} {
		if err := errors.Join(part(), y.unexpandable); err != nil {
			return Plan{}, err
		}
	}
	if len(y.Steps) > 0 {
		y.log.sites[siteID(y.site.path)] = y.changes
		y.Steps = slices.Insert(y.Steps, 0, Step{Change: "list the changes below in " + y.log.path + ", for --undo", Apply: y.log.save})
	}
	y.noteResourceManager()
	y.note("check the NodeManager's other settings with: accelgate doctor --hadoop-conf %s", y.dir)
	return y.Plan, nil
}

func (h Host) readYARN(options Options) (*yarnSetup, error) {
	path, err := filepath.Abs(cmp.Or(options.ConfigFile, h.yarnSite()))
	switch {
	case err != nil:
		return nil, err
	case !exists(path):
		return nil, fmt.Errorf("%s is missing; name the NodeManager's yarn-site.xml with --config-file", path)
	case !exists(h.prefix().Executor()):
		return nil, fmt.Errorf("%s is missing; install accelgate-yarn, or run make install", h.prefix().Executor())
	}
	y := &yarnSetup{Host: h, Plan: Plan{Restart: h.restart(YARN)}, options: options, dir: filepath.Dir(path)}
	if y.site, err = readFile(document.XML{}, path); err != nil {
		return nil, err
	}
	files, faults := hadoopconf.ReadDirectory(y.dir, hadoopconf.CoreSite, hadoopconf.ResourceTypes)
	files[hadoopconf.YarnSite], err = hadoopconf.Read(path)
	if err := errors.Join(append(faults, err)...); err != nil {
		return nil, err
	}
	if y.log, err = h.readChangeLog(); err != nil {
		return nil, err
	}
	y.inForce, y.changes = files.View(os.LookupEnv), y.log.sites[siteID(path)]
	y.changes.Settings = maps.Clone(y.changes.Settings) // the log keeps those of earlier runs
	y.policies, err = y.readPolicies()
	return y, err
}

// readBesideSite reads another file that setup edits for YARN, in the syntax that its name gives.
func readBesideSite(path string) (*file, error) {
	if err := refuseOthersLink(path); err != nil {
		return nil, err
	}
	switch filepath.Ext(path) {
	case ".xml":
		return readOrStart(document.XML{}, path, "<?xml version=\"1.0\"?>\n<configuration>\n</configuration>\n")
	case ".toml":
		return readFile(document.TOML{}, path)
	}
	return readFile(document.CFG{}, path)
}

func (y *yarnSetup) get(name string) hadoopconf.Property {
	property, err := y.inForce.Get(name)
	y.unexpandable = cmp.Or(y.unexpandable, err)
	return property
}

func (y *yarnSetup) settings() nodemanager.Settings { return y.get }

func (y *yarnSetup) note(format string, args ...any) {
	y.Notes = append(y.Notes, fmt.Sprintf(format, args...))
}

// set gives a property a value, in the file where that takes effect.
func (y *yarnSetup) set(name, value string) (err error) {
	current, key := y.get(name), document.Key{name}
	if current.Value == value {
		return nil
	}
	target, typesPath := y.site, filepath.Join(y.dir, hadoopconf.ResourceTypes)
	if current.File == typesPath || (name == hadoopconf.KeyResourceTypes && current.File != y.site.path) {
		if y.types == nil {
			if y.types, err = readBesideSite(typesPath); err != nil {
				return err
			}
		}
		target = y.types
	}
	// A property added at the end overrides an included one. One that is changed in place may not.
	winner, isFinal := y.inForce.Final(name)
	if !isFinal {
		winner = current
	}
	if winner.File != "" && winner.File != target.path && (isFinal || target.Has(key)) {
		return fmt.Errorf("%s:%d overrides %s in %s; set it to %q there", winner.File, winner.Line, name, target.path, value)
	}
	return y.changes.set(target, key, target.syntax.Quote(value))
}

// extend adds items to a list property, and keeps any ${…} in it.
func (y *yarnSetup) extend(name string, has, wanted []string) error {
	missing := slices.DeleteFunc(slices.Clone(wanted), func(item string) bool { return slices.Contains(has, item) })
	if len(missing) == 0 {
		return nil
	}
	if written, _ := y.inForce.Raw(name); len(has) > 0 {
		missing = slices.Insert(missing, 0, strings.TrimRight(written.Trimmed(), ","))
	}
	return y.set(name, strings.Join(missing, ","))
}

// planPlugins completes the settings of each plugin that is on. With Schedule, it turns on those that are off.
func (y *yarnSetup) planPlugins() error {
	host, err := y.options.Discover()
	if err != nil && y.options.Schedule {
		return err
	}
	plugins := y.settings().Plugins()
	var wanted []string
	for _, kind := range devices.Kinds() {
		on := slices.Contains(plugins, hadoopconf.Resource(kind))
		switch {
		case on:
		case len(host.Offered(kind)) == 0 || y.settings().DevicePluginResource(kind) != "":
			continue
		case !y.options.Schedule:
			y.note("YARN does not schedule this node's %ss; add --schedule to have it do so", strings.ToUpper(string(kind)))
			continue
		}
		y.kinds, wanted = append(y.kinds, kind), append(wanted, hadoopconf.Resource(kind))
		// Discovery that works stays: the NodeManager recovers running jobs by the names and order that it gave.
		if on && y.settings().DiscoveryFault(context.Background(), kind, host) == "" {
			continue
		}
		for _, property := range y.prefix().Discovery(kind) {
			if err := y.set(property.Name, property.Value); err != nil {
				return err
			}
		}
	}
	if y.options.Schedule && len(y.modules()) == 0 {
		y.note("this node has no GPU or FPGA that policy.allowed permits, so no plugin is turned on; see accelgate doctor")
	}
	return errors.Join(
		y.extend(hadoopconf.KeyPlugins, plugins, wanted),
		y.extend(hadoopconf.KeyResourceTypes, y.get(hadoopconf.KeyResourceTypes).List(), y.resources()),
	)
}

// resources lists the resource types that the node will offer.
func (y *yarnSetup) resources() []string {
	var resources []string
	for _, kind := range devices.Kinds() {
		if slices.Contains(y.kinds, kind) {
			resources = append(resources, hadoopconf.Resource(kind))
		} else if name := y.settings().DevicePluginResource(kind); name != "" {
			resources = append(resources, name)
		}
	}
	return resources
}

// planClass puts the jar on the class path, and then names its class.
func (y *yarnSetup) planClass() error {
	const stock = "so the executor has to infer each job's devices"
	jar, version := y.prefix().Jar(), nodemanager.FindVersion(y.dir)
	switch {
	case y.options.StockClass:
	case !version.FitsExecutorClass():
		y.note("accelgate's executor class needs Hadoop 3.3 or later and this is %s, %s", version, stock)
	case exists(jar):
		if version == (nodemanager.Version{}) && y.get(hadoopconf.KeyExecutorClass).Trimmed() != hadoopconf.AccelgateExecutorClass {
			y.note("accelgate's executor class needs Hadoop 3.3 or later; on an older one, add --class=false")
		}
		profile := "# Written by accelgate setup yarn.\nhadoop_add_profile accelgate\n" +
			"_accelgate_hadoop_classpath() {\n  hadoop_add_classpath " + ShellWord(jar) + "\n}\n"
		return errors.Join(
			y.planWholeFile(filepath.Join(y.dir, nodemanager.ShellProfile), profile),
			y.set(hadoopconf.KeyExecutorClass, hadoopconf.AccelgateExecutorClass),
		)
	case y.get(hadoopconf.KeyExecutorClass).Trimmed() == hadoopconf.AccelgateExecutorClass:
		return nil // the operator has put the jar elsewhere
	default:
		y.note("%s is missing, %s; run make yarn-jar install, then this command again", jar, stock)
	}
	return y.set(hadoopconf.KeyExecutorClass, hadoopconf.LinuxExecutorClass)
}

// planWholeFile writes a file that holds only accelgate's lines.
func (y *yarnSetup) planWholeFile(path, content string) error {
	if err := errors.Join(refuseOthersLink(filepath.Dir(path)), refuseOthersLink(path)); err != nil {
		return err
	}
	f := &file{path: path}
	if err := f.load(); err != nil || string(f.before) == content {
		return err
	}
	y.changes.willCreate(path)
	y.Steps = append(y.Steps, Step{Change: f.diff([]byte(content)), Apply: func() error { return writeWhole(path, []byte(content)) }})
	return nil
}

func (y *yarnSetup) planFiles() error {
	earlier := y.log.sites[siteID(y.site.path)] // a backup is the file without the changes of earlier runs
	var others []*file
	for _, policy := range y.policies {
		others = append(others, policy.file)
	}
	if y.types != nil {
		others = append(others, y.types)
	}
	for _, f := range others {
		steps, err := f.save(earlier.restoreSettings)
		if err != nil {
			return err
		}
		y.Steps = append(y.Steps, steps...)
	}
	steps, err := y.site.save(earlier.restoreSite)
	y.Steps = append(y.Steps, steps...)
	return err
}

func (y *yarnSetup) noteResourceManager() {
	if len(y.resources()) == 0 {
		return
	}
	types := y.get(hadoopconf.KeyResourceTypes).List()
	for _, resource := range y.resources() {
		if !slices.Contains(types, resource) {
			types = append(types, resource)
		}
	}
	y.note("the ResourceManager needs these settings, and a restart before this node's:")
	y.note("  %s: %s = %s", hadoopconf.ResourceTypes, hadoopconf.KeyResourceTypes, strings.Join(types, ","))
	if y.settings().UsesCapacityScheduler() {
		y.note("  %s: %s = %s", hadoopconf.CapacityScheduler, hadoopconf.KeyCalculator, hadoopconf.DominantCalculatorClass)
	}
}

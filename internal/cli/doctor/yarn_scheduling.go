package doctor

import (
	"fmt"
	"regexp"
	"slices"
	"strings"

	"accelgate/devices"
	"accelgate/internal/hadoop/hadoopconf"
)

func isDevice(resource string) bool {
	return resource == hadoopconf.GPUResource || resource == hadoopconf.FPGAResource
}

// kindOf turns yarn.io/gpu into gpu.
func kindOf(resource string) string { return strings.TrimPrefix(resource, "yarn.io/") }

func (c *cluster) checkResourceTypes() []Finding {
	const label = `[[:alnum:]]([[:alnum:]-]*[[:alnum:]])?`
	validName := regexp.MustCompile(`^((` + label + `\.)*` + label + `/)?[[:alpha:]][\w.-]*$`)
	var causes, fixed []string
	for _, name := range c.types {
		switch {
		case slices.Contains(fixed, name):
			causes = append(causes, fmt.Sprintf("%.80q is declared twice, so YARN does not start", name))
		case !validName.MatchString(name) || slices.Contains([]string{"memory", "memory-mb", "vcores"}, name):
			causes = append(causes, fmt.Sprintf("%.80q may not be declared as a resource type, so YARN does not start", name))
		default:
			fixed = append(fixed, name)
		}
	}
	for _, device := range c.inCluster {
		if slices.Contains(c.types, device) {
			continue
		}
		cause := "a job asks for " + device
		if slices.Contains(c.plugins, device) || slices.Contains(c.byDevicePlugin, device) {
			cause = "the NodeManager's " + device + " plugin is on"
		}
		causes = append(causes, cause+", but it is not a declared resource type, so none is ever scheduled")
		fixed = append(fixed, device)
	}
	if len(causes) == 0 {
		return nil
	}
	return []Finding{c.daemon.wrong("yarn.resource-type", strings.Join(causes, "; "), hadoopconf.KeyResourceTypes,
		strings.Join(fixed, ","))}
}

func (c *cluster) checkPlugins() []Finding {
	var causes []string
	for _, plugin := range c.plugins {
		if !isDevice(plugin) {
			causes = append(causes, fmt.Sprintf("the NodeManager has no plugin %.80q, and does not start", plugin))
			break
		}
		if !slices.Contains(c.wanted, plugin) {
			causes = append(causes, "Hadoop's "+plugin+" plugin is on beside accelgate's device plugin, "+
				"so the NodeManager does not start")
		}
	}
	for _, device := range c.wanted {
		if slices.Contains(c.plugins, device) {
			continue
		}
		cause := "a job asks for " + device
		if slices.Contains(c.types, device) {
			cause = device + " is declared"
		}
		causes = append(causes, cause+", but the NodeManager's plugin is off, so the node hands out none")
		if !c.has(devices.Kind(kindOf(device))) {
			causes = append(causes, "leave it off on a node that has no such device, as this host has none")
		}
	}
	if len(causes) == 0 {
		return nil
	}
	return []Finding{c.daemon.wrong("yarn.plugin", strings.Join(causes, "; "), hadoopconf.KeyPlugins, strings.Join(c.wanted, ","))}
}

func (c *cluster) checkCalculator() []Finding {
	if !c.settings.UsesCapacityScheduler() || len(c.types)+len(c.inCluster) == 0 {
		return nil
	}
	calculator := c.scheduler.get(hadoopconf.KeyCalculator)
	if calculator.Trimmed() == hadoopconf.DominantCalculatorClass {
		return nil
	}
	written := slices.ContainsFunc(c.written, func(p hadoopconf.Property) bool { return p.Name == hadoopconf.KeyCalculator })
	if (!written && !c.hasFile(hadoopconf.CapacityScheduler)) || c.resourceManagerIsElsewhere() {
		return []Finding{{
			ID: "yarn.calculator", Severity: OK, File: c.path(hadoopconf.CapacityScheduler),
			Message: "these are a worker's files; the ResourceManager's own " + hadoopconf.CapacityScheduler + " needs DominantResourceCalculator",
		}}
	}
	message := "the capacity scheduler counts memory alone: it ignores every other resource, " +
		"and newer ResourceManagers do not start with one declared"
	if !calculator.Valueless && !strings.HasSuffix(calculator.Trimmed(), ".DefaultResourceCalculator") {
		message = fmt.Sprintf("the capacity scheduler's calculator is %.120q, "+
			"and devices need DominantResourceCalculator by its full name",
			calculator.Trimmed())
	}
	return []Finding{c.scheduler.wrong("yarn.calculator", message, hadoopconf.KeyCalculator, hadoopconf.DominantCalculatorClass)}
}

func (c *cluster) executorClass() string { return c.daemon.get(hadoopconf.KeyExecutorClass).Trimmed() }

func (c *cluster) usesLinuxExecutor() bool {
	return c.executorClass() == hadoopconf.LinuxExecutorClass || c.executorClass() == hadoopconf.AccelgateExecutorClass
}

func (c *cluster) checkExecutorClass() []Finding {
	class := "the default"
	if c.executorClass() != "" {
		class = fmt.Sprintf("%.120q", c.executorClass())
	}
	switch {
	case len(c.byDevicePlugin) > 0 && c.executorClass() != hadoopconf.AccelgateExecutorClass:
		message := "the executor class is " + class + ", but accelgate's device plugins need its own, so the NodeManager does not start"
		return []Finding{c.daemon.wrong("yarn.executor", message, hadoopconf.KeyExecutorClass, hadoopconf.AccelgateExecutorClass)}
	case len(c.wanted) > 0 && !c.usesLinuxExecutor():
		message := "the executor class is " + class + ", not LinuxContainerExecutor or accelgate's, so no job is kept from any device"
		return []Finding{c.daemon.wrong("yarn.executor", message, hadoopconf.KeyExecutorClass, hadoopconf.LinuxExecutorClass)}
	}
	return nil
}

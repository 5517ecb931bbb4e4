package doctor

import (
	"fmt"
	"regexp"
	"slices"
	"strings"
)

const (
	gpuResource  = "yarn.io/gpu"
	fpgaResource = "yarn.io/fpga"

	keyTypes         = "yarn.resource-types"
	keyPlugins       = "yarn.nodemanager.resource-plugins"
	keyScheduler     = "yarn.resourcemanager.scheduler.class"
	keyCalculator    = "yarn.scheduler.capacity.resource-calculator"
	keyExecutorClass = "yarn.nodemanager.container-executor.class"

	dominantCalculator = "org.apache.hadoop.yarn.util.resource.DominantResourceCalculator"
	linuxExecutor      = "org.apache.hadoop.yarn.server.nodemanager.LinuxContainerExecutor"
)

func isDevice(resource string) bool { return resource == gpuResource || resource == fpgaResource }

// kindOf turns yarn.io/gpu into gpu.
func kindOf(resource string) string { return strings.TrimPrefix(resource, "yarn.io/") }

// readPlugins splits as the NodeManager does: at commas only, and a blank item counts.
func readPlugins(daemon view) []string {
	var plugins []string
	for _, item := range strings.FieldsFunc(daemon.get(keyPlugins).Value, func(r rune) bool { return r == ',' }) {
		plugins = append(plugins, strings.Trim(item, " \t\r\n"))
	}
	return plugins
}

func (c *cluster) checkResourceTypes() []Finding {
	validName := regexp.MustCompile(`^(([[:alnum:]]([[:alnum:]-]*[[:alnum:]])?\.)*[[:alnum:]]([[:alnum:]-]*[[:alnum:]])?/)?[[:alpha:]][\w.-]*$`)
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
	for _, device := range c.wanted {
		if slices.Contains(c.types, device) {
			continue
		}
		cause := "a job asks for " + device
		if slices.Contains(c.plugins, device) {
			cause = "the NodeManager's " + device + " plugin is on"
		}
		causes = append(causes, cause+", but it is not a declared resource type, so none is ever scheduled")
		fixed = append(fixed, device)
	}
	if len(causes) == 0 {
		return nil
	}
	return []Finding{c.daemon.wrong("yarn.resource-type", strings.Join(causes, "; "), keyTypes, strings.Join(fixed, ","), resourceTypes)}
}

func (c *cluster) checkPlugins() []Finding {
	var causes []string
	for _, plugin := range c.plugins {
		if !isDevice(plugin) {
			causes = append(causes, fmt.Sprintf("the NodeManager has no plugin %.80q, and does not start", plugin))
			break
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
	}
	if len(causes) == 0 {
		return nil
	}
	return []Finding{c.daemon.wrong("yarn.plugin", strings.Join(causes, "; "), keyPlugins, strings.Join(c.wanted, ","), yarnSite)}
}

func (c *cluster) checkCalculator() []Finding {
	scheduler := c.daemon.get(keyScheduler)
	usesCapacity := scheduler.Valueless || strings.HasSuffix(scheduler.Trimmed(), "CapacityScheduler")
	if !usesCapacity || len(c.types)+len(c.wanted) == 0 {
		return nil
	}
	calculator := c.scheduler.get(keyCalculator)
	if calculator.Trimmed() == dominantCalculator {
		return nil
	}
	message := "the capacity scheduler counts memory alone: it ignores every other resource, and newer ResourceManagers do not start with one declared"
	if !calculator.Valueless && !strings.HasSuffix(calculator.Trimmed(), ".DefaultResourceCalculator") {
		message = fmt.Sprintf("the capacity scheduler's calculator is %.120q, and devices need DominantResourceCalculator by its full name", calculator.Trimmed())
	}
	return []Finding{c.scheduler.wrong("yarn.calculator", message, keyCalculator, dominantCalculator, capacityScheduler)}
}

func (c *cluster) usesLinuxExecutor() bool {
	return c.daemon.get(keyExecutorClass).Trimmed() == linuxExecutor
}

func (c *cluster) checkExecutorClass() []Finding {
	if len(c.wanted) == 0 || c.usesLinuxExecutor() {
		return nil
	}
	class := "the default"
	if property := c.daemon.get(keyExecutorClass); !property.Valueless {
		class = fmt.Sprintf("%.120q", property.Trimmed())
	}
	message := "the executor class is " + class + ", not LinuxContainerExecutor, so no job is kept from any device"
	return []Finding{c.daemon.wrong("yarn.executor", message, keyExecutorClass, linuxExecutor, yarnSite)}
}

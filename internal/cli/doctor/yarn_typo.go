package doctor

import (
	"fmt"
	"slices"
	"strings"

	"github.com/agnivade/levenshtein"

	"accelgate/internal/hadoop/hadoopconf"
)

// maxTypoDistance allows a swapped pair of letters, or two typos. Real names differ by more.
const maxTypoDistance = 2

// namesThatMatter are the properties between a device and a job.
func (c *cluster) namesThatMatter() []string {
	names := []string{
		keyTypes, keyPlugins, keyScheduler, keyCalculator, keyExecutorClass,
		keyGroup, keyExecutorPath, keyHierarchy, keyMountPath, keyMount, keyDeviceFramework,
		keyAllowedGPUs, keyAllowedFPGAs, keyAvailableFPGAs, keyGPUDiscovery,
		keyPlugins + ".gpu.docker-plugin",
		keyPlugins + ".fpga.path-to-discovery-executables",
		keyPlugins + ".fpga.device-discovery-script",
		keyPlugins + ".fpga.vendor-plugin.class",
		linuxExecutorPrefix + "resources-handler.class",
		linuxExecutorPrefix + "nonsecure-mode.local-user",
		linuxExecutorPrefix + "nonsecure-mode.limit-users",
		"yarn.nodemanager.pluggable-device-framework.device-classes",
		"yarn.nodemanager.runtime.linux.allowed-runtimes",
		"yarn.nodemanager.aux-services", "yarn.nodemanager.local-dirs", "yarn.nodemanager.log-dirs",
		"spark.executor.resource.gpu.amount", "spark.executor.resource.fpga.amount",
	}
	for _, resource := range append([]string{gpuResource, fpgaResource}, c.types...) {
		names = append(names, typeKey(resource, "units"), typeKey(resource, "minimum-allocation"), typeKey(resource, "maximum-allocation"))
		for _, prefix := range append(mapReducePrefixes(), nodeAmountPrefix) {
			names = append(names, prefix+resource)
		}
	}
	return names
}

func (c *cluster) checkTypos() []Finding {
	known := c.namesThatMatter()
	var findings []Finding
	for _, property := range c.written {
		if slices.Contains(known, property.Name) {
			continue
		}
		if meant, found := nearMiss(property.Name, known); found {
			findings = append(findings, typo(property, meant))
		}
	}
	return findings
}

func nearMiss(name string, known []string) (meant string, found bool) {
	plain := strings.ReplaceAll(strings.ToLower(name), "_", "-")
	// Slips that are far in letters and near in the mind.
	for _, typo := range [][2]string{
		{".resource.gpu", ".resource." + gpuResource}, {".resource.fpga", ".resource." + fpgaResource},
		{".linux-container-executor.class", ".container-executor.class"},
		{"nodemanager.container-executor.", "nodemanager.linux-container-executor."},
		{".allowed-devices", ".allowed-gpu-devices"}, {".allowed-devices", ".allowed-fpga-devices"},
	} {
		if fixed := strings.Replace(plain, typo[0], typo[1], 1); fixed != plain && slices.Contains(known, fixed) {
			return fixed, true
		}
	}
	best := maxTypoDistance + 1
	for _, candidate := range known {
		if longer := len(plain) - len(candidate); longer >= best || -longer >= best {
			continue
		}
		if distance := levenshtein.ComputeDistance(plain, strings.ToLower(candidate)); distance < best {
			meant, best = candidate, distance
		}
	}
	return meant, meant != ""
}

func typo(property hadoopconf.Property, meant string) Finding {
	finding := Finding{
		ID: "yarn.typo", Severity: Warning, File: property.File, Line: property.Line,
		Message: fmt.Sprintf("%q does nothing; %s is near it", property.Name, meant),
		Fix:     replacement(property, propertyXML(meant, property.Value)),
	}
	if property.File == "" {
		finding.Fix = "give the job:\n-D " + shellWord(meant+"="+property.Value)
	}
	return finding
}

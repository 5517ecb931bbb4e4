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

// namesThatMatter are the properties that decide whether a job gets a device.
func (c *cluster) namesThatMatter() []string {
	names := []string{
		hadoopconf.KeyResourceTypes, hadoopconf.KeyPlugins, hadoopconf.KeyScheduler, hadoopconf.KeyCalculator,
		hadoopconf.KeyExecutorClass,
		hadoopconf.KeyExecutorGroup, hadoopconf.KeyExecutorPath, hadoopconf.KeyCgroupHierarchy,
		hadoopconf.KeyCgroupMountPath, hadoopconf.KeyCgroupMount, hadoopconf.KeyDeviceFramework,
		hadoopconf.KeyAllowedGPUs, hadoopconf.KeyAllowedFPGAs, hadoopconf.KeyAvailableFPGAs, hadoopconf.KeyGPUDiscovery,
		hadoopconf.KeyGPUDockerPlugin, hadoopconf.KeyFPGADiscovery, hadoopconf.KeyFPGAScript, hadoopconf.KeyFPGAVendorPlugin,
		hadoopconf.KeyResourcesHandler, hadoopconf.KeyLocalUser, hadoopconf.KeyLimitUsers, hadoopconf.KeyDeviceClasses,
		hadoopconf.KeyAllowedRuntimes, hadoopconf.KeyAuxServices, hadoopconf.KeyLocalDirs, hadoopconf.KeyLogDirs,
		hadoopconf.KeyFramework,
		"spark.executor.resource.gpu.amount", "spark.executor.resource.fpga.amount",
	}
	for _, resource := range append([]string{hadoopconf.GPUResource, hadoopconf.FPGAResource}, c.types...) {
		for _, attribute := range []string{"units", "minimum-allocation", "maximum-allocation"} {
			names = append(names, typeKey(resource, attribute))
		}
		for _, prefix := range append(mapReducePrefixes(), hadoopconf.KeyResourceTypePrefix) {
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
	// These mistakes are common, but too many letters off for the edit distance.
	for _, typo := range [][2]string{
		{".resource.gpu", ".resource." + hadoopconf.GPUResource}, {".resource.fpga", ".resource." + hadoopconf.FPGAResource},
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
		Message: fmt.Sprintf("%q does nothing; did you mean %s?", property.Name, meant),
		Fix:     replacement(property, propertyXML(meant, property.Value)),
	}
	if property.File == "" {
		finding.Fix = "give the job:\n-D " + shellWord(meant+"="+property.Value)
	}
	return finding
}

package nvidia

import (
	"cmp"
	"fmt"
	"path"
	"slices"
	"strings"

	"accelgate/internal/inventory/sysfs"
)

const (
	procDir         = "/proc/driver/nvidia"
	versionFile     = procDir + "/version"
	capabilitiesDir = procDir + "/capabilities"
)

// moduleVersion is the version of the loaded kernel module, or "" if there is none.
func moduleVersion(root sysfs.Root) string {
	first, _, _ := strings.Cut(root.Text(versionFile), "\n") // the second line has the compiler's
	return cmp.Or(versionPattern.FindString(first), versionPattern.FindString(root.Text("/sys/module/nvidia/version")))
}

// readProc asks the kernel module. It knows neither memory sizes, NVLinks nor the
// ids of MIG instances, and may lack the id of a GPU that nothing has opened yet.
func readProc(root sysfs.Root) report {
	found := report{driverVersion: moduleVersion(root)}
	for _, file := range root.Glob(procDir + "/gpus/*/information") {
		fields := root.Table(file, ":")
		gpu := gpuInfo{
			address: cmp.Or(sysfs.Address(path.Base(path.Dir(file))), sysfs.Address(fields["Bus Location"])),
			uuid:    knownUUID(fields["GPU UUID"]),
			model:   fields["Model"],
			minor:   number(fields["Device Minor"]),
		}
		gpu.excluded = fields["GPU Excluded"] == "Yes" || fields["Blacklisted"] == "Yes"
		gpu.instances = procInstances(root, gpu.minor)
		found.gpus = append(found.gpus, gpu)
	}
	return found
}

func migDir(minor int) string { return fmt.Sprintf("%s/gpu%d/mig", capabilitiesDir, minor) }

func procInstances(root sysfs.Root, minor int) []migInstance {
	var found []migInstance
	dir := migDir(minor)
	for _, file := range root.Glob(dir + "/gi*/ci*/access") {
		var instance migInstance
		if _, err := fmt.Sscanf(file, dir+"/gi%d/ci%d/access", &instance.gpuInstance, &instance.compute); err == nil {
			found = append(found, instance)
		}
	}
	slices.SortFunc(found, func(a, b migInstance) int {
		return cmp.Or(cmp.Compare(a.gpuInstance, b.gpuInstance), cmp.Compare(a.compute, b.compute))
	})
	return found
}

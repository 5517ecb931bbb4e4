package driverfiles

import (
	"io/fs"
	"path/filepath"
	"runtime"
	"slices"
	"strings"

	"accelgate/devices"
	"accelgate/internal/plan/ldcache"
)

const (
	// compatDirectory is where CUDA's images keep a user-space driver that runs on older kernel modules.
	compatDirectory = "/usr/local/cuda/compat"
	maxCompat       = 256
)

// forwardCompatible lists the libraries of the image's own driver, if that is
// of a newer branch than the host's and the GPUs can use it. On desktop GPUs
// it fails with CUDA's error 804, where the host's driver may well work.
func (v view) forwardCompatible(driver devices.Driver, granted []devices.Device) (entries []ldcache.Entry) {
	host, known := parseVersion(driver.Version)
	wanted := slices.ContainsFunc(driver.Libraries, func(l devices.Library) bool { return slices.Contains(l.Capabilities, "compute") })
	if !known || !wanted || slices.ContainsFunc(granted, isDesktopGPU) {
		return nil
	}
	dir := v.open(compatDirectory, fs.ModeDir)
	if dir == nil {
		return nil
	}
	defer dir.Close()
	names, _ := dir.Readdirnames(maxCompat)
	newer := slices.ContainsFunc(names, func(name string) bool {
		own, ok := parseVersion(strings.TrimPrefix(name, "libcuda.so."))
		return ok && own[0] > host[0]
	})
	if !newer || !v.has(compatDirectory+"/libcuda.so.1") {
		return nil
	}
	for _, name := range slices.Sorted(slices.Values(names)) {
		if strings.HasPrefix(name, "lib") && strings.Contains(name, ".so") {
			entries = append(entries, ldcache.Entry{
				Name: name, Path: filepath.Join(compatDirectory, name), Flags: ldcache.Flags(runtime.GOARCH),
			})
		}
	}
	return entries
}

func isDesktopGPU(device devices.Device) bool {
	return device.Vendor == "nvidia" && slices.Contains([]string{"geforce", "titan", "quadro"}, brandsOf(device)[0])
}

// brandsOf returns the names by which a requirement may mean a GPU's product line.
func brandsOf(device devices.Device) []string {
	model := strings.ToLower(device.Model)
	for _, brand := range []string{"geforce", "titan", "quadro"} {
		if strings.Contains(model, brand) {
			return []string{brand, brand + "rtx"}
		}
	}
	if strings.Contains(model, "rtx") {
		return []string{"nvidiartx", "nvidia"}
	}
	return []string{"tesla", "nvidia"}
}

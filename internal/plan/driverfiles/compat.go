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

// forwardCompatible lists the libraries of the image's own driver, if that is newer than the host's and works on it.
// Where it does not, CUDA fails with error 803 or 804, although the host's driver may well have served.
func (v view) forwardCompatible(driver devices.Driver, granted []devices.Device) (entries []ldcache.Entry) {
	host, known := parseVersion(driver.Version)
	if !known || !slices.ContainsFunc(driver.Libraries, func(l devices.Library) bool { return slices.Contains(l.Capabilities, "compute") }) {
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
		return ok && slices.Compare(own[:], host[:]) > 0 && v.worksOn(name, own[0], host[0], granted)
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

// worksOn goes by the library's own note, which lists the host's branches and the product lines that it supports.
// Older libraries have none. They are for any older branch, and not for desktop GPUs.
func (v view) worksOn(library string, ownBranch, hostBranch uint64, granted []devices.Device) bool {
	var note compatNote
	found := false
	if file := v.open(filepath.Join(compatDirectory, library), 0); file != nil {
		defer file.Close()
		note, found = readCompatNote(file)
	}
	unsupported := func(device devices.Device) bool {
		nvmlBrand, isDesktop := map[string]int{"quadro": 1, "geforce": 5, "titan": 6}[brandsOf(device)[0]]
		return device.Vendor == "nvidia" && isDesktop && !slices.Contains(note.Device, nvmlBrand)
	}
	return (found && slices.Contains(note.Driver, hostBranch) || !found && ownBranch > hostBranch) && !slices.ContainsFunc(granted, unsupported)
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

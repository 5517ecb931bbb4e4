package nvidia

import (
	"cmp"
	"fmt"
	"path"
	"slices"

	"accelgate/devices"
	"accelgate/internal/inventory/sysfs"
)

// An installation is the user-space driver of one version.
type installation struct {
	root      sysfs.Root
	version   string
	libraries []devices.Library
	// complete is set if a library of this very version was found.
	complete bool
	// other is a library of another version, if there is one.
	other string
}

func findInstallation(root sysfs.Root, version string) installation {
	found := installation{root: root, version: version}
	if version != "" {
		found.findLibraries()
	}
	return found
}

// nvml is the library to load, by path or by a name for the host's loader, or "".
func (in installation) nvml() string {
	for _, library := range in.libraries {
		if slices.Contains(library.Names, "libnvidia-ml.so.1") && !slices.Contains(library.Capabilities, "compat32") {
			return library.Source
		}
	}
	if in.root == "/" && in.version != "" && in.other == "" {
		return "libnvidia-ml.so.1"
	}
	return ""
}

// driver has no files on a host that has only the module: its images may bring their own.
func (in installation) driver(kernel sysfs.Root, cuda string) devices.Driver {
	driver := devices.Driver{
		Vendor: vendor, Kind: devices.GPU, Version: in.version, CUDA: cmp.Or(cuda, cudaOfDriver(in.version)),
		Nodes: controlNodes(kernel),
	}
	switch {
	case in.complete:
		driver.Libraries, driver.Files = in.libraries, append(in.files(kernel), in.sockets(kernel)...)
	case in.other != "":
		driver.Problem = fmt.Sprintf("the loaded nvidia module is version %s, but the libraries are of another, such as %q; "+
			"reboot, or install version %[1]s",
			in.version, in.root.Path(in.other))
	}
	driver.ProcFiles = maskedParams(kernel)
	return driver
}

// directories lists where the libraries are, as seen below the driver's root.
func (in installation) directories() (dirs []string) {
	for _, library := range in.libraries {
		if !slices.Contains(dirs, library.Directory) {
			dirs = append(dirs, library.Directory)
		}
	}
	return dirs
}

// sockets leaves out MPS's: any user can make /tmp/nvidia-mps, and its server reaches every GPU.
func (in installation) sockets(kernel sysfs.Root) []devices.DriverFile {
	var sockets []devices.DriverFile
	for _, name := range []string{"/run/nvidia-persistenced/socket", "/run/nvidia-fabricmanager/socket"} {
		root := kernel
		if in.root.Exists(path.Dir(name)) { // a driver in a container runs its daemons there
			root = in.root
		}
		sockets = append(sockets, devices.DriverFile{
			Source: root.Path(name), Destination: name, Capabilities: []string{"compute", "utility"}, Live: true,
		})
	}
	return sockets
}

// watch names the directories in which libraries come and go.
func (in installation) watch() []devices.Watch {
	var watched []devices.Watch
	for _, dir := range in.directories() {
		watched = append(watched, in.root.Watch(dir))
	}
	if !in.complete && in.version != "" {
		for _, directory := range append(in.root.Glob("/usr/lib/*-linux-gnu"), "/usr/lib", "/usr/lib64") {
			watched = append(watched, in.root.Watch(directory))
		}
	}
	return watched
}

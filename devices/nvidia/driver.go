package nvidia

import (
	"cmp"
	"fmt"
	"path"
	"slices"
	"strings"

	"accelgate/devices"
	"accelgate/internal/inventory/sysfs"
	"accelgate/internal/inventory/vendortool"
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
		driver.Libraries, driver.Files = in.libraries, append(in.files(), in.sockets(kernel)...)
	case in.other != "":
		driver.Problem = fmt.Sprintf("the loaded nvidia module is version %s, but the libraries are of another, such as %q; "+
			"reboot, or install version %[1]s",
			in.version, in.root.Path(in.other))
	}
	return driver
}

func (in installation) files() []devices.DriverFile {
	var files []devices.DriverFile
	add := func(source, destination string, capabilities ...string) {
		if !slices.ContainsFunc(files, func(f devices.DriverFile) bool { return f.Destination == destination }) {
			files = append(files, devices.DriverFile{Source: source, Destination: destination, Capabilities: capabilities})
		}
	}
	programs := func(capability string, names ...string) {
		for _, name := range names {
			if source := vendortool.Locate("", name, in.root); source != "" {
				add(source, "/usr/bin/"+name, capability)
			}
		}
	}
	// The first directory to have a file gives it; inside, it is in the last.
	data := func(directories []string, pattern string, capabilities ...string) {
		for _, directory := range directories {
			for _, file := range in.root.Glob(directory + "/" + pattern) {
				if source, found := in.root.Resolve(file); found {
					add(source, directories[len(directories)-1]+strings.TrimPrefix(file, directory), capabilities...)
				}
			}
		}
	}
	programs("utility", "nvidia-smi", "nvidia-debugdump", "nvidia-persistenced", "nv-fabricmanager")
	programs("compute", "nvidia-cuda-mps-control", "nvidia-cuda-mps-server")
	data([]string{"/etc"}, "OpenCL/vendors/nvidia.icd", "compute")
	data([]string{"/lib/firmware/updates", "/usr/lib/firmware", "/lib/firmware"}, "nvidia/"+in.version+"/gsp*.bin",
		"compute", "utility", "graphics")
	for _, pattern := range []string{
		"glvnd/egl_vendor.d/10_nvidia.json", "egl/egl_external_platform.d/*nvidia*.json", "vulkan/icd.d/nvidia_icd*.json",
		"vulkan/implicit_layer.d/nvidia_layers.json", "nvidia/nvoptix.bin",
	} {
		data([]string{"/etc", "/usr/local/share", "/usr/share"}, pattern, "graphics")
	}
	return files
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
	for _, library := range in.libraries {
		watched = append(watched, devices.Watch{Path: path.Dir(library.Source)})
	}
	if !in.complete && in.version != "" {
		for _, directory := range append(in.root.Glob("/usr/lib/*-linux-gnu"), "/usr/lib", "/usr/lib64") {
			watched = append(watched, in.root.Watch(directory))
		}
	}
	return watched
}

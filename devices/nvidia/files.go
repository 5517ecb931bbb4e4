package nvidia

import (
	"path"
	"regexp"
	"slices"
	"strings"

	"accelgate/devices"
	"accelgate/internal/inventory/sysfs"
	"accelgate/internal/sys/tool"
)

const paramsFile = procDir + "/params"

// fileList collects the driver's files. The first source for a destination is kept.
type fileList struct {
	root  sysfs.Root
	files []devices.DriverFile
}

func (l *fileList) add(name, destination string, capabilities []string) {
	source, found := l.root.Resolve(name)
	if !found || slices.ContainsFunc(l.files, func(f devices.DriverFile) bool { return f.Destination == destination }) {
		return
	}
	file := devices.DriverFile{Source: source, Destination: destination, Capabilities: capabilities}
	if ext := path.Ext(destination); ext == ".json" || ext == ".icd" {
		file.Content = withoutHostPaths(sysfs.Root("/").Text(source))
	}
	l.files = append(l.files, file)
}

// withoutHostPaths cuts the library's path in a manifest down to its name, which the image's loader then finds.
// It returns "" for a manifest that needs no change.
func withoutHostPaths(manifest string) string {
	cut := regexp.MustCompile(`(^|"library_path"\s*:\s*")[^"\s]*/`).ReplaceAllString(manifest, "$1")
	if cut == manifest {
		return ""
	}
	return cut + "\n"
}

// programs go in /usr/bin, and also where the host has them.
func (l *fileList) programs(names string, capabilities ...string) {
	for name := range strings.FieldsSeq(names) {
		for dir := range strings.SplitSeq(tool.SystemPath, ":") {
			if _, found := l.root.Resolve(dir + "/" + name); found {
				l.add(dir+"/"+name, "/usr/bin/"+name, capabilities)
				l.add(dir+"/"+name, dir+"/"+name, capabilities)
				break
			}
		}
	}
}

// data puts what matches the patterns below any of the directories at the same place below another.
func (l *fileList) data(from []string, to, patterns string, capabilities ...string) {
	for pattern := range strings.FieldsSeq(patterns) {
		for _, dir := range from {
			for _, file := range l.root.Glob(dir + "/" + pattern) {
				l.add(file, to+strings.TrimPrefix(file, dir), capabilities)
			}
		}
	}
}

func (in installation) files(kernel sysfs.Root) []devices.DriverFile {
	l := fileList{root: in.root}
	l.programs("nvidia-smi nvidia-debugdump nvidia-persistenced nv-fabricmanager", "utility")
	l.programs("nvidia-cuda-mps-control nvidia-cuda-mps-server nvidia-imex nvidia-imex-ctl", "compute")
	l.programs("nvidia-xconfig", "graphics")

	shared := []string{"/etc", "/usr/local/share", "/usr/share"}
	l.data(shared, "/etc", "OpenCL/vendors/nvidia.icd", "compute")
	// Vulkan's manifests go in one place only: a loader that finds two lists each GPU twice.
	l.data(append(shared, ""), "/etc", "vulkan/icd.d/nvidia_*.json vulkan/implicit_layer.d/nvidia_layers.json", "graphics")
	l.data(shared, "/usr/share", "glvnd/egl_vendor.d/10_nvidia.json egl/egl_external_platform.d/*nvidia*.json nvidia/nvoptix.bin "+
		"X11/xorg.conf.d/10-nvidia.conf X11/xorg.conf.d/nvidia-drm-outputclass.conf", "graphics")

	release := kernel.Text("/proc/sys/kernel/osrelease")
	firmware := "nvidia/" + in.version + "/gsp*.bin nvidia/" + in.version + "/ucodes*.bin"
	for _, dir := range []string{
		kernel.Text("/sys/module/firmware_class/parameters/path"), "/lib/firmware/updates/" + release, "/lib/firmware/updates",
		"/lib/firmware/" + release, "/lib/firmware", "/usr/lib/firmware", "/firmware",
	} {
		if dir = path.Clean(dir); path.IsAbs(dir) && len(in.root.Glob(dir+"/nvidia/"+in.version+"/*.bin")) > 0 {
			l.data([]string{dir}, "/lib/firmware", firmware, "compute", "graphics", "utility")
			if dir != "/usr/lib/firmware" {
				l.data([]string{dir}, dir, firmware, "compute", "graphics", "utility")
			}
		}
	}
	in.addXModules(&l)
	return l.files
}

// addXModules puts X.Org's two modules where the host has them, and in X.Org's own default place.
func (in installation) addXModules(l *fileList) {
	dirs := []string{"/usr/lib/nvidia/current"}
	for _, base := range append(in.directories(), "/usr/lib", "/usr/lib64", "/usr/X11R6/lib*") {
		for _, below := range []string{"nvidia/xorg", "xorg/modules/*", "xorg/modules/updates/*", "modules/*", "modules/updates/*"} {
			dirs = append(dirs, in.root.Glob(base+"/"+below)...)
		}
	}
	for _, module := range []struct{ name, alias, usual string }{
		{"nvidia_drv.so", "nvidia_drv.so", "/usr/lib/xorg/modules/drivers"},
		{"libglxserver_nvidia.so." + in.version, "libglxserver_nvidia.so", "/usr/lib/xorg/modules/extensions"},
	} {
		at := slices.IndexFunc(dirs, func(dir string) bool { _, found := in.root.Resolve(dir + "/" + module.name); return found })
		if at < 0 {
			continue
		}
		for _, dir := range []string{dirs[at], module.usual} {
			l.add(dirs[at]+"/"+module.name, dir+"/"+module.name, []string{"graphics"})
			l.add(dirs[at]+"/"+module.name, dir+"/"+module.alias, []string{"graphics"})
		}
	}
}

// maskedParams is the module's parameters as a workload should see them, if they need a change.
//
// NVIDIA's libraries compare each node with the owner and mode in that file. Where those differ from a
// workload's nodes, which are open to all its users, they would reset the nodes and lock those users out.
func maskedParams(kernel sysfs.Root) []devices.DriverFile {
	settings := kernel.Table(paramsFile, ":")
	const worldWritable = "438"
	if settings["ModifyDeviceFiles"] != "1" ||
		settings["DeviceFileMode"] == worldWritable && settings["DeviceFileUID"] == "0" && settings["DeviceFileGID"] == "0" {
		return nil
	}
	content := regexp.MustCompile(`(?m)^ModifyDeviceFiles:.*`).ReplaceAllString(kernel.Text(paramsFile), "ModifyDeviceFiles: 0")
	return []devices.DriverFile{{Destination: paramsFile, Content: content + "\n", Capabilities: devices.Capabilities()}}
}

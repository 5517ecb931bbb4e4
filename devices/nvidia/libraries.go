package nvidia

import (
	"debug/elf"
	"maps"
	"os"
	"path"
	"path/filepath"
	"runtime"
	"slices"
	"strings"

	"accelgate/devices"
	"accelgate/internal/inventory/sysfs"
	"accelgate/internal/plan/ldcache"
)

// libraryCapabilities says which capabilities bring a library, by its name before ".so".
// One that a newer driver adds goes with both compute and graphics.
func libraryCapabilities(name string) []string {
	switch strings.Replace(name, "libnvidia-", "-", 1) {
	case "-ml", "-cfg", "-nscq", "-sandboxutils":
		return []string{"utility"}
	case "libcuda", "libcudadebugger", "libnvcuextend", "-opencl", "-ptxjitcompiler", "-fatbinaryloader", "-compiler",
		"-pkcs11", "-pkcs11-openssl3", "-nvvm", "-nvvm70", "-tileiras":
		return []string{"compute"}
	case "libnvcuvid", "libvdpau_nvidia", "-encode", "-opticalflow":
		return []string{"video"}
	case "libGLX_nvidia", "libEGL_nvidia", "libGLESv2_nvidia", "libGLESv1_CM_nvidia", "libnvoptix",
		"-eglcore", "-glcore", "-tls", "-glsi", "-fbc", "-ifr", "-rtcore", "-glvkspirv", "-cbl",
		"-vulkan-producer", "-present", "-vksc-core", "-api", "-gtk2", "-gtk3", "-wayland-client":
		return []string{"graphics"}
	case "-ngx":
		return []string{"ngx"}
	}
	if strings.HasPrefix(name, "libnvidia-egl-") {
		return []string{"graphics"}
	}
	return []string{"compute", "graphics"}
}

// hasOwnVersion is true of the libraries that are not numbered as the driver is.
func hasOwnVersion(name string) bool {
	return strings.HasPrefix(name, "libnvidia-egl-") || name == "libnvidia-nvvm70" || name == "libnvidia-api"
}

// extraNames are those that programs load, or link with, beside the soname.
func extraNames(name, soname, file string) (names []string) {
	if soname != file || name == "libnvidia-vulkan-producer" {
		names = append(names, name+".so")
	}
	if name == "libGLX_nvidia" {
		names = append(names, "libGLX_indirect.so.0")
	}
	return names
}

func modulesOf(name string) []string {
	return map[string][]string{"libnvidia-allocator": {"gbm/nvidia-drm_gbm.so"}, "libvdpau_nvidia": {"vdpau/libvdpau_nvidia.so.1"}}[name]
}

// libraryDirectories are where distributions, NVIDIA's installer and cloud images put the driver.
func libraryDirectories(root sysfs.Root) []string {
	var directories []string
	for _, base := range []string{
		"/usr/lib64", "/usr/lib/*-linux-gnu", "/usr/lib", "/usr/lib32",
		"/lib64", "/lib/*-linux-gnu", "/lib", "/usr/local/nvidia/lib*",
	} {
		for _, below := range []string{"", "/vdpau", "/nvidia*", "/nvidia*/*"} {
			directories = append(directories, root.Glob(base+below)...)
		}
	}
	for _, file := range append(root.Glob("/etc/ld.so.conf.d/*.conf"), "/etc/ld.so.conf") {
		for line := range strings.Lines(root.Text(file)) {
			if directory, _, _ := strings.Cut(line, "#"); strings.HasPrefix(strings.TrimSpace(directory), "/") {
				directories = append(directories, path.Clean(strings.TrimSpace(directory)))
			}
		}
	}
	// The loader's cache also knows the directories that only an include or ldconfig's own command line named.
	data, _ := os.ReadFile(root.Path("/etc/ld.so.cache"))
	cache, _ := ldcache.Parse(data)
	for _, entry := range cache.Entries {
		if entry.Name == "libcuda.so.1" || entry.Name == "libnvidia-ml.so.1" {
			directories = append(directories, path.Dir(entry.Path))
		}
	}
	return append(directories, "/")
}

// findLibraries picks the libraries of the installation's version, and notes other versions.
func (in *installation) findLibraries() {
	type key struct {
		name   string
		compat bool
	}
	found := map[key]devices.Library{}
	for _, directory := range libraryDirectories(in.root) {
		for _, file := range in.root.Glob(path.Join(directory, "lib*.so.*")) {
			name, version, _ := strings.Cut(path.Base(file), ".so.")
			if name == "libglxserver_nvidia" || name == "libglx" { // X.Org's modules
				continue
			}
			if version != in.version && !hasOwnVersion(name) {
				if (name == "libcuda" || name == "libnvidia-ml") && strings.Contains(version, ".") {
					in.other = file
				}
				continue
			}
			library, ok := readLibrary(in.root, file, name)
			if at := (key{name, slices.Contains(library.Capabilities, "compat32")}); ok && found[at].Source == "" {
				found[at] = library
				in.complete = in.complete || !hasOwnVersion(name) && !at.compat
			}
		}
	}
	in.libraries = slices.SortedFunc(maps.Values(found), func(a, b devices.Library) int { return strings.Compare(a.Source, b.Source) })
}

// readLibrary refuses a library for another CPU architecture.
func readLibrary(root sysfs.Root, file, name string) (library devices.Library, ok bool) {
	source, ok := root.Resolve(file)
	if !ok {
		return library, false
	}
	library = devices.Library{Source: source, Capabilities: libraryCapabilities(name), Modules: modulesOf(name)}
	if within, err := filepath.Rel(root.Path("/"), path.Dir(source)); err == nil {
		library.Directory = path.Join("/", within)
	}
	if path.Base(library.Directory) == "vdpau" {
		library.Directory = path.Dir(library.Directory)
		library.Modules = append(library.Modules, "vdpau/"+path.Base(source))
	}
	sonames := []string{name + ".so.1"}
	if object, err := elf.Open(source); err == nil {
		defer object.Close()
		native := map[string]elf.Machine{"amd64": elf.EM_X86_64, "arm64": elf.EM_AARCH64, "ppc64le": elf.EM_PPC64}[runtime.GOARCH]
		if native == elf.EM_X86_64 && object.Machine == elf.EM_386 {
			library.Capabilities = []string{"compat32"}
		} else if object.Machine != native {
			return library, false
		}
		if stated, _ := object.DynString(elf.DT_SONAME); len(stated) > 0 {
			sonames = stated
		}
	}
	for _, link := range slices.Concat(sonames, extraNames(name, sonames[0], path.Base(source)), []string{path.Base(file)}) {
		if link != path.Base(source) && link == path.Base(link) && !slices.Contains(library.Names, link) {
			library.Names = append(library.Names, link)
		}
	}
	return library, true
}

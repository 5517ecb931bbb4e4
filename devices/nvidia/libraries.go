package nvidia

import (
	"debug/elf"
	"maps"
	"path"
	"runtime"
	"slices"
	"strings"

	"accelgate/devices"
	"accelgate/internal/inventory/sysfs"
)

// libraryCapabilities says which capabilities bring a library, by its name before ".so".
func libraryCapabilities(name string) []string {
	switch strings.Replace(name, "libnvidia-", "-", 1) {
	case "-ml", "-cfg", "-nscq":
		return []string{"utility"}
	case "libcuda", "libcudadebugger", "-opencl", "-ptxjitcompiler", "-fatbinaryloader", "-compiler",
		"-pkcs11", "-pkcs11-openssl3", "-nvvm", "-nvvm70", "-tileiras":
		return []string{"compute"}
	case "-gpucomp", "-allocator":
		return []string{"compute", "graphics"}
	case "libnvcuvid", "libvdpau_nvidia", "-encode", "-opticalflow":
		return []string{"video"}
	case "libGLX_nvidia", "libEGL_nvidia", "libGLESv2_nvidia", "libGLESv1_CM_nvidia", "libnvoptix",
		"-eglcore", "-glcore", "-tls", "-glsi", "-fbc", "-ifr", "-rtcore", "-glvkspirv", "-cbl",
		"-egl-gbm", "-egl-wayland", "-egl-xcb", "-egl-xlib":
		return []string{"graphics"}
	case "-ngx":
		return []string{"ngx"}
	}
	return nil
}

// hasOwnVersion is true of the libraries that are not numbered as the driver is.
func hasOwnVersion(name string) bool {
	return strings.HasPrefix(name, "libnvidia-egl-") || name == "libnvidia-nvvm70"
}

// extraNames are those that programs load beside the soname.
func extraNames(name string) []string {
	switch name {
	case "libcuda", "libnvidia-opticalflow":
		return []string{name + ".so"}
	case "libGLX_nvidia":
		return []string{"libGLX_indirect.so.0"}
	}
	return nil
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
	return directories
}

// findLibraries picks the libraries of the installation's version, and notes other versions.
func (in *installation) findLibraries() {
	type key struct {
		name   string
		compat bool
	}
	found := map[key]devices.Library{}
	for _, directory := range libraryDirectories(in.root) {
		for _, file := range in.root.Glob(directory + "/lib*.so.*") {
			name, version, _ := strings.Cut(path.Base(file), ".so.")
			if libraryCapabilities(name) == nil {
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
	library = devices.Library{Source: source, Capabilities: libraryCapabilities(name)}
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
	for _, link := range slices.Concat(sonames, extraNames(name), []string{path.Base(file)}) {
		if link != path.Base(source) && link == path.Base(link) && !slices.Contains(library.Names, link) {
			library.Names = append(library.Names, link)
		}
	}
	return library, true
}

package driverfiles

import (
	"errors"
	"io/fs"
	"path/filepath"
	"runtime"
	"slices"
	"strings"
	"sync"

	"accelgate/devices"
)

// A link puts one of the driver's files where programs look for it, as a symbolic link in the image's root filesystem.
// It costs a tenth of a mount. It leads into a directory that each container mounts for itself, so containers
// on one root keep their own versions of the driver, and one with no GPU finds nothing.
type link struct {
	path, target string
	// mount is for a library the one to make if the image has a regular file at the path. For another file
	// it is that of the target's directory.
	mount devices.Mount
	err   error
}

// links are those that a plan needs.
type links struct {
	libraries, files []link
	creating         sync.WaitGroup
}

// addLibraries puts each library, under all its names, in the image's library directory and at its path on the host.
func (l *links) addLibraries(v view, driver devices.Driver) {
	add := func(path, name string) {
		if _, _, covered := v.mountOver(path); !covered {
			l.libraries = append(l.libraries, link{
				path: path, target: v.inside + "/" + name, mount: devices.Mount{Source: driver.Staged + "/" + name, Destination: path},
			})
		}
	}
	usual := v.libraryDirectory()
	for _, library := range driver.Libraries {
		group, dirs := directory(library.Capabilities), []string{usual}
		if group == "compat32" {
			dirs[0] = map[bool]string{true: "/usr/lib/i386-linux-gnu", false: "/usr/lib32"}[strings.HasSuffix(usual, "-linux-gnu")]
		} else if library.Directory != "" && library.Directory != usual && !v.Copy {
			dirs = append(dirs, library.Directory)
		}
		base := filepath.Base(library.Source)
		for _, dir := range dirs {
			add(filepath.Join(dir, base), group+"/"+base)
			for _, name := range library.Names { // one target for all, so that they can share an inode
				add(filepath.Join(dir, name), group+"/"+library.Names[0])
			}
			for _, module := range library.Modules {
				add(filepath.Join(dir, module), group+"/"+filepath.Base(module))
			}
		}
	}
}

// addFiles is for the single files that the plan would otherwise mount.
func (l *links) addFiles(v view, plan *devices.Plan, driver devices.Driver) {
	for _, file := range driver.Files {
		planned := slices.ContainsFunc(plan.Mounts, func(m devices.Mount) bool { return m.Destination == file.Destination })
		if _, _, covered := v.mountOver(file.Destination); !planned || file.Live || covered || v.Copy {
			continue
		}
		group := directory(file.Capabilities)
		l.files = append(l.files, link{
			path: file.Destination, target: filepath.Join(v.inside, snapshotName(file)),
			mount: devices.Mount{Source: filepath.Join(driver.Staged, group), Destination: filepath.Join(v.inside, group)},
		})
	}
}

// start creates the links in the background, because they take longer than all else in a container's start.
// The two lists are mostly in different directories, which the kernel locks separately.
func (l *links) start(v view) {
	for _, list := range [][]link{l.libraries, l.files} {
		if len(list) > 0 && !v.Copy {
			l.creating.Go(func() { createLinks(v.Root, list) })
		}
	}
}

// finish waits for the links, and leaves in the plan the mounts that they need, or that take the place of one.
func (l *links) finish(v view, plan *devices.Plan) {
	l.creating.Wait()
	for _, file := range l.files {
		if file.err == nil {
			plan.Mounts = slices.DeleteFunc(plan.Mounts, func(m devices.Mount) bool { return m.Destination == file.path })
			plan.AddMount(file.mount)
		}
	}
	for _, library := range l.libraries {
		if v.Copy || errors.Is(library.err, fs.ErrExist) {
			plan.AddMount(library.mount)
		}
	}
}

// libraryDirectory is where the image keeps its own libraries: Debian's place, Red Hat's, or else /usr/lib.
func (v view) libraryDirectory() string {
	debian := "/usr/lib/" + map[string]string{"amd64": "x86_64", "arm64": "aarch64", "ppc64le": "powerpc64le"}[runtime.GOARCH] + "-linux-gnu"
	if v.Copy { // it has none of the directories, but its loader's cache names them
		cache, _ := v.read(cacheFile)
		for _, dir := range []string{debian, "/usr/lib64"} {
			if strings.Contains(string(cache), strings.TrimPrefix(dir, "/usr")+"/libc.so.6\x00") {
				return dir
			}
		}
		return "/usr/lib"
	}
	for _, dir := range []string{debian, "/usr/lib64"} {
		if v.has(dir+"/libc.so.6") || v.has(strings.TrimPrefix(dir, "/usr")+"/libc.so.6") {
			return dir
		}
	}
	if v.has(debian) {
		return debian
	}
	return "/usr/lib"
}

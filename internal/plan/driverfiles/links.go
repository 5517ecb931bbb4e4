package driverfiles

import (
	"errors"
	"io/fs"
	"path/filepath"
	"runtime"
	"slices"
	"strings"
	"sync"

	"golang.org/x/sys/unix"

	"accelgate/devices"
)

// A link puts one of the driver's files where programs look for it, as a symbolic link in the image's root filesystem.
// It costs a tenth of a mount. It leads into a directory that each container mounts for itself, so containers
// on one root keep their own versions of the driver, and one with no GPU finds nothing.
type link struct {
	path, target string
	// mount is for a library the one to make if the image has a regular file at the path. For anything else
	// it is the one that the link leads into.
	mount devices.Mount
	err   error
}

// links are those that a plan needs.
type links struct {
	libraries, files []link
	creating         sync.WaitGroup
	// divertsVolume is set if an earlier container's link leads one of this workload's own mounts to the snapshot's place.
	divertsVolume bool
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
	linked := map[string]bool{usual: true, "": true} // the directories that need no further links
	linkWhole := func(dir string) bool {
		if _, known := linked[dir]; !known {
			linked[dir] = l.addDirectory(v, driver, dir)
		}
		return linked[dir]
	}
	for _, library := range driver.Libraries {
		group, dirs := directory(library.Capabilities), []string{usual}
		if group == "compat32" {
			dirs[0] = map[bool]string{true: "/usr/lib/i386-linux-gnu", false: "/usr/lib32"}[strings.HasSuffix(usual, "-linux-gnu")]
		} else if !v.Copy && !linkWhole(library.Directory) {
			dirs = append(dirs, library.Directory)
		}
		// All the names lead to the soname, which is the same in every version, so that they can share an inode.
		names := namesOf(library)
		for _, dir := range dirs {
			for _, name := range names {
				add(filepath.Join(dir, name), group+"/"+names[0])
			}
		}
	}
}

// addDirectory lets one link stand for a library directory of the host's, if the image lacks it.
// The link leads to a read-only mount, so nothing else may belong in the directory.
func (l *links) addDirectory(v view, driver devices.Driver, dir string) (added bool) {
	mount := v.groupMount(driver, allLibraries)
	if !isDriversOwn(dir) || unix.Access(mount.Source, unix.F_OK) != nil {
		return false
	}
	target, err := v.readlink(dir)
	if _, _, covered := v.mountOver(dir); covered || v.hasMountIn(dir) {
		l.divertsVolume = l.divertsVolume || target == mount.Destination
		return false
	}
	if added = errors.Is(err, fs.ErrNotExist) || target == mount.Destination; added {
		l.files = append(l.files, link{path: dir, target: mount.Destination, mount: mount})
	}
	return added
}

// groupMount is the mount of one of the snapshot's directories.
func (v view) groupMount(driver devices.Driver, group string) devices.Mount {
	return devices.Mount{Source: filepath.Join(driver.Staged, group), Destination: filepath.Join(v.inside, group)}
}

// addFiles is for the single files that the plan would otherwise mount.
func (l *links) addFiles(v view, plan *devices.Plan, driver devices.Driver) {
	for _, file := range driver.Files {
		planned := slices.ContainsFunc(plan.Mounts, func(m devices.Mount) bool { return m.Destination == file.Destination })
		if _, _, covered := v.mountOver(file.Destination); !planned || file.Live || covered || v.Copy {
			continue
		}
		l.files = append(l.files, link{
			path: file.Destination, target: v.inside + "/" + shortName(driver, file), mount: v.groupMount(driver, directory(file.Capabilities)),
		})
	}
}

// start creates the links in the background, because they take longer than all else in a container's start.
// The two lists are mostly in different directories, which the kernel locks separately.
func (l *links) start(v view) {
	for _, list := range [][]link{l.files, l.libraries} { // the slower one first, in case only one core is free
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

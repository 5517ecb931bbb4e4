package driverfiles

import (
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"runtime"
	"slices"
	"strconv"
	"strings"

	pathrs "github.com/cyphar/filepath-securejoin/pathrs-lite"
	"golang.org/x/sys/unix"

	"accelgate/devices"
	"accelgate/internal/sys/safefs"
)

// A linker puts the driver's files where programs look for them, as symbolic links in the image's root filesystem.
// A link costs a tenth of a mount. It leads into a directory that each container mounts for itself, so containers
// on one root keep their own versions of the driver, and one with no GPU finds nothing.
type linker struct {
	view
	plan *devices.Plan
	dirs map[string]*os.File // nil for one that cannot take links
	made map[string]madeLink // by target
}

type madeLink struct {
	dir  int
	name string
}

func (l linker) close() {
	for _, dir := range l.dirs {
		if dir != nil {
			_ = dir.Close() // it is only a handle
		}
	}
}

// placeLibraries puts each library, under all its names, in the image's library directory and at its path on the host.
func (l linker) placeLibraries(driver devices.Driver) {
	usual := l.libraryDirectory()
	for _, library := range driver.Libraries {
		group, dirs := directory(library.Capabilities), []string{usual}
		if group == "compat32" {
			dirs[0] = map[bool]string{true: "/usr/lib/i386-linux-gnu", false: "/usr/lib32"}[strings.HasSuffix(usual, "-linux-gnu")]
		} else if library.Directory != "" && library.Directory != usual && !l.Copy {
			dirs = append(dirs, library.Directory)
		}
		base := filepath.Base(library.Source)
		for _, dir := range dirs {
			l.place(filepath.Join(dir, base), driver, filepath.Join(group, base))
			for _, name := range library.Names { // one target for all, so that they can share an inode
				l.place(filepath.Join(dir, name), driver, filepath.Join(group, library.Names[0]))
			}
			for _, module := range library.Modules {
				l.place(filepath.Join(dir, module), driver, filepath.Join(group, filepath.Base(module)))
			}
		}
	}
}

// place makes a file of the snapshot appear at a path. A regular file of the image's is covered by a mount, not replaced.
func (l linker) place(path string, driver devices.Driver, name string) {
	if _, _, covered := l.mountOver(path); covered {
		return
	}
	if l.Copy || errors.Is(l.link(path, filepath.Join(l.inside, name)), fs.ErrExist) {
		l.plan.AddMount(devices.Mount{Source: filepath.Join(driver.Staged, name), Destination: path})
	}
}

// linkFiles replaces the mounts of single files by links, where it can.
func (l linker) linkFiles(driver devices.Driver) {
	for _, file := range driver.Files {
		at := slices.IndexFunc(l.plan.Mounts, func(m devices.Mount) bool { return m.Destination == file.Destination })
		if _, _, covered := l.mountOver(file.Destination); at < 0 || file.Live || covered || l.Copy {
			continue
		}
		if l.link(file.Destination, filepath.Join(l.inside, snapshotName(file))) == nil {
			group := directory(file.Capabilities)
			l.plan.Mounts = slices.Delete(l.plan.Mounts, at, at+1)
			l.plan.AddMount(devices.Mount{Source: filepath.Join(driver.Staged, group), Destination: filepath.Join(l.inside, group)})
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

// link fails with fs.ErrExist if the path is a regular file. It replaces another link, as NVIDIA's toolkit does.
func (l linker) link(unsafePath, target string) error {
	dir, name := l.directory(filepath.Dir(unsafePath)), filepath.Base(unsafePath)
	if dir == nil {
		return fs.ErrPermission
	}
	fd := int(dir.Fd())
	// A new inode is most of a link's cost, so links with one target are hard links of each other.
	if first, made := l.made[target]; made && unix.Linkat(first.dir, first.name, fd, name, 0) == nil {
		return nil
	}
	err := unix.Symlinkat(target, fd, name)
	if err == nil {
		l.made[target] = madeLink{fd, name}
	}
	if !errors.Is(err, unix.EEXIST) {
		return err
	}
	var buffer [256]byte
	size, err := unix.Readlinkat(fd, name, buffer[:])
	if err != nil {
		var info unix.Stat_t
		if unix.Fstatat(fd, name, &info, unix.AT_SYMLINK_NOFOLLOW) == nil && info.Mode&unix.S_IFMT == unix.S_IFREG {
			return fs.ErrExist
		}
		return err
	} else if string(buffer[:size]) == target {
		return nil
	}
	temporary := ".accelgate-" + strconv.Itoa(os.Getpid())
	if err = unix.Symlinkat(target, fd, temporary); err == nil {
		if err = unix.Renameat(fd, temporary, fd, name); err != nil {
			_ = unix.Unlinkat(fd, temporary, 0) // the failure to report is the rename's
		}
	}
	return err
}

// directory opens a directory of the image, and makes it if need be. It is nil for one that is really the host's own.
func (l linker) directory(unsafePath string) *os.File {
	dir, known := l.dirs[unsafePath]
	if known {
		return dir
	}
	dir, err := pathrs.OpenInRoot(l.Root, unsafePath)
	if errors.Is(err, fs.ErrNotExist) && unsafePath != "/" {
		if parent := l.directory(filepath.Dir(unsafePath)); parent != nil {
			dir, err = makeDirectory(parent, filepath.Base(unsafePath))
		}
	} else if err == nil && sameFile(safefs.FDPath(dir.Fd()), unsafePath) {
		err = errors.Join(fs.ErrPermission, dir.Close())
	}
	if err != nil {
		dir = nil
	}
	l.dirs[unsafePath] = dir
	return dir
}

// makeDirectory gives a new directory its parent's owner, who is the container's root user also in a user namespace.
func makeDirectory(parent *os.File, name string) (*os.File, error) {
	created := unix.Mkdirat(int(parent.Fd()), name, 0o755) == nil // another container on this root may have been first
	fd, err := unix.Openat(int(parent.Fd()), name, unix.O_RDONLY|unix.O_DIRECTORY|unix.O_NOFOLLOW|unix.O_CLOEXEC, 0)
	if err != nil {
		return nil, err
	}
	if owner := new(unix.Stat_t); created && unix.Fstat(int(parent.Fd()), owner) == nil {
		_, _ = unix.Fchmod(fd, 0o755), unix.Fchown(fd, int(owner.Uid), int(owner.Gid)) // a rootless engine may not, and need not
	}
	return os.NewFile(uintptr(fd), name), nil
}

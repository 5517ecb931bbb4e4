package driverfiles

import (
	"errors"
	"fmt"
	"hash/fnv"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"golang.org/x/sys/unix"

	"accelgate/config"
	"accelgate/devices"
	"accelgate/internal/inventory/hostview"
	"accelgate/internal/sys/safefs"
)

// selinuxLabel lets every container read and run a file, and none write it.
const selinuxLabel = "system_u:object_r:container_ro_file_t:s0"

// formerFiles is where the first release's wrapper, which may read a new snapshot during an upgrade, looks for single files.
const formerFiles = "files"

// allLibraries is a directory of links to every library but the 32-bit ones. It stands in for a directory of the host's.
const allLibraries = "libraries"

// item is a file or a link in a snapshot.
type item struct{ name, source, linkTo, content string }

// Snapshot links or copies each driver's files into a directory under data_dir, and sets the driver's
// Staged to that directory, or else its Problem. A snapshot is named after its files and never changes, so
// an upgrade makes a new one and takes nothing from a running container.
func Snapshot(cfg *config.Config, inv devices.Inventory) devices.Inventory {
	dir := filepath.Join(cfg.DataDir, "drivers")
	_, err := os.Stat(filepath.Join(cfg.Discovery.Root, "sys/fs/selinux/enforce"))
	labelled := err == nil
	inv.Drivers = slices.Clone(inv.Drivers)
	var current []string
	for i := range inv.Drivers {
		driver := &inv.Drivers[i]
		if driver.Problem != "" || !hasFiles(*driver) {
			continue
		}
		snapshot, err := makeSnapshot(dir, itemsOf(*driver), labelled, cfg.Discovery.Timeout.Duration)
		if err != nil {
			driver.Problem = fmt.Sprintf("its files could not be copied to %q: %v; fix that or set data_dir, then run accelgate refresh",
				dir, err)
			continue
		}
		driver.Staged, current = snapshot, append(current, snapshot)
	}
	if hostview.Check(dir) == nil { // otherwise the host may use a snapshot that is not current here
		collectGarbage(dir, current)
	}
	return inv
}

func itemsOf(driver devices.Driver) (items []item) {
	add := func(next item) {
		if !slices.ContainsFunc(items, func(i item) bool { return i.name == next.name }) {
			items = append(items, next)
		}
	}
	addLink := func(name, target string) { // both are paths within the snapshot
		add(item{name: name, linkTo: strings.Repeat("../", strings.Count(name, "/")) + target})
	}
	withAll := hasPlainDirectories(driver)
	for _, library := range driver.Libraries {
		dir, base := directory(library.Capabilities), filepath.Base(library.Source)
		add(item{name: filepath.Join(dir, base), source: library.Source})
		for _, name := range library.Names {
			add(item{name: filepath.Join(dir, filepath.Base(name)), linkTo: base})
		}
		if withAll && dir != "compat32" {
			for _, name := range namesOf(library) {
				addLink(filepath.Join(allLibraries, name), dir+"/"+base)
			}
		}
	}
	for _, file := range slices.Concat(driver.Files, driver.ProcFiles) {
		if !file.Live {
			add(item{name: snapshotName(file), source: file.Source, content: file.Content})
			addLink(filepath.Join(formerFiles, file.Destination), snapshotName(file))
		}
	}
	for _, file := range driver.Files {
		if !file.Live {
			addLink(shortName(driver, file), snapshotName(file))
		}
	}
	return items
}

// isDriversOwn is true of a directory such as Debian's nvidia/current, where an image keeps no files of its own.
func isDriversOwn(dir string) bool { return strings.Contains(dir, "/nvidia") }

// hasPlainDirectories reports whether the libraries are in directories of the driver's own, which hold nothing else of it.
func hasPlainDirectories(driver devices.Driver) (found bool) {
	for _, library := range driver.Libraries {
		if !isDriversOwn(library.Directory) {
			continue
		}
		below := func(path string) bool { return strings.HasPrefix(path, library.Directory+"/") }
		if found = true; slices.ContainsFunc(driver.Files, func(f devices.DriverFile) bool { return below(f.Destination) }) ||
			slices.ContainsFunc(driver.Libraries, func(l devices.Library) bool { return below(l.Directory) }) {
			return false
		}
	}
	return found
}

// keyOf identifies files by inode, size and modification time: reading a gigabyte of them would delay a container start.
func keyOf(items []item, labelled bool) (string, error) {
	sum := fnv.New128a() // only root's files go in; package crypto would slow every program's start
	fmt.Fprintln(sum, labelled)
	for _, item := range items {
		var stat unix.Stat_t
		if !filepath.IsLocal(item.name) {
			return "", fmt.Errorf("%q leads out of the directory", item.name)
		}
		if item.source != "" {
			if err := unix.Stat(item.source, &stat); err != nil {
				return "", &fs.PathError{Op: "stat", Path: item.source, Err: err}
			}
			if stat.Mode&unix.S_IFMT != unix.S_IFREG {
				return "", fmt.Errorf("%q is not a regular file", item.source)
			}
		}
		fmt.Fprintf(sum, "%q %d %d %d %v\n", item, stat.Ino, stat.Mode, stat.Size, stat.Mtim)
	}
	return fmt.Sprintf("%.12x", sum.Sum(nil)), nil
}

func makeSnapshot(dir string, items []item, labelled bool, lockTimeout time.Duration) (string, error) {
	key, err := keyOf(items, labelled)
	if err != nil {
		return "", err
	}
	snapshot := filepath.Join(dir, key)
	if isComplete(snapshot, items) {
		return snapshot, nil
	}
	if err := safefs.MkdirAll(dir); err != nil {
		return "", err
	}
	// The lock saves copying twice. Its holder may have been stopped, so go on without it after the timeout.
	if lock, err := safefs.LockPath(filepath.Join(dir, lockName), lockTimeout); err == nil {
		defer lock.Close()
	}
	// Each file appears by rename, so this completes a snapshot that a kill or a tmpfiles cleaner left partial.
	for _, item := range items {
		if err := item.create(snapshot, labelled); err != nil && !errors.Is(err, fs.ErrExist) {
			return "", err
		}
	}
	if !labelled {
		return snapshot, nil
	}
	return snapshot, filepath.WalkDir(snapshot, func(path string, _ fs.DirEntry, err error) error {
		return errors.Join(err, label(path))
	})
}

func isComplete(snapshot string, items []item) bool {
	return !slices.ContainsFunc(items, func(i item) bool {
		_, err := os.Lstat(filepath.Join(snapshot, i.name))
		return err != nil
	})
}

func (i item) create(snapshot string, labelled bool) error {
	path := filepath.Join(snapshot, i.name)
	if _, err := os.Lstat(path); err == nil {
		return nil
	}
	if err := safefs.MkdirAll(filepath.Dir(path)); err != nil {
		return err
	}
	if i.linkTo != "" {
		return os.Symlink(i.linkTo, path)
	}
	if i.content != "" {
		return safefs.WriteFileDurable(path, []byte(i.content), 0o644)
	}
	// A hard link would share its label with the host's file.
	if !labelled && unix.Linkat(unix.AT_FDCWD, i.source, unix.AT_FDCWD, path, unix.AT_SYMLINK_FOLLOW) == nil {
		return nil
	}
	return copyFile(i.source, path)
}

func copyFile(from, to string) error {
	source, err := os.Open(from)
	if err != nil {
		return err
	}
	defer source.Close()
	info, err := source.Stat()
	if err != nil {
		return err
	}
	dir, err := safefs.OpenDirFollowing(filepath.Dir(to))
	if err != nil {
		return err
	}
	defer dir.Close()
	// Synced, since a snapshot outlasts a power cut and is then assumed to be complete.
	return dir.Replace(filepath.Base(to), source, func(file *os.File) error {
		return errors.Join(file.Chmod(info.Mode().Perm()), file.Sync())
	})
}

func label(path string) error {
	err := unix.Lsetxattr(path, "security.selinux", []byte(selinuxLabel), 0)
	// EINVAL: the policy has no container types. ENOTSUP: the mount has one label for all.
	if err == nil || errors.Is(err, unix.EINVAL) || errors.Is(err, unix.ENOTSUP) {
		return nil
	}
	return &fs.PathError{Op: "label", Path: path, Err: err}
}

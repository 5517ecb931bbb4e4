package driverfiles

import (
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"runtime"
	"slices"
	"strings"

	"accelgate/devices"
	"accelgate/internal/plan/ldcache"
	"accelgate/internal/sys/environ"
)

const (
	cacheFile = "/etc/ld.so.cache"
	// confFile keeps the driver in the cache when ldconfig runs inside. The first directory listed wins.
	confFile = "/etc/ld.so.conf.d/00-accelgate.conf"
	// muslDefaults is what musl searches when it has no path file.
	muslDefaults = "/lib:/usr/local/lib:/usr/lib\n"
)

// ConfigureLoader checks what an image requires of the plan's drivers, and makes its
// loader find their libraries. It may write loader files in the image's /etc,
// and change the plan's mounts and environment, so call it before the plan is applied.
func ConfigureLoader(plan *devices.Plan, image Image) error {
	if len(plan.Drivers) == 0 {
		return nil
	}
	v := newView(image)
	defer v.etc.unlock()
	if err := v.moveDirectories(plan); err != nil {
		return err
	}
	var links links
	var entries []ldcache.Entry
	for _, driver := range plan.Drivers {
		var newer []ldcache.Entry
		if driver.Vendor == "nvidia" {
			newer = v.forwardCompatible(driver, plan.Devices)
			if err := checkRequirements(image.Env, driver, plan.Devices, newer != nil); err != nil && !image.AnyDriver {
				return err
			}
			if err := v.addProfile(plan, driver); err != nil {
				return err
			}
		}
		entries = slices.Concat(entries, newer, v.entriesOf(driver))
		v.pinSockets(plan, driver)
		v.adjustFileMounts(plan, driver)
		if !v.unwritable {
			links.addFiles(v, plan, driver)
			links.addLibraries(v, driver)
		}
	}
	links.start(v)
	err := v.configureLoaders(plan, entries)
	links.finish(v, plan)
	if !links.divertsVolume && !v.hasMountIn(v.inside) {
		v.mountWhole(plan)
	}
	return err
}

// mountWhole replaces the mounts of a snapshot's directories by one of the snapshot, if the plan has them all and nothing else there.
func (v view) mountWhole(plan *devices.Plan) {
	isInside := func(m devices.Mount) bool { return strings.HasPrefix(m.Destination, v.inside+"/") }
	at := slices.IndexFunc(plan.Mounts, isInside)
	if at < 0 || v.unwritable {
		return
	}
	snapshot := filepath.Dir(plan.Mounts[at].Source)
	groups, err := os.ReadDir(snapshot)
	var whole []devices.Mount
	for _, group := range groups {
		if name := group.Name(); name != formerFiles && name != allLibraries {
			whole = append(whole, devices.Mount{Source: filepath.Join(snapshot, name), Destination: filepath.Join(v.inside, name)})
		}
	}
	rest := slices.DeleteFunc(slices.Clone(plan.Mounts), func(m devices.Mount) bool { return slices.Contains(whole, m) })
	hasAll := err == nil && len(plan.Mounts)-len(rest) == len(whole)
	rest = slices.DeleteFunc(rest, func(m devices.Mount) bool { return m.Source == filepath.Join(snapshot, allLibraries) })
	if hasAll && !slices.ContainsFunc(rest, isInside) {
		plan.Mounts = slices.Insert(rest, at, devices.Mount{Source: snapshot, Destination: v.inside})
	}
}

// moveDirectories mounts the snapshot's directories elsewhere if the root takes no mount point.
func (v view) moveDirectories(plan *devices.Plan) error {
	for i, mount := range plan.Mounts {
		name, ours := strings.CutPrefix(mount.Destination, Inside+"/")
		if ours && v.inside == "" {
			return errors.New("the driver cannot be mounted, because the root filesystem takes no mount point and /dev is a volume; " +
				"give the container a tmpfs at /run or /tmp")
		} else if ours {
			plan.Mounts[i].Destination = filepath.Join(v.inside, name)
		}
	}
	return nil
}

// Consulted lists what ConfigureLoader reads of an image, for a caller that has to copy it out of an engine.
func Consulted() []string {
	muslLoader, muslPaths := muslFiles()
	return []string{cacheFile, muslLoader, muslPaths, compatDirectory}
}

func muslFiles() (loader, paths string) {
	musl := "ld-musl-" + map[string]string{"amd64": "x86_64", "arm64": "aarch64", "ppc64le": "powerpc64le"}[runtime.GOARCH]
	return "/lib/" + musl + ".so.1", "/etc/" + musl + ".path"
}

func (v view) entriesOf(driver devices.Driver) (entries []ldcache.Entry) {
	for _, library := range driver.Libraries {
		dir, flags := directory(library.Capabilities), ldcache.Flags(runtime.GOARCH)
		if dir == "compat32" {
			flags = ldcache.Flags("386")
		}
		// The driver's parts load each other by their full names.
		for _, name := range append([]string{filepath.Base(library.Source)}, library.Names...) {
			entries = append(entries, ldcache.Entry{Name: name, Path: filepath.Join(v.inside, dir, name), Flags: flags})
		}
	}
	return entries
}

// adjustFileMounts drops the mounts that would hide one of the workload's own, or whose mount point cannot
// be created. A program in the second group is mounted elsewhere, and added to PATH.
func (v view) adjustFileMounts(plan *devices.Plan, driver devices.Driver) {
	for _, file := range driver.Files {
		at := slices.IndexFunc(plan.Mounts, func(m devices.Mount) bool { return m.Destination == file.Destination })
		_, within, covered := v.mountOver(file.Destination)
		switch {
		case at < 0, v.canMountAt(file.Destination):
			continue
		case covered && within == ".", v.inside == "":
		case filepath.Dir(file.Destination) == "/usr/bin":
			bin := filepath.Join(v.inside, "bin")
			plan.Mounts[at].Destination = filepath.Join(bin, filepath.Base(file.Destination))
			v.appendToVariable(plan, "PATH", bin)
			continue
		}
		plan.Mounts = slices.Delete(plan.Mounts, at, at+1)
	}
}

func (v view) appendToVariable(plan *devices.Plan, name string, directories ...string) {
	list := filepath.SplitList(environ.Get(slices.Concat(v.Env, plan.Env), name))
	if name == "PATH" && len(list) == 0 {
		return // the runtime's default would be lost
	}
	for _, directory := range directories {
		if !slices.Contains(list, directory) {
			list = append(list, directory)
		}
	}
	plan.Env = environ.Set(plan.Env, name+"="+strings.Join(list, ":"))
}

// configureLoaders adds the entries to glibc's cache and musl's search path. Of two entries with one name,
// the first is used.
func (v view) configureLoaders(plan *devices.Plan, entries []ldcache.Entry) error {
	if len(entries) == 0 {
		return nil
	}
	var directories []string
	for _, entry := range entries {
		if dir := filepath.Dir(entry.Path); !slices.Contains(directories, dir) {
			directories = append(directories, dir)
		}
	}
	err := v.provide(plan, cacheFile, mergeCache(entries))
	muslLoader, muslPaths := muslFiles()
	if v.has(muslLoader) {
		muslErr := v.provide(plan, muslPaths, listFirst(directories, muslDefaults))
		if err == nil || !v.has(cacheFile) { // with musl and no cache, the image has no use for one
			err = muslErr
		}
	}
	if !v.ReadOnly {
		_ = v.rewrite(confFile, listFirst(directories, "")) // an image without that directory has no ldconfig to read it
	}
	switch {
	case err == nil:
	case errors.Is(err, errTooLarge):
		return err
	case v.FixedEnv:
		return fmt.Errorf("the image's dynamic loader cannot be configured for the driver: %w; "+
			"start it with accelgate-runtime, which can set LD_LIBRARY_PATH", err)
	default:
		v.appendToVariable(plan, "LD_LIBRARY_PATH", directories...)
	}
	return nil
}

// provide makes the workload see a loader file with the change applied. In a writable root the file is
// replaced, because ldconfig could not replace a mount point later. In a read-only root an edited copy is
// mounted over it. A missing file is always created in place: the empty mount point that a mount leaves
// behind would break musl.
func (v view) provide(plan *devices.Plan, path string, change edit) error {
	var unwritten error
	if !v.ReadOnly || !v.has(path) {
		if unwritten = v.rewrite(path, change); unwritten == nil {
			return nil
		}
	}
	old, err := v.read(path)
	if err != nil {
		return err
	}
	content := change(old)
	if content == nil {
		return nil
	}
	if old == nil {
		return fmt.Errorf("%s cannot be made: %w", path, cmp.Or(unwritten, fs.ErrExist))
	}
	return v.mountText(plan, path, content)
}

// mergeCache keeps what an earlier start added: its container may still run on this root.
func mergeCache(entries []ldcache.Entry) edit {
	return func(old []byte) []byte {
		cache, _ := ldcache.Parse(old) // a damaged one is no loss: the loader ignores it
		if !cache.Set(entries...) {
			return nil
		}
		return cache.Bytes()
	}
}

// listFirst moves the directories to the start of a search path file. A file that has them all is left
// alone, unless it starts with the image's forward-compatible driver and that no longer applies.
func listFirst(directories []string, defaults string) edit {
	return func(old []byte) []byte {
		text := string(old)
		if old == nil {
			text = defaults
		}
		listed := strings.FieldsFunc(text, func(r rune) bool { return r == '\n' || r == ':' })
		stale := len(listed) > 0 && listed[0] == compatDirectory && directories[0] != compatDirectory
		if !stale && !slices.ContainsFunc(directories, func(f string) bool { return !slices.Contains(listed, f) }) {
			return nil
		}
		listed = slices.DeleteFunc(listed, func(f string) bool { return f == compatDirectory || slices.Contains(directories, f) })
		return []byte(strings.Join(slices.Concat(directories, listed), "\n") + "\n")
	}
}

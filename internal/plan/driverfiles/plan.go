// Package driverfiles brings a vendor's user-space driver into workloads. It
// has three steps, so that a container start does little:
//
//	Snapshot, at a refresh, links or copies the files into a few directories;
//	AddTo, for a request, adds mounts of those directories to a plan;
//	ConfigureLoader, for an image, links the files into their usual places and makes its dynamic loader find them.
package driverfiles

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"accelgate/devices"
	"accelgate/internal/sys/environ"
)

// Inside holds the snapshot's directories in a workload.
const Inside = "/.accelgate-driver"

// CapabilitiesVariable is where a container names the parts of the driver that it needs.
const CapabilitiesVariable = "NVIDIA_DRIVER_CAPABILITIES"

// ErrNoSnapshot means that the driver snapshot has been deleted; a refresh makes it again.
var ErrNoSnapshot = errors.New("the snapshot of the driver's files is missing; run accelgate refresh")

// Capabilities reads CapabilitiesVariable from a container's environment.
// The result is nil if it names none, and includes what the named ones imply.
func Capabilities(env []string) ([]string, error) {
	known := devices.Capabilities()
	var named []string
	for item := range strings.SplitSeq(strings.ToLower(environ.Get(env, CapabilitiesVariable)), ",") {
		switch item = strings.TrimSpace(item); {
		case item == "":
		case item == "all":
			named = slices.Clone(known)
		case !slices.Contains(known, item):
			return nil, fmt.Errorf("%s: %.60q is not a capability; use all, or any of %s",
				CapabilitiesVariable, item, strings.Join(known, ", "))
		case !slices.Contains(named, item):
			named = append(named, item)
		}
	}
	if named == nil {
		return nil, nil
	}
	return Complete(named), nil
}

// Complete adds the capabilities without which the given ones do not work. None means compute and utility.
func Complete(capabilities []string) []string {
	if len(capabilities) == 0 {
		return []string{"compute", "utility"}
	}
	neededBy := map[string]string{"compute": "video", "graphics": "display"}
	return slices.DeleteFunc(devices.Capabilities(), func(c string) bool {
		return !slices.Contains(capabilities, c) && !slices.Contains(capabilities, neededBy[c])
	})
}

// AddTo adds the mounts that bring those of a driver's files that go with the capabilities.
func AddTo(plan *devices.Plan, driver devices.Driver, capabilities []string) error {
	if driver.Problem != "" {
		return fmt.Errorf("the %s driver cannot be used: %s", driver.Vendor, driver.Problem)
	}
	capabilities = Complete(capabilities)
	unwanted := func(offered []string) bool {
		return !slices.ContainsFunc(offered, func(c string) bool { return slices.Contains(capabilities, c) })
	}
	driver.Libraries = slices.DeleteFunc(slices.Clone(driver.Libraries),
		func(l devices.Library) bool { return unwanted(l.Capabilities) })
	driver.Files = slices.DeleteFunc(slices.Clone(driver.Files),
		func(f devices.DriverFile) bool { return unwanted(f.Capabilities) })
	if hasFiles(driver) {
		if _, err := os.Stat(driver.Staged); err != nil {
			return fmt.Errorf("%w: %w", ErrNoSnapshot, err)
		}
	}
	for _, library := range driver.Libraries {
		name := directory(library.Capabilities)
		plan.AddMount(devices.Mount{Source: filepath.Join(driver.Staged, name), Destination: filepath.Join(Inside, name)})
	}
	for _, file := range driver.Files {
		source := filepath.Join(driver.Staged, snapshotName(file))
		if file.Live {
			source = file.Source
			if !isSocket(source) {
				continue // its daemon is not running
			}
		}
		plan.AddMount(devices.Mount{Source: source, Destination: file.Destination})
	}
	for _, file := range driver.ProcFiles {
		source := filepath.Join(driver.Staged, snapshotName(file))
		plan.ProcMounts = append(plan.ProcMounts, devices.Mount{Source: source, Destination: file.Destination})
	}
	plan.Drivers = append(plan.Drivers, driver)
	return nil
}

// directory is named for all the capabilities that bring a library, such as
// compute+graphics. A library then has one path, whatever a container asks
// for, and containers on one root can share a loader cache.
func directory(capabilities []string) string {
	return strings.Join(slices.Sorted(slices.Values(capabilities)), "+")
}

// namesOf lists a library's paths within a library directory. The first is its soname.
func namesOf(library devices.Library) []string {
	return slices.Concat(library.Names, []string{filepath.Base(library.Source)}, library.Modules)
}

func snapshotName(file devices.DriverFile) string {
	return filepath.Join(directory(file.Capabilities), "files", file.Destination)
}

// shortName is a link in the snapshot to the file, unless another file has the same base name. A link in an image
// is cheaper if its target is under 60 bytes, which ext4 keeps in the inode, or is that of another link.
func shortName(driver devices.Driver, file devices.DriverFile) string {
	base := filepath.Base(file.Destination)
	if slices.ContainsFunc(driver.Files, func(other devices.DriverFile) bool {
		return strings.HasSuffix(other.Destination, "/"+base) && slices.Equal(other.Capabilities, file.Capabilities) &&
			(other.Source != file.Source || other.Content != file.Content)
	}) {
		return snapshotName(file)
	}
	return directory(file.Capabilities) + "/." + base
}

func hasFiles(driver devices.Driver) bool {
	return len(driver.Libraries)+len(driver.ProcFiles) > 0 ||
		slices.ContainsFunc(driver.Files, func(f devices.DriverFile) bool { return !f.Live })
}

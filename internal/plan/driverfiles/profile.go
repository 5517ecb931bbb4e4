package driverfiles

import (
	"fmt"
	"os"
	"path/filepath"
	"slices"

	"accelgate/devices"
	"accelgate/internal/sys/safefs"
)

const profileFile = "/etc/nvidia/nvidia-application-profiles-rc.d/10-container.conf"

// addProfile tells NVIDIA's EGL and Vulkan drivers which GPUs the workload has. They would otherwise also try those that it cannot open.
func (v view) addProfile(plan *devices.Plan, driver devices.Driver) error {
	var mask uint64
	for _, device := range plan.Devices {
		if device.Vendor == driver.Vendor && device.Minor != nil && *device.Minor < 64 {
			mask |= 1 << *device.Minor
		}
	}
	graphics := slices.ContainsFunc(driver.Libraries, func(l devices.Library) bool { return directory(l.Capabilities) == "graphics" })
	if mask == 0 || !graphics || !v.canMountAt(profileFile) {
		return nil
	}
	const rule = `{"profiles": [{"name": "granted", "settings": ["EGLVisibleDGPUDevices", %#x]}], "rules": [{"pattern": [], "profile": "granted"}]}`
	return v.mountText(plan, profileFile, fmt.Appendf(nil, rule+"\n", mask))
}

// canMountAt reports whether a file can be mounted at a path without hiding one of the workload's own mounts,
// or leaving a mount point in one of its volumes.
func (v view) canMountAt(path string) bool {
	mount, within, covered := v.mountOver(path)
	switch {
	case covered && within == ".":
		return false
	case covered && mount.Source == "", !covered && !v.unwritable:
		return true
	}
	return v.has(path)
}

// mountText mounts a file that is the workload's alone.
func (v view) mountText(plan *devices.Plan, path string, content []byte) error {
	source := filepath.Join(v.Scratch, "accelgate-"+filepath.Base(path))
	if err := safefs.WriteFile(source, content, 0o644); err != nil {
		return err
	}
	if _, err := os.Stat("/sys/fs/selinux/enforce"); err == nil {
		if err := label(source); err != nil {
			return err
		}
	}
	plan.AddMount(devices.Mount{Source: source, Destination: path})
	return nil
}

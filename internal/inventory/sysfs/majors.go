package sysfs

import (
	"slices"
	"strconv"
	"strings"

	"accelgate/devices"
)

// NVIDIA's GPUs share their major with nvidia-modeset and nvidiactl, which have the last two minors.
const firstNVIDIAControlMinor = 254

// AcceleratorNodes returns a test for the nodes that give access to a single accelerator. It goes by
// the drivers in /proc/devices, so it also knows the devices that no provider has listed.
func (r Root) AcceleratorNodes() func(devices.Node) bool {
	drivers := r.characterDrivers()
	return func(node devices.Node) bool {
		return !node.Block && slices.ContainsFunc(drivers, func(d characterDriver) bool {
			if d.major != int(node.Major) {
				return false
			}
			switch d.name {
			case "nvidia", "nvidia-frontend":
				return node.Minor < firstNVIDIAControlMinor
			case "nvidia-caps", "drm", "accel", "dfl-port", "dfl-fme", "intel-fpga-port", "intel-fpga-fme", "xocl", "xclmgmt":
				return true
			}
			return strings.HasPrefix(d.name, "acl") // board vendors' drivers for Intel's OpenCL SDK
		})
	}
}

// Major finds the character major of the first of these drivers that /proc/devices lists.
func (r Root) Major(names ...string) (major int, ok bool) {
	for _, driver := range r.characterDrivers() {
		if slices.Contains(names, driver.name) {
			return driver.major, true
		}
	}
	return 0, false
}

type characterDriver struct {
	major int
	name  string
}

func (r Root) characterDrivers() (drivers []characterDriver) {
	character, _, _ := strings.Cut(r.Text("/proc/devices"), "Block devices:")
	for line := range strings.Lines(character) {
		number, name, _ := strings.Cut(strings.TrimSpace(line), " ")
		if major, err := strconv.Atoi(number); err == nil {
			drivers = append(drivers, characterDriver{major, strings.TrimSpace(name)})
		}
	}
	return drivers
}

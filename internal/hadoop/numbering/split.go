package numbering

import "accelgate/devices"

// Split is Scheme.Split for physical devices.
func Split(all []devices.Device, kind devices.Kind, excluded []int) (left, withheld []devices.Device) {
	return splitPhysical(all, kind, excluded)
}

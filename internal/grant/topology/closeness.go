package topology

import "accelgate/devices"

// closeness scores a pair of devices, and by addition a set. Each measure has
// bits of its own, with room for the sum over maxConsidered devices, so no amount
// of a lesser one outweighs a greater.
type closeness int64

const (
	sameNUMANode closeness = 1
	sharedBridge closeness = 1 << 12
	directLink   closeness = 1 << 28
	sameVendor   closeness = 1 << 48 // one program seldom drives two vendors' devices

	maxBridges = 15
	maxLinks   = 255
)

func between(a, b *devices.Device) closeness {
	var score closeness
	if a.Vendor == b.Vendor {
		score += sameVendor
	}
	score += directLink * closeness(min(max(a.Links[b.PCI], b.Links[a.PCI], 0), maxLinks))
	for depth := 0; depth < min(len(a.Bridges), len(b.Bridges), maxBridges) && a.Bridges[depth] == b.Bridges[depth]; depth++ {
		score += sharedBridge
	}
	if a.NUMANode != nil && b.NUMANode != nil && *a.NUMANode == *b.NUMANode {
		score += sameNUMANode
	}
	return score
}

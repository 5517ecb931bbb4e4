package grant

import (
	"fmt"

	"accelgate/devices"
	"accelgate/internal/plan/memorylimit"
)

// checkShareable refuses a share that no release could make possible.
func (r *resolver) checkShareable(item devices.Item, at int) error {
	if err := memorylimit.Enforceable(r.inv, r.inv.Devices[at]); err != nil {
		return fmt.Errorf("%.200s: %w; ask for a whole GPU instead", item, err)
	}
	if item.Qualifiers.Share > r.capacity(at) {
		return fmt.Errorf("%.200s is more than the share of the lease that it joins; ask for less", item)
	}
	return nil
}

// capacity is the memory that the shares of this scope divide among them.
func (r *resolver) capacity(at int) uint64 {
	if r.parent != nil && r.parent.Share > 0 {
		return r.parent.Share
	}
	return r.inv.Devices[at].MemoryBytes
}

// unpromised is the memory that is left for another share. A holder with no limit may use all of it.
func (r *resolver) unpromised(at int) uint64 {
	promised, unlimited := r.usage.Promised(at)
	if unlimited || promised > r.capacity(at) {
		return 0
	}
	return r.capacity(at) - promised
}

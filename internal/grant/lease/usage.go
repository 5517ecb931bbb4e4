package lease

import (
	"slices"

	"accelgate/devices"
)

// Locator finds the devices of leases in a list of devices. It answers with positions in that list.
type Locator struct {
	identities              []identity
	byID, byNodes, byParent map[digest][]int
}

// NewLocator indexes the devices.
func NewLocator(list []devices.Device) Locator {
	size := len(list)
	l := Locator{make([]identity, size), make(map[digest][]int, size), make(map[digest][]int, size), map[digest][]int{}}
	positions := make([]int, size) // nearly every entry is one position; slicing this saves an allocation each
	add := func(index map[digest][]int, key digest, at int) {
		if known, ok := index[key]; ok {
			index[key] = append(known, at)
		} else if key != 0 {
			index[key] = positions[at : at+1 : at+1]
		}
	}
	for at := range list {
		own := identify(&list[at])
		l.identities[at], positions[at] = own, at
		add(l.byID, own.id, at)
		add(l.byNodes, own.nodes, at)
		add(l.byParent, own.parent, at)
	}
	return l
}

// Find returns the device that has both the id and the nodes of the reference. If one
// of them has changed since the grant, it returns every device that has either.
func (l Locator) Find(ref DeviceRef) []int {
	sameID := l.byID[ref.id]
	for i, at := range sameID {
		if l.identities[at].nodes == ref.nodes {
			return sameID[i : i+1 : i+1]
		}
	}
	return slices.Concat(sameID, l.byNodes[ref.nodes])
}

// Positions returns the devices of a lease.
func (l Locator) Positions(lease *Lease) (positions []int) {
	for ref := range lease.Refs() {
		positions = append(positions, l.Find(ref)...)
	}
	return positions
}

// covered is Find plus a GPU's MIG instances, or a MIG instance's GPU.
func (l Locator) covered(ref DeviceRef) []int {
	return append(append(l.Find(ref), l.byParent[ref.id]...), l.byID[ref.parent]...)
}

// Usage says who is on each device of a list, by its position there. It asks the
// kernel about no more holders than an answer needs.
type Usage struct{ all, exclusive [][]*Lease }

// Survey groups leases by the devices that they cover.
func (l Locator) Survey(leases []*Lease) Usage {
	usage := Usage{make([][]*Lease, len(l.identities)), make([][]*Lease, len(l.identities))}
	known := map[string][]int{} // a long ledger is mostly many holders of the same shared devices
	for _, lease := range leases {
		positions, seen := known[lease.refs]
		if !seen {
			positions = l.enter(lease, usage)
		}
		if !seen && !lease.Exclusive() {
			known[lease.refs] = positions
		}
		for _, at := range positions {
			usage.all[at] = appendOnce(usage.all[at], lease)
		}
	}
	return usage
}

// enter returns all the devices that a lease covers, and records its exclusive ones in usage.
func (l Locator) enter(lease *Lease, usage Usage) (positions []int) {
	for ref := range lease.Refs() {
		for _, at := range l.covered(ref) {
			if positions = append(positions, at); ref.Exclusive {
				usage.exclusive[at] = appendOnce(usage.exclusive[at], lease)
			}
		}
	}
	return positions
}

func appendOnce(leases []*Lease, lease *Lease) []*Lease {
	if len(leases) > 0 && leases[len(leases)-1] == lease {
		return leases
	}
	return append(leases, lease)
}

// Listed reports whether any lease covers the device, alive or not.
func (u Usage) Listed(at int) bool { return len(u.all[at]) > 0 }

// Used reports whether a live lease covers the device.
func (u Usage) Used(at int) bool { return slices.ContainsFunc(u.all[at], (*Lease).Alive) }

// Owner returns the live lease that holds the device exclusively, or nil.
func (u Usage) Owner(at int) *Lease {
	if i := slices.IndexFunc(u.exclusive[at], (*Lease).Alive); i >= 0 {
		return u.exclusive[at][i]
	}
	return nil
}

// Promised returns the memory that live shares have on a GPU, and whether any holder has it with no limit.
func (u Usage) Promised(at int) (promised uint64, unlimited bool) {
	for _, holder := range u.Holders(at) {
		promised, unlimited = promised+holder.Share, unlimited || holder.Share == 0
	}
	return promised, unlimited
}

// HasShares reports whether a live lease has a share of a GPU.
func (u Usage) HasShares(at int) bool {
	return slices.ContainsFunc(u.all[at], func(l *Lease) bool { return l.Share > 0 && l.Alive() })
}

// Holders returns the live leases that cover the device.
func (u Usage) Holders(at int) []*Lease { return living(u.all[at]) }

// BeingFreed reports whether nobody will be left on the device once those that
// are stopping have gone.
func (u Usage) BeingFreed(at int) bool {
	return !slices.ContainsFunc(u.all[at], func(l *Lease) bool { return l.Alive() && !l.Stopping() })
}

func living(leases []*Lease) []*Lease {
	return slices.DeleteFunc(slices.Clone(leases), func(l *Lease) bool { return !l.Alive() })
}

package lease

import (
	"slices"

	"accelgate/devices"
)

// Locator finds claimed devices in a list. Its answers are places in that list.
type Locator struct {
	identities              []identity
	byID, byNodes, byParent map[digest][]int
}

// NewLocator indexes the devices.
func NewLocator(list []devices.Device) Locator {
	size := len(list)
	l := Locator{make([]identity, size), make(map[digest][]int, size), make(map[digest][]int, size), map[digest][]int{}}
	places := make([]int, size) // nearly every list has one place, and is cut from this
	add := func(index map[digest][]int, key digest, place int) {
		if known, ok := index[key]; ok {
			index[key] = append(known, place)
		} else if key != 0 {
			index[key] = places[place : place+1 : place+1]
		}
	}
	for place := range list {
		own := identify(&list[place])
		l.identities[place], places[place] = own, place
		add(l.byID, own.id, place)
		add(l.byNodes, own.nodes, place)
		add(l.byParent, own.parent, place)
	}
	return l
}

// Find returns the claimed device. If its id or its nodes have changed, that is
// every device with either.
func (l Locator) Find(claim Claim) []int {
	sameID := l.byID[claim.id]
	for i, place := range sameID {
		if l.identities[place].nodes == claim.nodes {
			return sameID[i : i+1 : i+1]
		}
	}
	return slices.Concat(sameID, l.byNodes[claim.nodes])
}

// covered adds a GPU's slices, and a slice's GPU.
func (l Locator) covered(claim Claim) []int {
	return append(append(l.Find(claim), l.byParent[claim.id]...), l.byID[claim.parent]...)
}

// Usage says who is on each device of a list, by its place there. It asks the
// kernel about no more holders than an answer needs.
type Usage struct{ all, exclusive [][]*Lease }

// Survey sorts leases by the devices that they cover.
func (l Locator) Survey(leases []*Lease) Usage {
	usage := Usage{make([][]*Lease, len(l.identities)), make([][]*Lease, len(l.identities))}
	known := map[string][]int{} // a long ledger is mostly many holders of the same shared devices
	for _, lease := range leases {
		places, seen := known[lease.claims]
		if !seen {
			places = l.place(lease, usage)
		}
		if !seen && !lease.Exclusive() {
			known[lease.claims] = places
		}
		for _, place := range places {
			usage.all[place] = appendOnce(usage.all[place], lease)
		}
	}
	return usage
}

// place returns all that a lease covers, and enters what it has to itself.
func (l Locator) place(lease *Lease, usage Usage) (places []int) {
	for claim := range lease.Claims() {
		for _, place := range l.covered(claim) {
			if places = append(places, place); claim.Exclusive {
				usage.exclusive[place] = appendOnce(usage.exclusive[place], lease)
			}
		}
	}
	return places
}

func appendOnce(leases []*Lease, lease *Lease) []*Lease {
	if len(leases) > 0 && leases[len(leases)-1] == lease {
		return leases
	}
	return append(leases, lease)
}

// Listed reports whether any lease covers the device, alive or not.
func (u Usage) Listed(place int) bool { return len(u.all[place]) > 0 }

// Used reports whether a live lease covers the device.
func (u Usage) Used(place int) bool { return slices.ContainsFunc(u.all[place], (*Lease).Alive) }

// Owner returns the live lease that holds the device exclusively, or nil.
func (u Usage) Owner(place int) *Lease {
	if at := slices.IndexFunc(u.exclusive[place], (*Lease).Alive); at >= 0 {
		return u.exclusive[place][at]
	}
	return nil
}

// Holders returns the live leases that cover the device.
func (u Usage) Holders(place int) []*Lease { return living(u.all[place]) }

// BeingFreed reports whether nobody will be left on the device once those that
// are stopping have gone.
func (u Usage) BeingFreed(place int) bool {
	return !slices.ContainsFunc(u.all[place], func(l *Lease) bool { return l.Alive() && !l.Stopping() })
}

func living(leases []*Lease) []*Lease {
	return slices.DeleteFunc(slices.Clone(leases), func(l *Lease) bool { return !l.Alive() })
}

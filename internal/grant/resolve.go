package grant

import (
	"errors"
	"fmt"
	"slices"

	"accelgate/config"
	"accelgate/devices"
	"accelgate/internal/grant/lease"
)

// mark is what the request being resolved wants of a device.
type mark int

const (
	untouched mark = iota
	shared
	exclusive
	awaited // named by the request, but held exclusively by another workload
)

// resolver answers one request from one view of the ledger. It identifies a device
// by its position in inv.Devices, called "at", which differs from the device's Index.
type resolver struct {
	policy    string
	inv       devices.Inventory
	allowed   []bool
	statCache map[int]devices.Device
	marks     []mark
	drains    lease.DrainList

	usage     lease.Usage
	ahead     []*lease.Lease // the waiters before this request
	queuedFor lease.Usage    // the devices that those waiters name
	queues    bool           // this request waits in the queue too

	keeps bool // the caller makes the lease outlive its holder, as +keep asks
}

func newResolver(cfg *config.Config, inv devices.Inventory, ledger *lease.Ledger, key string) (*resolver, error) {
	drains, err := lease.Drains(cfg)
	if err != nil {
		return nil, err
	}
	size, locator, ahead := len(inv.Devices), lease.NewLocator(inv.Devices), ledger.Ahead(key)
	r := &resolver{
		policy: cfg.Policy.Allowed, inv: inv,
		allowed: PolicyAllows(cfg, inv), statCache: map[int]devices.Device{}, marks: make([]mark, size), drains: drains,
		usage: locator.Survey(ledger.Held()), ahead: ahead, queuedFor: locator.Survey(ahead),
	}
	return r, nil
}

// match returns the positions of the devices that an item names.
func (r *resolver) match(item devices.Item) (positions []int, complete bool) {
	matched, complete := r.inv.Match(item) // in the inventory's order
	for at := 0; len(positions) < len(matched); at++ {
		if r.inv.Devices[at].Key() == matched[len(positions)].Key() {
			positions = append(positions, at)
		}
	}
	return positions, complete
}

// PolicyAllows says of each device of the inventory whether policy.allowed lets it be
// handed out. A GPU's MIG instances are allowed with it.
func PolicyAllows(cfg *config.Config, inv devices.Inventory) []bool {
	kinds, named := map[devices.Kind]bool{}, map[devices.Key]bool{}
	for _, item := range cfg.AllowedDevices() {
		if item.All {
			kinds[item.Kind] = true
			continue
		}
		matched, _ := inv.Match(item)
		for _, device := range matched {
			named[device.Key()] = true
		}
	}
	allowed := make([]bool, len(inv.Devices))
	for at, device := range inv.Devices {
		allowed[at] = kinds[device.Kind] || named[device.Key()] || named[device.PhysicalKey()]
	}
	return allowed
}

// resolve marks the request's devices. If several items are refused, it reports the
// one that waiting is least likely to cure.
func (r *resolver) resolve(request devices.Request) error {
	var first *busyError
	for _, item := range request {
		var err error
		switch {
		case item.Qualifiers.Keep > 0 && !r.keeps:
			err = fmt.Errorf("%.200s: only a container that is restarted can use +keep; leave it out", item)
		case item.Qualifiers != devices.Qualifiers{Keep: item.Qualifiers.Keep}:
			err = fmt.Errorf("%.200s: this version grants no qualifier; leave it out", item)
		case item.Count > 0:
			err = r.takeCount(item)
		case item.All:
			err = r.takeAll(item)
		default:
			err = r.takeNamed(item)
		}
		busy, ok := errors.AsType[*busyError](err)
		if err != nil && !ok {
			return err
		}
		if ok && (first == nil || first.transient && !busy.transient) {
			first = busy
		}
	}
	if first == nil && r.queues {
		first = r.overtaking()
	}
	if first == nil {
		return nil
	}
	first.ahead = len(r.ahead)
	return first
}

func (r *resolver) takeNamed(item devices.Item) (busy error) {
	positions, complete := r.match(item)
	if !complete {
		return r.unknown(item)
	}
	for _, at := range positions {
		switch why := r.obstacleToSharing(at); why {
		case noObstacle:
			r.marks[at] = shared
		case heldExclusively:
			r.marks[at], busy = awaited, r.refuseNamed(at, why)
		default:
			return r.refuseNamed(at, why)
		}
	}
	return busy
}

func (r *resolver) obstacleToSharing(at int) obstacle {
	why := r.outOfService(at)
	if why == noObstacle && r.usage.Owner(at) != nil {
		return heldExclusively
	}
	return why
}

func (r *resolver) takeAll(item devices.Item) error {
	positions, _ := r.match(item)
	var held []int
	granted := false
	for _, at := range positions {
		if why := r.obstacleToSharing(at); why == noObstacle {
			r.marks[at], granted = shared, true
		} else if why == heldExclusively {
			held = append(held, at)
		}
	}
	if granted {
		return nil
	}
	if len(held) == 0 {
		return r.unavailable(item.Kind, fmt.Sprintf("%s: no %s is available", item, noun(item)))
	}
	for _, at := range held {
		r.marks[at] = awaited
	}
	reason := fmt.Sprintf("%s: every %s in service is held exclusively", item, noun(item))
	return &busyError{reason: reason, fix: tryLater, holders: r.holdersOf(held...)}
}

// offered reports whether a device is allowed and not drained. Unlike outOfService, it makes no system call.
func (r *resolver) offered(at int) bool {
	_, isDrained := r.drains.Of(r.inv.Devices[at])
	return r.allowed[at] && !isDrained
}

// stat returns the device with its nodes as they are now. It reads them only once.
func (r *resolver) stat(at int) devices.Device {
	if _, done := r.statCache[at]; !done {
		r.statCache[at] = r.inv.Devices[at].Stat()
	}
	return r.statCache[at]
}

func (r *resolver) marked(marks ...mark) []devices.Device {
	var list []devices.Device
	for at, mark := range r.marks {
		if slices.Contains(marks, mark) {
			list = append(list, r.stat(at))
		}
	}
	return list
}

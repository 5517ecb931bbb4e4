package grant

import (
	"errors"
	"fmt"
	"slices"

	"accelgate/config"
	"accelgate/devices"
	"accelgate/internal/grant/lease"
)

// mark is what a request has made of a device.
type mark int

const (
	untouched mark = iota
	shared
	exclusive
	awaited // named, but held by another
)

// resolver answers one request from one view of the ledger. It knows devices by
// their place in the inventory.
type resolver struct {
	policy   string
	inv      devices.Inventory
	allowed  []bool
	examined map[int]devices.Device
	marks    []mark
	drains   lease.DrainList

	usage  lease.Usage
	ahead  []*lease.Lease // the queue before this request
	wished lease.Usage    // the devices that those name
	queues bool
}

func newResolver(cfg *config.Config, inv devices.Inventory, ledger *lease.Ledger, key string) (*resolver, error) {
	drains, err := lease.Drains(cfg)
	if err != nil {
		return nil, err
	}
	allowed, err := Allowed(cfg, inv)
	if err != nil {
		return nil, err
	}
	size, locator, ahead := len(inv.Devices), lease.NewLocator(inv.Devices), ledger.Ahead(key)
	r := &resolver{
		policy: cfg.Policy.Allowed, inv: inv,
		allowed: allowed, examined: map[int]devices.Device{}, marks: make([]mark, size), drains: drains,
		usage: locator.Survey(ledger.Held()), ahead: ahead, wished: locator.Survey(ahead),
	}
	return r, nil
}

// match returns the places of the devices that an item names.
func (r *resolver) match(item devices.Item) (places []int, complete bool) {
	matched, complete := r.inv.Match(item) // in the inventory's order
	for place := 0; len(places) < len(matched); place++ {
		if r.inv.Devices[place].Key() == matched[len(places)].Key() {
			places = append(places, place)
		}
	}
	return places, complete
}

// Allowed says of each device of the inventory whether policy.allowed lets it be
// handed out. A GPU's slices are allowed with it.
func Allowed(cfg *config.Config, inv devices.Inventory) ([]bool, error) {
	policy, err := devices.ParseRequest(cfg.Policy.Allowed)
	if err != nil {
		return nil, fmt.Errorf("policy.allowed: %w", err)
	}
	kinds, named := map[devices.Kind]bool{}, map[devices.Key]bool{}
	for _, item := range policy {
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
	for place, device := range inv.Devices {
		allowed[place] = kinds[device.Kind] || named[device.Key()] || named[device.PhysicalKey()]
	}
	return allowed, nil
}

// resolve marks the request's devices. A refusal that is final comes before one
// that waiting could lift.
func (r *resolver) resolve(request devices.Request) error {
	var first *busyError
	for _, item := range request {
		var err error
		switch {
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
		if ok && (first == nil || first.passing && !busy.passing) {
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
	places, complete := r.match(item)
	if !complete {
		return r.unknown(item)
	}
	for _, place := range places {
		device := r.inv.Devices[place]
		if err := r.outOfService(place); err != nil {
			return err
		}
		r.marks[place] = shared
		if owner := r.usage.Owner(place); owner != nil {
			r.marks[place] = awaited
			busy = &busyError{reason: fmt.Sprintf("%s is held exclusively by %s", device, owner), full: lease.HeldError(device, owner)}
		}
	}
	return busy
}

func (r *resolver) takeAll(item devices.Item) error {
	places, _ := r.match(item)
	var held []int
	granted := false
	for _, place := range places {
		switch {
		case !r.offered(place) || !r.examine(place).Usable:
		case r.usage.Owner(place) != nil:
			held = append(held, place)
		default:
			r.marks[place], granted = shared, true
		}
	}
	if granted {
		return nil
	}
	if len(held) == 0 {
		return r.unavailable(item.Kind, fmt.Sprintf("%s: no %s can be had", item, noun(item)))
	}
	for _, place := range held {
		r.marks[place] = awaited
	}
	return newBusy(fmt.Sprintf("%s: every %s in service is held exclusively: %s", item, noun(item), r.holdersOf(held)), false)
}

// offered is true of a device that neither policy nor a drain keeps back.
func (r *resolver) offered(place int) bool {
	_, drained := r.drains.Of(r.inv.Devices[place])
	return r.allowed[place] && !drained
}

// examine looks at a device's nodes, once.
func (r *resolver) examine(place int) devices.Device {
	if _, done := r.examined[place]; !done {
		r.examined[place] = r.inv.Devices[place].Examine()
	}
	return r.examined[place]
}

func (r *resolver) marked(marks ...mark) []devices.Device {
	var list []devices.Device
	for place, mark := range r.marks {
		if slices.Contains(marks, mark) {
			list = append(list, r.examine(place))
		}
	}
	return list
}

package grant

import (
	"slices"

	"accelgate/config"
	"accelgate/devices"
	"accelgate/internal/grant/lease"
)

// view is the host at one moment: its config, inventory, drains and ledger. It identifies a device
// by its position in inv.Devices, called "at", which differs from the device's Index.
type view struct {
	cfg       *config.Config
	inv       devices.Inventory
	ledger    *lease.Ledger
	locator   lease.Locator
	drains    lease.DrainList
	allowed   []bool
	reserved  []bool
	statCache map[int]devices.Device
	scopes    map[*lease.Lease]*scope
	// due is what each owner's waiters are about to be granted.
	due map[quotaKey]int
}

// scope is the devices that a group of workloads competes for: the host's, or those of a lease that they have joined.
type scope struct {
	parent *lease.Lease // nil for the host
	within []bool       // the parent's devices
	usage  lease.Usage
	claims []claim
	ahead  int // how many waiters come before the request
}

// claim is how a waiter that is ahead in the queue wants a device.
type claim int

const (
	unclaimed claim = iota
	claimedToShare
	claimedWhole
)

func newView(cfg *config.Config, inv devices.Inventory, ledger *lease.Ledger) (*view, error) {
	drains, err := lease.Drains(cfg)
	if err != nil {
		return nil, err
	}
	return &view{
		cfg: cfg, inv: inv, ledger: ledger, locator: lease.NewLocator(inv.Devices), drains: drains,
		allowed: PolicyAllows(cfg, inv), reserved: Reserved(cfg, inv),
		statCache: map[int]devices.Device{}, scopes: map[*lease.Lease]*scope{}, due: map[quotaKey]int{},
	}, nil
}

func (v *view) scopeOf(parent *lease.Lease) *scope {
	if known := v.scopes[parent]; known != nil {
		return known
	}
	s, rivals := &scope{parent: parent, claims: make([]claim, len(v.inv.Devices))}, v.ledger.Held()
	if parent != nil {
		s.within, rivals = make([]bool, len(v.inv.Devices)), v.ledger.Members(parent)
		for _, at := range v.locator.Positions(parent) {
			s.within[at] = true
		}
	}
	s.usage, v.scopes[parent] = v.locator.Survey(rivals), s
	return s
}

// PolicyAllows says of each device of the inventory whether policy.allowed lets it be
// handed out. A GPU's MIG instances are allowed with it.
func PolicyAllows(cfg *config.Config, inv devices.Inventory) []bool {
	return listed(cfg.AllowedDevices(), inv)
}

// Reserved says of each device of the inventory whether allocation.reserved keeps it from counts.
func Reserved(cfg *config.Config, inv devices.Inventory) []bool {
	return listed(cfg.ReservedDevices(), inv)
}

func listed(list devices.Request, inv devices.Inventory) []bool {
	kinds, named := map[devices.Kind]bool{}, map[devices.Key]bool{}
	for _, item := range list {
		if item.All {
			kinds[item.Kind] = true
			continue
		}
		matched, _ := inv.Match(item)
		for _, device := range matched {
			named[device.Key()] = true
		}
	}
	found := make([]bool, len(inv.Devices))
	for at, device := range inv.Devices {
		found[at] = kinds[device.Kind] || named[device.Key()] || named[device.PhysicalKey()]
	}
	return found
}

// match returns the positions of the devices that an item names.
func (v *view) match(item devices.Item) (positions []int, complete bool) {
	matched, complete := v.inv.Match(item) // in the inventory's order
	for at := 0; len(positions) < len(matched); at++ {
		if v.inv.Devices[at].Key() == matched[len(positions)].Key() {
			positions = append(positions, at)
		}
	}
	return positions, complete
}

// overlapping lists a device together with its MIG instances, or with its GPU. Instances follow their GPU in the inventory.
func (v *view) overlapping(at int) []int {
	positions, list := []int{at}, v.inv.Devices
	if list[at].Slice != nil {
		if gpu := slices.IndexFunc(list, func(d devices.Device) bool { return d.Key() == list[at].PhysicalKey() }); gpu >= 0 {
			positions = append(positions, gpu)
		}
		return positions
	}
	for next := at + 1; next < len(list) && list[next].Slice != nil; next++ {
		positions = append(positions, next)
	}
	return positions
}

// partitioned reports whether a GPU has MIG instances.
func (v *view) partitioned(at int) bool {
	return v.inv.Devices[at].Slice == nil && at+1 < len(v.inv.Devices) && v.inv.Devices[at+1].Slice != nil
}

func (v *view) hasRealGPU() bool {
	return slices.ContainsFunc(v.inv.Devices, func(d devices.Device) bool { return d.Kind == devices.GPU && !d.Integrated })
}

// stat returns the device with its nodes as they are now. It reads them only once.
func (v *view) stat(at int) devices.Device {
	if _, done := v.statCache[at]; !done {
		v.statCache[at] = v.inv.Devices[at].Stat()
	}
	return v.statCache[at]
}

func (v *view) unusable(at int) bool { return !v.stat(at).Usable }

func without(positions []int, unwanted func(at int) bool) []int {
	return slices.DeleteFunc(slices.Clone(positions), unwanted)
}

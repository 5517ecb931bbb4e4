// Package status reports who has which device, as plain values.
package status

import (
	"slices"
	"time"

	"accelgate/config"
	"accelgate/devices"
	"accelgate/internal/grant"
	"accelgate/internal/grant/lease"
)

// Report is the output of `accelgate status --json`.
type Report struct {
	Leases  []*Lease `json:"leases"`
	Queue   []*Lease `json:"queue"`
	Devices []Device `json:"devices"`
}

// Lease is a holder, or a waiter in the queue.
type Lease struct {
	Container string    `json:"container"`
	User      string    `json:"user"`
	Command   string    `json:"command"`
	Request   string    `json:"request"`
	Exclusive bool      `json:"exclusive"`
	Stopping  bool      `json:"stopping"`
	Since     time.Time `json:"since"`
	Devices   []Held    `json:"devices,omitempty"`
}

// Name identifies a device.
type Name struct {
	Kind  devices.Kind `json:"kind"`
	Index int          `json:"index"`
	Slice *int         `json:"slice,omitempty"`
	ID    string       `json:"id"`
}

func nameOf(d devices.Device) Name { return Name{d.Kind, d.Index, d.Slice, d.ID} }

func (n Name) String() string {
	return devices.Device{Kind: n.Kind, Index: n.Index, Slice: n.Slice}.String()
}

// Held is one device of a lease.
type Held struct {
	Name
	Exclusive bool `json:"exclusive"`
}

// State is the first of these that is true of a device.
type State string

// The states. Missing is for a device that is drained or held, but is no longer found.
const (
	Missing   State = "missing"
	Drained   State = "drained"
	Unusable  State = "unusable"
	Exclusive State = "exclusive"
	Shared    State = "shared"
	Forbidden State = "forbidden"
	Free      State = "free"
)

// Device is one device, and who is on it.
type Device struct {
	Name
	State   State        `json:"state"`
	Problem string       `json:"problem,omitempty"`
	Drain   *lease.Drain `json:"drain,omitempty"`
	// Unleased are the processes that have the device open but belong to no lease on it.
	Unleased []Process `json:"unleased,omitempty"`
	// Holders include those of a GPU's MIG instances, and of a MIG instance's GPU.
	Holders []*Lease `json:"-"`
}

// Gather reads the ledger, the drains and /proc. It changes nothing, and any
// user may call it; but only root sees the open files of others' processes.
func Gather(cfg *config.Config, inv devices.Inventory) (Report, error) {
	ledger, err := lease.Read(cfg)
	if err != nil {
		return Report{}, err
	}
	drains, err := lease.Drains(cfg)
	if err != nil {
		return Report{}, err
	}
	list, allowed := inv.Stat().Devices, grant.PolicyAllows(cfg, inv)
	locator, live := lease.NewLocator(list), ledger.Live()
	report := Report{Leases: []*Lease{}, Queue: []*Lease{}, Devices: make([]Device, len(list))}
	shown := map[*lease.Lease]*Lease{}
	for _, held := range live {
		shown[held] = report.addLease(held, locator, list)
	}
	for _, waiter := range ledger.Queue() {
		report.Queue = append(report.Queue, describe(waiter))
	}
	usage, users := locator.Survey(live), findUsers(list)
	for at, device := range list {
		row, holders := Device{Name: nameOf(device), Problem: device.Problem}, usage.Holders(at)
		for _, holder := range holders {
			row.Holders = append(row.Holders, shown[holder])
		}
		for _, pid := range users[at] {
			if !slices.ContainsFunc(holders, func(l *lease.Lease) bool { return l.Includes(pid) }) {
				row.Unleased = append(row.Unleased, describeProcess(pid))
			}
		}
		if drain, drained := drains.Of(device); drained {
			row.Drain = &drain
		}
		row.State = row.state(usage.Owner(at) != nil, allowed[at])
		report.Devices[at] = row
	}
	for _, drain := range drains {
		if !slices.ContainsFunc(list, drain.Is) {
			report.Devices = append(report.Devices, Device{Name: nameOf(drain.Device()), State: Missing, Drain: &drain})
		}
	}
	return report, nil
}

func (d Device) state(owned, allowed bool) State {
	switch {
	case d.Drain != nil:
		return Drained
	case d.Problem != "":
		return Unusable
	case owned:
		return Exclusive
	case len(d.Holders) > 0:
		return Shared
	case !allowed:
		return Forbidden
	}
	return Free
}

func describe(l *lease.Lease) *Lease {
	return &Lease{
		Container: l.Container, User: l.User, Command: l.Command, Request: l.Request,
		Exclusive: l.Exclusive(), Since: l.Since.UTC().Truncate(time.Second),
	}
}

// addLease names the lease's devices as they are called now.
func (r *Report) addLease(held *lease.Lease, locator lease.Locator, list []devices.Device) *Lease {
	shown := describe(held)
	shown.Stopping = held.Stopping()
	for ref := range held.Refs() {
		positions := locator.Find(ref)
		for _, at := range positions {
			shown.Devices = append(shown.Devices, Held{nameOf(list[at]), ref.Exclusive})
		}
		if then, err := devices.ParseRequest(ref.Name); len(positions) == 0 && err == nil && len(then) == 1 {
			name := Name{Kind: then[0].Kind, Index: then[0].First, Slice: then[0].Slice}
			shown.Devices = append(shown.Devices, Held{name, ref.Exclusive})
			r.Devices = append(r.Devices, Device{Name: name, State: Missing, Holders: []*Lease{shown}})
		}
	}
	r.Leases = append(r.Leases, shown)
	return shown
}

// Package status reports who has which device, as plain values.
package status

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"time"

	"accelgate/config"
	"accelgate/devices"
	"accelgate/internal/grant"
	"accelgate/internal/grant/lease"
	"accelgate/internal/grant/openers"
	"accelgate/internal/inventory/discovery"
	"accelgate/internal/sys/proc"
)

// Report is the output of `accelgate status --json`.
type Report struct {
	Leases  []*Lease `json:"leases"`
	Queue   []*Lease `json:"queue"`
	Devices []Device `json:"devices"`
	// Warnings say what makes the report less than certain.
	Warnings []string `json:"warnings,omitempty"`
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

	// Type is run, hold, container, yarn, kubernetes or slurm. Engine is what started a container.
	Type      lease.Type `json:"type"`
	Engine    string     `json:"engine"`
	Name      string     `json:"name,omitempty"`
	Namespace string     `json:"namespace,omitempty"`
	Pod       string     `json:"pod,omitempty"`
	// Owner is empty if nobody knows it. User is then the uid inside the container.
	Owner string `json:"owner,omitempty"`
	Pid   int    `json:"pid,omitempty"`
	// Seconds is how long it has held its devices, or has waited.
	Seconds    int64  `json:"seconds"`
	ShareBytes uint64 `json:"share_bytes,omitempty"`
	// Joins is the container field of the lease that this one is a member of.
	Joins string `json:"joins,omitempty"`
	// Kept is set if the holder has ended, and its devices are kept for its restart.
	Kept bool `json:"kept,omitempty"`
	// Unseen is set if the holder's cgroup cannot be seen from here, so that it may have ended.
	Unseen bool `json:"unseen,omitempty"`
	// Idle is set if none of its devices is doing any work.
	Idle bool `json:"idle"`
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
	Queued    State = "queued" // nobody holds it, but it is kept for a waiter
	Free      State = "free"
)

// Device is one device, and who is on it.
type Device struct {
	Name
	State   State        `json:"state"`
	Problem string       `json:"problem,omitempty"`
	Drain   *lease.Drain `json:"drain,omitempty"`
	// Reserved is set for a device in allocation.reserved.
	Reserved bool `json:"reserved,omitempty"`
	devices.Activity
	// Unleased are the processes that have the device open but belong to no lease on it.
	Unleased []Process `json:"unleased,omitempty"`
	// Holders include those of a GPU's MIG instances, and of a MIG instance's GPU.
	Holders []*Lease `json:"-"`
}

// Gather reads the ledger, the drains and /proc. It changes nothing, and any
// user may call it; but only root sees the open files of others' processes.
func Gather(cfg *config.Config, inv devices.Inventory) (Report, error) {
	return gather(cfg, inv, nil, func([]*lease.Lease) map[string]Container { return nil })
}

// GatherAndAsk is Gather, but also asks the vendors how busy the devices are, and the engines what their containers are called.
func GatherAndAsk(ctx context.Context, cfg *config.Config, inv devices.Inventory) (Report, error) {
	return gather(cfg, inv, discovery.Activity(ctx, cfg, inv), func(live []*lease.Lease) map[string]Container { return AskEngines(ctx, live) })
}

func gather(cfg *config.Config, inv devices.Inventory, activity map[string]devices.Activity,
	askEngines func([]*lease.Lease) map[string]Container,
) (Report, error) {
	ledger, err := lease.Read(cfg)
	if err != nil {
		return Report{}, err
	}
	drains, err := lease.Drains(cfg)
	if err != nil {
		return Report{}, err
	}
	queued, err := grant.KeptForQueue(cfg, inv, ledger)
	if err != nil {
		return Report{}, err
	}
	list, allowed, reserved := inv.Stat().Devices, grant.PolicyAllows(cfg, inv), grant.Reserved(cfg, inv)
	locator, live := lease.NewLocator(list), ledger.Live()
	report := Report{Leases: []*Lease{}, Queue: []*Lease{}, Devices: make([]Device, len(list))}
	shown, known := map[*lease.Lease]*Lease{}, askEngines(live)
	for _, held := range live {
		shown[held] = report.addLease(held, locator, list)
		shown[held].complete(known[held.Container], ledger.Find(held.Parent()))
	}
	for _, waiter := range ledger.Queue() {
		report.Queue = append(report.Queue, describe(waiter))
	}
	report.warn(ledger)
	usage, users := locator.Survey(live), openers.Find(context.Background(), list, nil)
	for at, device := range list {
		row, holders := Device{Name: nameOf(device), Problem: device.Problem}, usage.Holders(at)
		row.Reserved = reserved[at]
		if device.Slice == nil {
			row.Activity = activity[device.PCI]
		}
		for _, holder := range holders {
			row.Holders = append(row.Holders, shown[holder])
			if slices.Contains(locator.Positions(holder), at) {
				shown[holder].Idle = shown[holder].Idle && isIdle(row.Activity, users[at])
			}
		}
		for _, pid := range users[at] {
			if !slices.ContainsFunc(holders, func(l *lease.Lease) bool { return l.Includes(pid) }) {
				row.Unleased = append(row.Unleased, describeProcess(pid))
			}
		}
		if drain, drained := drains.Of(device); drained {
			row.Drain = &drain
		}
		row.State = row.state(usage.Owner(at) != nil, allowed[at], queued[at])
		report.Devices[at] = row
	}
	for _, drain := range drains {
		if !slices.ContainsFunc(list, drain.Is) {
			report.Devices = append(report.Devices, Device{Name: nameOf(drain.Device()), State: Missing, Drain: &drain})
		}
	}
	return report, nil
}

// isIdle goes by the vendor's figure. Without one, a device is idle if no process has it open, which only root can tell.
func isIdle(activity devices.Activity, users []int) bool {
	if activity.UtilizationPercent != nil {
		return *activity.UtilizationPercent == 0
	}
	return len(users) == 0 && proc.HostRoot()
}

func (r *Report) warn(ledger *lease.Ledger) {
	if ledger.Rebuilt != nil {
		r.Warnings = append(r.Warnings, fmt.Sprintf("the ledger of leases cannot be used (%v), so these are from the journal; "+
			"the next start saves them again", ledger.Rebuilt))
	}
	if slices.ContainsFunc(r.Leases, func(l *Lease) bool { return l.Unseen }) {
		r.Warnings = append(r.Warnings, "some holders' cgroups cannot be seen from here, so they count as alive; run this on the host")
	}
}

func (d Device) state(owned, allowed, queued bool) State {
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
	case queued:
		return Queued
	}
	return Free
}

func describe(l *lease.Lease) *Lease {
	process, _ := l.Process()
	return &Lease{
		Container: l.Container, User: l.Account(), Command: l.Command, Request: l.Request,
		Exclusive: l.Exclusive(), Since: l.Since.UTC().Truncate(time.Second), Seconds: int64(time.Since(l.Since).Seconds()),
		Type: l.Type, Engine: engineOf(l), Name: l.Name, Namespace: l.Namespace, Pod: l.Pod, Owner: l.Owner, ShareBytes: l.Share,
		Pid: process.Pid,
	}
}

// complete adds what the holder's engine knows, and the lease that it has joined, which may be nil.
func (l *Lease) complete(container Container, parent *lease.Lease) {
	l.Name, l.Owner = cmp.Or(l.Name, container.Name), cmp.Or(l.Owner, container.Owner)
	if l.User = cmp.Or(l.Owner, l.User); parent != nil {
		l.Joins = parent.Container
	}
}

// addLease names the lease's devices as they are called now.
func (r *Report) addLease(held *lease.Lease, locator lease.Locator, list []devices.Device) *Lease {
	shown := describe(held)
	shown.Stopping, shown.Kept, shown.Unseen, shown.Idle = held.Stopping(), held.Kept(), held.Unseen(), true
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

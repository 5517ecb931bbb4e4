// Package grant turns a request into devices. It applies policy.allowed, drains
// and leases, and says why when the answer is no.
//
// Granted devices come back in the inventory's order, with their nodes' current
// numbers (see devices.Device.Stat). Grants are written to the audit log here.
// Refusals are not, because pipeline.Admit may try again; it logs the last one.
package grant

import (
	"fmt"
	"slices"

	"accelgate/config"
	"accelgate/devices"
	"accelgate/internal/grant/lease"
)

// Take leases the devices of a request to the holder, replacing any earlier lease
// with the same key. A count request that would fit once stopping containers have
// exited waits for them, up to allocation.release_wait.
func Take(cfg *config.Config, inv devices.Inventory, request devices.Request, holder lease.Holder) ([]devices.Device, error) {
	return (&attempt{cfg: cfg, inv: inv, request: request, holder: holder}).takeWithRetry()
}

// TakeMore is Take, but adds to the holder's live lease instead of replacing it.
func TakeMore(cfg *config.Config, inv devices.Inventory, request devices.Request, holder lease.Holder) ([]devices.Device, error) {
	return (&attempt{cfg: cfg, inv: inv, request: request, holder: holder, extends: true}).takeWithRetry()
}

// Preview returns what Take would grant now. It takes nothing, and needs no root.
func Preview(cfg *config.Config, inv devices.Inventory, request devices.Request) ([]devices.Device, error) {
	ledger, err := lease.Read(cfg)
	if err != nil {
		return nil, err
	}
	a := attempt{cfg: cfg, inv: inv, request: request}
	a.findOpened()
	return a.preview(ledger)
}

// Rootless resolves a request for a rootless engine, which cannot write the ledger and takes no lease.
func Rootless(cfg *config.Config, inv devices.Inventory, request devices.Request) ([]devices.Device, error) {
	if slices.ContainsFunc(request, func(item devices.Item) bool { return markFor(item) != shared || item.Qualifiers.Keep > 0 }) {
		return nil, fmt.Errorf("request %q: a rootless engine has no device cgroup and no shared ledger, "+
			"so it cannot hold devices exclusively; ask by index, as in gpu=0", request)
	}
	return (&attempt{cfg: cfg, inv: inv, request: request}).preview(&lease.Ledger{})
}

// Describe resolves a request for a CDI spec, which is used long after it is written. So it ignores
// leases, and the drain of a named device: the spec's hook checks both when a container starts.
func Describe(cfg *config.Config, inv devices.Inventory, request devices.Request) ([]devices.Device, error) {
	v, err := newView(cfg, inv, &lease.Ledger{})
	if err != nil {
		return nil, err
	}
	if !slices.ContainsFunc(request, func(item devices.Item) bool { return item.All }) {
		v.drains = nil
	}
	r := v.resolver(lease.Holder{}, nil)
	if r.resolve(request) != nil {
		return nil, nil //nolint:nilerr // the name stays in the spec with no node, so that the hook can say why
	}
	return r.granted(), nil
}

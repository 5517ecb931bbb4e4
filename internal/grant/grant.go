// Package grant turns a request into devices. It applies policy.allowed, drains
// and leases, and says why when the answer is no.
//
// Granted devices come back in the inventory's order, with their nodes' current
// numbers (see devices.Device.Stat). Grants are written to the audit log here.
// Refusals are not, because pipeline.Admit may try again; it logs the last one.
package grant

import (
	"errors"
	"fmt"
	"slices"
	"time"

	"accelgate/config"
	"accelgate/devices"
	"accelgate/internal/grant/lease"
)

const releasePoll = 20 * time.Millisecond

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
	if len(request) == 0 {
		return nil, nil
	}
	ledger, err := lease.Read(cfg)
	if err != nil {
		return nil, err
	}
	return preview(cfg, inv, request, ledger)
}

// Rootless resolves a request for a rootless engine, which cannot write the ledger and takes no lease.
func Rootless(cfg *config.Config, inv devices.Inventory, request devices.Request) ([]devices.Device, error) {
	if request.Counts() {
		return nil, fmt.Errorf("request %q: a rootless engine has no device cgroup and no shared ledger, "+
			"so it cannot hold devices exclusively; ask by index, as in gpu=0", request)
	}
	return preview(cfg, inv, request, &lease.Ledger{})
}

// Describe resolves a request for a CDI spec, which is used long after it is written. So it ignores
// leases, and the drain of a named device: the spec's hook checks both when a container starts.
func Describe(cfg *config.Config, inv devices.Inventory, request devices.Request) ([]devices.Device, error) {
	r, err := newResolver(cfg, inv, &lease.Ledger{}, "")
	if err != nil {
		return nil, err
	}
	if !slices.ContainsFunc(request, func(item devices.Item) bool { return item.All }) {
		r.drains = nil
	}
	if r.resolve(request) != nil {
		return nil, nil //nolint:nilerr // the name stays in the spec with no node, so that the hook can say why
	}
	return r.marked(shared), nil
}

func preview(cfg *config.Config, inv devices.Inventory, request devices.Request, ledger *lease.Ledger) ([]devices.Device, error) {
	r, err := newResolver(cfg, inv, ledger, "")
	if err == nil {
		err = r.resolve(request)
	}
	if err != nil {
		return nil, err
	}
	return r.marked(shared, exclusive), nil
}

// attempt is one holder's attempt to lease the devices of a request.
type attempt struct {
	cfg     *config.Config
	inv     devices.Inventory
	request devices.Request
	holder  lease.Holder

	extends, queues bool
	assignment      *Assignment // nil unless a scheduler chose the devices
	skipped         []error     // why optional devices of the assignment were left out
}

// takeWithRetry repeats take for as long as only stopping workloads are in the way.
func (a *attempt) takeWithRetry() ([]devices.Device, error) {
	if len(a.request) == 0 {
		return nil, nil
	}
	timeout := a.cfg.Allocation.ReleaseWait.Duration
	for begun := time.Now(); ; time.Sleep(releasePoll) {
		granted, err := a.take()
		if busy, ok := errors.AsType[*busyError](err); ok && busy.transient && timeout > 0 {
			if time.Since(begun) < timeout {
				continue
			}
			err = fmt.Errorf("after %s (allocation.release_wait): %w", timeout, err)
		}
		return granted, err
	}
}

// take resolves the request and records the result, in one update of the ledger.
func (a *attempt) take() (granted []devices.Device, err error) {
	var refusal error
	stored := storedRequest(a.inv, a.request)
	err = lease.Update(a.cfg, func(ledger *lease.Ledger) error {
		granted = nil
		mine, err := a.begin(ledger, stored)
		if err != nil {
			return err
		}
		r, err := newResolver(a.cfg, a.inv, ledger, a.holder.Key)
		if err != nil {
			return err
		}
		r.queues = a.queues
		if a.assignment != nil {
			a.skipped, refusal = r.resolveAssigned(a.assignment)
		} else {
			refusal = r.resolve(a.request)
		}
		if _, busy := errors.AsType[*busyError](refusal); busy && a.queues {
			return ledger.Enqueue(mine, r.marked(shared, awaited))
		} else if refusal != nil {
			return refusal
		}
		if granted = r.marked(shared, exclusive); len(granted) > 0 {
			ledger.Grant(mine, r.marked(exclusive), r.marked(shared))
		}
		return nil
	})
	if err != nil {
		return nil, err
	}
	return granted, refusal
}

// begin starts the holder's new lease, and deals with any earlier lease that has the same key.
func (a *attempt) begin(ledger *lease.Ledger, request string) (*lease.Lease, error) {
	mine, err := ledger.Begin(a.holder, request)
	switch {
	case err != nil:
	case a.extends:
		ledger.Extend(mine)
	case a.assignment != nil:
		ledger.End(mine.Key)
	default:
		err = ledger.Supersede(mine)
	}
	return mine, err
}

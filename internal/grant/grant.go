// Package grant turns a request into devices. It applies policy.allowed, drains
// and leases, and says why when the answer is no.
//
// An inventory need not be Examined: the devices that come back are, and they
// are in the inventory's order. Grants are audited here. A caller may try again
// after a refusal, so it hands the last one to lease.Refused itself.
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

// Take leases the devices of a request to the holder, in place of its key's
// earlier lease. A count that would fit once stopping containers have gone waits
// for them, up to allocation.release_wait.
func Take(cfg *config.Config, inv devices.Inventory, request devices.Request, holder lease.Holder) ([]devices.Device, error) {
	return taking{cfg: cfg, inv: inv, request: request, holder: holder}.soon()
}

// TakeMore is Take, but the live lease of the holder's key keeps its devices.
func TakeMore(cfg *config.Config, inv devices.Inventory, request devices.Request, holder lease.Holder) ([]devices.Device, error) {
	return taking{cfg: cfg, inv: inv, request: request, holder: holder, extends: true}.soon()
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

// Rootless resolves a request for an engine that has no part in the ledger.
func Rootless(cfg *config.Config, inv devices.Inventory, request devices.Request) ([]devices.Device, error) {
	if request.Counts() {
		return nil, fmt.Errorf("request %q: a rootless engine has no device cgroup and no shared ledger, "+
			"so it cannot hold devices exclusively; ask by index, as in gpu=0", request)
	}
	return preview(cfg, inv, request, &lease.Ledger{})
}

// Describe resolves a request for a CDI spec, which outlasts today's leases. It ignores the drain
// of a named device too: the spec's hook checks both when a container starts.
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

// taking is one holder's try for a request.
type taking struct {
	cfg     *config.Config
	inv     devices.Inventory
	request devices.Request
	holder  lease.Holder

	extends, queues bool
	assignment      *Assignment // nil unless a scheduler chose the devices
}

func (t taking) soon() ([]devices.Device, error) {
	if len(t.request) == 0 {
		return nil, nil
	}
	patience := t.cfg.Allocation.ReleaseWait.Duration
	for begun := time.Now(); ; time.Sleep(releasePoll) {
		granted, err := t.try()
		if busy, ok := errors.AsType[*busyError](err); ok && busy.passing && patience > 0 {
			if time.Since(begun) < patience {
				continue
			}
			err = fmt.Errorf("after %s (allocation.release_wait): %w", patience, err)
		}
		return granted, err
	}
}

// try makes one attempt under the ledger's lock.
func (t taking) try() (granted []devices.Device, err error) {
	var refusal error
	err = lease.Update(t.cfg, func(ledger *lease.Ledger) error {
		mine, err := ledger.Begin(t.holder, t.request.String())
		if err != nil {
			return err
		}
		if t.extends {
			ledger.Extend(mine)
		} else if t.assignment != nil {
			ledger.End(mine.Key)
		} else if err := ledger.Supersede(mine); err != nil {
			return err
		}
		r, err := newResolver(t.cfg, t.inv, ledger, t.holder.Key)
		if err != nil {
			return err
		}
		r.queues = t.queues
		if t.assignment != nil {
			refusal = r.resolveAssigned(t.assignment)
		} else {
			refusal = r.resolve(t.request)
		}
		if _, busy := errors.AsType[*busyError](refusal); busy && t.queues {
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

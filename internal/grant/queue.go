package grant

import (
	"context"
	"errors"
	"fmt"
	"time"

	"accelgate/config"
	"accelgate/devices"
	"accelgate/internal/grant/lease"
)

// Waiters further back poll less often, so that a long queue stays cheap.
const (
	queuePoll        = 50 * time.Millisecond
	slowestQueuePoll = 2 * time.Second
)

// Queue is Take, but waits for busy devices until ctx ends, first come first served.
// It calls report, if set, each time that the reason for waiting changes; report must
// not block. A request that no release could satisfy is refused at once. The holder needs a Pid.
func Queue(ctx context.Context, cfg *config.Config, inv devices.Inventory, request devices.Request,
	holder lease.Holder, report func(reason string),
) ([]devices.Device, error) {
	if len(request) == 0 {
		return nil, nil
	}
	waiter := attempt{cfg: cfg, inv: inv, request: request, holder: holder, queues: true}
	granted, err := waiter.takeInTurn(ctx, report)
	if err != nil {
		// If this fails, the waiter still leaves the queue when its process exits.
		_ = lease.Update(cfg, func(ledger *lease.Ledger) error {
			ledger.Dequeue(holder.Key)
			return nil
		})
	}
	return granted, err
}

func (a *attempt) takeInTurn(ctx context.Context, report func(reason string)) ([]devices.Device, error) {
	granted, err := a.take()
	for reported := ""; ; {
		busy, ok := errors.AsType[*busyError](err)
		if !ok {
			return granted, err
		}
		if busy.reason != reported && report != nil {
			report(busy.reason)
		}
		reported = busy.reason
		select {
		case <-ctx.Done():
			busy.fix = "try again later, or wait longer"
			return nil, fmt.Errorf("gave up waiting (%w): %w", context.Cause(ctx), busy)
		case <-time.After(min(queuePoll*time.Duration(1+busy.ahead), slowestQueuePoll)):
		}
		if err = a.peek(); err == nil {
			granted, err = a.take()
		}
	}
}

// peek resolves a queued request without the ledger's lock, so that waiting never holds up others.
// It returns nil if take is worth trying.
func (a *attempt) peek() error {
	ledger, err := lease.Read(a.cfg)
	if err != nil || !ledger.Queued(a.holder.Key) {
		return err
	}
	r, err := newResolver(a.cfg, a.inv, ledger, a.holder.Key)
	if err != nil {
		return err
	}
	r.queues = true
	return r.resolve(a.request)
}

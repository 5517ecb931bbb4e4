package grant

import (
	"context"
	"errors"
	"fmt"
	"os"
	"runtime"
	"syscall"
	"time"

	"accelgate/config"
	"accelgate/devices"
	"accelgate/internal/grant/lease"
)

// Those further back look less often, so that a long queue stays cheap.
const (
	queuePoll        = 50 * time.Millisecond
	slowestQueuePoll = 2 * time.Second
)

// Queue is Take that waits its turn, first come first served, until ctx ends.
// waiting hears what it waits for, each time that changes. A request that no
// release could satisfy is refused at once. The holder needs a Pid.
// A signal on suspend stops the process, at a moment when it has no lock.
func Queue(ctx context.Context, cfg *config.Config, inv devices.Inventory, request devices.Request,
	holder lease.Holder, waiting func(reason string), suspend <-chan os.Signal,
) ([]devices.Device, error) {
	if len(request) == 0 {
		return nil, nil
	}
	granted, err := (&attempt{cfg: cfg, inv: inv, request: request, holder: holder, queues: true}).inTurn(ctx, waiting, suspend)
	if err != nil {
		// If this fails, the place still ends with the holder's process.
		_ = lease.Update(cfg, func(ledger *lease.Ledger) error {
			ledger.Dequeue(holder.Key)
			return nil
		})
	}
	return granted, err
}

func (a *attempt) inTurn(ctx context.Context, waiting func(reason string), suspend <-chan os.Signal) ([]devices.Device, error) {
	for told := ""; ; {
		granted, err := a.take()
		busy, ok := errors.AsType[*busyError](err)
		if !ok {
			return granted, err
		}
		if busy.reason != told && waiting != nil {
			waiting(busy.reason)
		}
		told = busy.reason
		select {
		case <-ctx.Done():
			busy.fix = "try again later, or wait longer"
			return nil, fmt.Errorf("gave up waiting (%w): %w", context.Cause(ctx), busy)
		case <-suspend:
			stopHere()
		case <-time.After(min(queuePoll*time.Duration(1+busy.ahead), slowestQueuePoll)):
		}
	}
}

// stopHere signals its own thread. A signal to the process may go to another
// thread, and this one would run on for a moment, long enough to take the lock.
func stopHere() {
	runtime.LockOSThread()
	defer runtime.UnlockOSThread()
	_ = syscall.Tgkill(os.Getpid(), syscall.Gettid(), syscall.SIGSTOP) // a process may always signal itself
}

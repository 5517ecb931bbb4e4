package grant

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"time"

	"golang.org/x/sys/unix"

	"accelgate/config"
	"accelgate/devices"
	"accelgate/internal/grant/lease"
)

// Wait is how a workload waits in the queue.
type Wait struct {
	Context context.Context
	// Report, if set, is told why the workload waits: when it joins the queue, and when a fault holds it up. It must not block.
	Report func(reason string)
	// Check, if set, is called once the workload has to wait. Its error ends the wait.
	Check func() error
	// Reload returns the config and the inventory as they are now. With rediscover, it does not trust the cache.
	Reload func(rediscover bool) (*config.Config, devices.Inventory, error)
}

// Admitted is the devices that a waiter got, and the config and inventory of that moment.
type Admitted struct {
	Config    *config.Config
	Inventory devices.Inventory
	Devices   []devices.Device
}

// Queue is Take, but waits for busy devices until the context ends. A request that no release
// could satisfy is refused at once. The holder needs a Pid.
func Queue(cfg *config.Config, inv devices.Inventory, request devices.Request, holder lease.Holder, wait Wait) (Admitted, error) {
	w := waiter{Wait: wait, sleeper: newSleeper()}
	defer w.sleeper.close()
	w.attempt = attempt{cfg: cfg, inv: inv, request: request, holder: holder, queuedSince: time.Now()}
	granted, err := w.take()
	if busy, waits := errors.AsType[*busyError](err); waits {
		if granted, err = w.takeInTurn(busy); err != nil {
			// If this fails, the waiter still leaves the queue when its process exits.
			_ = lease.Update(w.cfg, func(ledger *lease.Ledger) error {
				ledger.Dequeue(holder.Key)
				return nil
			})
		}
	}
	return Admitted{w.cfg, w.inv, granted}, err
}

// waiter is an attempt that has a place in the queue.
type waiter struct {
	attempt
	Wait
	sleeper *sleeper
}

// faultError is a failure that may pass, such as a full disk or a typo in the config. It costs a waiter nothing but time.
type faultError struct{ error }

func (e faultError) Unwrap() error { return e.error }

func (w *waiter) takeInTurn(busy *busyError) ([]devices.Device, error) {
	if w.Check != nil {
		if err := w.Check(); err != nil {
			return nil, err
		}
	}
	reported := ""
	report := func(reason string) {
		if reason != reported && w.Report != nil {
			w.Report(reason)
		}
		reported = reason
	}
	report(busy.reason)
	for {
		granted, err := w.look(false)
		if errors.Is(err, ErrUnavailable) {
			granted, err = w.look(true)
		}
		if fault, passing := errors.AsType[faultError](err); passing {
			report(fault.Error())
			w.sleeper.retrySoon()
		} else if now, waits := errors.AsType[*busyError](err); waits {
			busy = now
		} else {
			return granted, err
		}
		if !w.sleeper.sleep(w.Context, w.cfg) {
			busy.fix = "try again later, or wait longer"
			return nil, fmt.Errorf("gave up waiting (%w): %w", context.Cause(w.Context), busy)
		}
	}
}

// look takes the devices if it is the waiter's turn, and otherwise says what to sleep on. Until its turn
// has come it takes no lock, so that a waiter that is stopped holds up nobody.
func (w *waiter) look(rediscover bool) ([]devices.Device, error) {
	cfg, inv, err := w.Reload(rediscover)
	if err != nil {
		return nil, faultError{err}
	}
	w.cfg, w.inv = cfg, inv
	stamp := stampOf(cfg)
	ledger, err := lease.Read(cfg)
	if err != nil {
		return nil, faultError{err}
	}
	if ledger.Waiter(w.holder.Key) == nil { // the ledger was lost
		w.sleeper.wakeLastSeen()
	} else if _, err := w.resolve(ledger); err != nil {
		if _, waits := errors.AsType[*busyError](err); waits {
			w.watch(ledger, stamp)
		}
		return nil, asFault(err)
	}
	granted, err := w.take()
	w.sleeper.retrySoon() // in case another workload was quicker
	return granted, asFault(err)
}

// watch arranges what wakes the waiter next. The first running waiter watches for all: it wakes those whose
// turn has come, and sleeps until a holder ends. The others sleep until they are woken.
func (w *waiter) watch(ledger *lease.Ledger, stamp ledgerStamp) {
	if !w.sleeper.follow(ledger, w.holder.Key, stamp) {
		return
	}
	if v, err := newView(w.cfg, w.inv, ledger); err == nil {
		for _, ready := range v.serve("") {
			if ready.Key != w.holder.Key {
				ready.Wake()
			}
		}
	}
	_ = ledger.Tidy(w.cfg) // it only makes the log say sooner that a holder has ended
}

// asFault marks the errors of files and locks. All others are refusals.
func asFault(err error) error {
	_, fromFile := errors.AsType[*fs.PathError](err)
	_, fromKernel := errors.AsType[unix.Errno](err)
	if fromFile || fromKernel || errors.Is(err, lease.ErrLocked) || errors.Is(err, lease.ErrUnreadable) {
		return faultError{err}
	}
	return err
}

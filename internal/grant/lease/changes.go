package lease

import (
	"errors"
	"fmt"
	"os"
	"slices"

	"accelgate/config"
	"accelgate/devices"
)

// ErrHeld matches a refusal because another workload has the device to itself.
var ErrHeld = errors.New("held exclusively")

// HeldError is the refusal of a device that the owner holds exclusively.
func HeldError(device devices.Device, owner *Lease) error {
	return fmt.Errorf("%s is %w by %s; stop it, or ask for %s:1 to get a free one", device, ErrHeld, owner, device.Kind)
}

// Move ties a lease to the container's own process and cgroup. It fails if the
// lease has ended, since its devices may be another's by now.
func Move(cfg *config.Config, key string, pid int, cgroup string) error {
	return Update(cfg, func(ledger *Ledger) error {
		lease := ledger.find(key)
		if lease == nil {
			return fmt.Errorf("the lease of %q ended before its container began; start the container again", key)
		}
		return lease.bind(pid, cgroup)
	})
}

// Served returns the request of the key's lease, if that is alive and already tied to the process.
func Served(cfg *config.Config, key string, pid int) (request string, err error) {
	ledger, err := Read(cfg)
	if err != nil {
		return "", err
	}
	if lease := ledger.find(key); lease != nil && lease.Pid == pid && lease.processLives() {
		return lease.Request, nil
	}
	return "", nil
}

// MarkStopping notes that a holder was told to stop, so that count requests
// wait for its devices. One that has ended is released.
func MarkStopping(cfg *config.Config, key string) error {
	return visit(cfg, func(l *Lease) bool { return l.answersTo(key) }, func(lease *Lease) {
		if lease.Alive() {
			lease.signaled, lease.line = uptime(), ""
		}
	})
}

// Release drops a lease whose holder is dead, or is the caller with nothing left
// in its cgroup. The devices are free without it; the audit log hears sooner.
func Release(cfg *config.Config, key string) error {
	return visit(cfg, func(l *Lease) bool { return l.answersTo(key) }, func(lease *Lease) {
		if lease.Alive() && lease.Pid == os.Getpid() && !lease.cgroupLives() {
			lease.state = dead
		}
	})
}

// Sweep drops the dead leases on a key or a cgroup. Called before a container
// that asks for nothing is created there, it keeps that from reviving them.
func Sweep(cfg *config.Config, key, cgroup string) error {
	return visit(cfg,
		func(l *Lease) bool { return l.answersTo(key) || cgroup != "" && l.Cgroup == cgroup },
		func(lease *Lease) { lease.Alive() })
}

// visit changes the leases that match, and takes no lock when none does.
func visit(cfg *config.Config, matches func(*Lease) bool, change func(*Lease)) error {
	if ledger, err := Read(cfg); err != nil || !slices.ContainsFunc(ledger.held, matches) {
		return err
	}
	return Update(cfg, func(ledger *Ledger) error {
		for _, lease := range ledger.held {
			if matches(lease) {
				change(lease)
			}
		}
		return nil
	})
}

package lease

import (
	"errors"
	"fmt"
	"os"
	"slices"

	"accelgate/config"
)

// Move ties a lease to the container's own process and cgroup. It fails if the
// lease has ended, since its devices may be another's by now.
func Move(cfg *config.Config, key string, pid int, cgroup string) error {
	return Update(cfg, func(ledger *Ledger) error {
		lease := ledger.Find(key)
		if lease == nil {
			return fmt.Errorf("the lease of %q ended before its container began; start the container again", key)
		}
		return lease.bind(pid, cgroup)
	})
}

// TiedTo returns the key's lease if it is alive and already tied to the process, and otherwise nil.
func TiedTo(cfg *config.Config, key string, pid int) (*Lease, error) {
	ledger, err := Read(cfg)
	if err != nil {
		return nil, err
	}
	if lease := ledger.Find(key); lease != nil && lease.Pid == pid && lease.processLives() {
		return lease, nil
	}
	return nil, nil
}

// MarkStopping notes that a holder was told to stop, so that count requests
// wait for its devices. One that has ended is released.
func MarkStopping(cfg *config.Config, key string) error {
	return visit(cfg, func(l *Lease) bool { return l.answersTo(key) }, func(lease *Lease) {
		if lease.Alive() && !lease.Kept() {
			lease.signaled, lease.line = uptime(), ""
		}
	})
}

// Release drops a lease if its holder is dead, or if the holder is the caller and its
// cgroup is empty. The devices become free anyway; Release makes the audit log say so sooner.
func Release(cfg *config.Config, key string) error {
	return visit(cfg, func(l *Lease) bool { return l.answersTo(key) }, func(lease *Lease) {
		if lease.Alive() && lease.Pid == os.Getpid() && !lease.cgroupLives() {
			lease.state = dead
		}
	})
}

// Drop ends a lease that no process keeps alive: a lasting one, or one that is kept for a restart.
// An unknown key is no error. If allowed is set and refuses the lease, nothing changes.
func Drop(cfg *config.Config, key string, allowed func(*Lease) error) (refusal error) {
	err := visit(cfg, func(l *Lease) bool { return l.Key == key }, func(lease *Lease) {
		if refusal = nil; !lease.Alive() || !lease.Lasting && !lease.Kept() {
			return
		}
		if allowed != nil {
			refusal = allowed(lease)
		}
		if refusal == nil {
			lease.state = dead
		}
	})
	return errors.Join(err, refusal)
}

// Tidy saves what a reader of this ledger has found out: which holders have died, and when.
func (l *Ledger) Tidy(cfg *config.Config) error {
	var keys []string
	for _, lease := range l.held {
		if lease.state == dead || lease.ended != 0 && lease.line == "" {
			keys = append(keys, lease.Key)
		}
	}
	if len(keys) == 0 {
		return nil
	}
	return visit(cfg, func(l *Lease) bool { return slices.Contains(keys, l.Key) }, func(lease *Lease) { lease.Alive() })
}

// Sweep drops the dead leases that have the key or the cgroup. Call it before creating a
// container that asks for no device: its processes would make those leases look alive again.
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

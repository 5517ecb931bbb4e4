package lease

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"golang.org/x/sys/unix"

	"accelgate/config"
	"accelgate/internal/sys/cgroup"
	"accelgate/internal/sys/proc"
)

const (
	// StopGrace is the time between SIGTERM and SIGKILL.
	StopGrace = 10 * time.Second
	// A process that frees a GPU's memory can take seconds to die.
	killTimeout = time.Minute
	stopPoll    = 10 * time.Millisecond
)

// Stop ends holders and waiters of this ledger, and the members of their leases. It returns once they have gone.
func (l *Ledger) Stop(cfg *config.Config, targets []*Lease, reason string) error {
	if targets = slices.Clone(targets); len(targets) == 0 {
		return nil
	}
	for _, target := range targets {
		if target.IsClaim() {
			return fmt.Errorf("%s belongs to Kubernetes, which would go on using its devices; delete its pods with kubectl", target)
		} else if target.Type == Slurm {
			return fmt.Errorf("%s belongs to Slurm, which would go on using its devices; stop it with scancel", target)
		}
	}
	for _, target := range targets {
		targets = append(targets, without(living(l.Members(target)), targets)...)
	}
	logCancel(cfg, targets, reason)
	var failures error
	for _, target := range targets {
		failures = errors.Join(failures, target.terminate())
	}
	deadline := time.Now().Add(StopGrace)
	for _, target := range targets {
		failures = errors.Join(failures, target.killAfter(deadline))
	}
	var late []*Lease // members that joined while the others were stopping
	err := Update(cfg, func(ledger *Ledger) error {
		for _, target := range targets {
			ledger.Waiter(target.Key) // notes that it has ended
			if held := ledger.Find(target.Key); held != nil && held.Owner == target.Owner && (held.Lasting || held.Kept()) {
				held.state = dead
			}
		}
		for _, target := range targets {
			// The name may have passed to another user during the grace period.
			members := slices.DeleteFunc(living(ledger.Members(target)), func(m *Lease) bool { return m.Owner != target.Owner })
			late = append(late, without(members, late)...)
		}
		return nil
	})
	if err = errors.Join(failures, err); err != nil {
		return err
	}
	return new(Ledger).Stop(cfg, late, reason)
}

// StopMembers stops the workloads that have joined the key's lease, and logs that the lease itself is being stopped.
func StopMembers(cfg *config.Config, key, reason string) error {
	// Nobody may join during the grace period. If this fails, the members so far are still stopped.
	_ = visit(cfg, func(l *Lease) bool { return l.Key == key }, func(lease *Lease) { lease.tokenHash, lease.line = "", "" })
	ledger, err := Read(cfg)
	if err != nil {
		return err
	}
	parent := ledger.Find(key)
	if parent == nil {
		return nil
	}
	logCancel(cfg, []*Lease{parent}, reason)
	return ledger.Stop(cfg, living(ledger.Members(parent)), reason)
}

func without(leases, unwanted []*Lease) []*Lease {
	return slices.DeleteFunc(leases, func(l *Lease) bool { return slices.Contains(unwanted, l) })
}

// logCancel drops its failure, so that a full disk does not keep an operator from stopping a job.
func logCancel(cfg *config.Config, targets []*Lease, reason string) {
	var events []event
	for _, target := range targets {
		logged := target.event("cancel")
		logged.Reason = plain(reason, maxAuditText)
		events = append(events, logged)
	}
	_ = logOnly(cfg, auditPath(cfg), events...)
}

// terminate asks a holder to end. `accelgate run` passes the signal on to its command.
func (l *Lease) terminate() error {
	if l.Unseen() {
		return fmt.Errorf("the cgroup of %s cannot be seen from here; run this on the host", l)
	}
	if l.Type == Run && l.processLives() || !l.ownsCgroup() {
		return errors.Join(l.Signal(unix.SIGTERM), l.Signal(unix.SIGCONT))
	}
	var members []proc.ID
	_, err := cgroup.FindMember(l.Cgroup, func(pid int) bool {
		if id, err := proc.Identify(pid); err == nil {
			members = append(members, id)
		}
		return false
	})
	for _, member := range members {
		if hasMember(l.Cgroup, member.Pid) { // its pid may have been reused before it was identified
			err = errors.Join(err, member.Signal(unix.SIGTERM))
		}
	}
	return err
}

// ownsCgroup reports whether the cgroup has processes, and is still the one that the lease was tied to.
func (l *Lease) ownsCgroup() bool { return l.ended == 0 && l.cgroupLives() }

// killAfter waits for the holder to end, and kills it if it has not by the deadline.
func (l *Lease) killAfter(deadline time.Time) error {
	gone := func(by time.Time) bool {
		for {
			if _, lives := l.Process(); !lives || time.Now().After(by) {
				return !lives
			}
			time.Sleep(stopPoll)
		}
	}
	if gone(deadline) {
		return nil
	}
	// The pause process of a sandbox cleans up after its killed parent, so give it a moment.
	if l.Type == Run && l.Signal(unix.SIGKILL) == nil && gone(time.Now().Add(2*time.Second)) {
		return nil
	}
	if l.ownsCgroup() {
		if err := cgroup.KillAll(l.Cgroup, killTimeout); err != nil {
			return fmt.Errorf("%s keeps its devices until its last process ends: %w", l, err)
		}
	}
	if err := l.Signal(unix.SIGKILL); err != nil || gone(time.Now().Add(killTimeout)) {
		return err
	}
	return fmt.Errorf("%s has not ended %s after SIGKILL; look for its process %d in ps", l, killTimeout, l.Pid)
}

// Await sleeps for as long as the holder of the key's lease lives, and then saves its end.
func Await(ctx context.Context, cfg *config.Config, key string) error {
	ledger, err := Read(cfg)
	if err != nil {
		return err
	}
	if held := ledger.Find(key); held != nil {
		held = held.Detached()
		for process, lives := held.Process(); lives && ctx.Err() == nil; process, lives = held.Process() {
			process.Wait(ctx)
		}
	}
	return Release(cfg, key)
}

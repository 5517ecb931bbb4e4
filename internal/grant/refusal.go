package grant

import (
	"errors"
	"fmt"
	"slices"
	"strings"

	"accelgate/devices"
	"accelgate/internal/grant/lease"
	"accelgate/internal/text/printable"
)

// ErrUnavailable matches a refusal for a device that is unknown or unusable. The
// inventory may be out of date, so a caller can refresh it and try once more.
var ErrUnavailable = errors.New("unavailable")

const (
	// A message lists this many devices or holders, and counts the rest.
	maxListed = 16

	seeHolders = "accelgate status and the audit log name the holders"
)

type unavailableError struct{ text string }

func (e unavailableError) Error() string { return e.text }
func (unavailableError) Unwrap() error   { return ErrUnavailable }

// busyError is a refusal caused by other workloads' leases, or by the queue. A tenant reads its
// text, so the text says nothing about those workloads. Only the audit log gets Holders.
type busyError struct {
	reason, fix string
	holders     func() string // nil if only the queue is in the way
	transient   bool          // the holders are stopping, so a short wait will do
	overQuota   bool          // the owner's own leases are in the way
}

func (e *busyError) Error() string { return e.reason + "; " + e.fix + "; " + seeHolders }

// Holders implements lease.Conflict.
func (e *busyError) Holders() string {
	if e.holders == nil {
		return ""
	}
	return e.holders()
}

// obstacle is why one particular device cannot be granted.
type obstacle int

const (
	noObstacle obstacle = iota
	outsideLease
	forbidden
	drained
	unusable

	heldExclusively
	inUse // by a shared lease, which stops only a workload that needs the device exclusively
	dividedIntoShares
	memoryPromised
	queuedFor
)

// passes reports whether waiting can remove the obstacle.
func (o obstacle) passes() bool { return o >= heldExclusively }

// tryLater is the advice for busy devices.
func (r *resolver) tryLater() string {
	if r.holder.Pod != "" {
		return "the kubelet tries again; to have the scheduler find free devices, use a ResourceClaim"
	} else if r.holder.Type == lease.Container {
		return "try again later, or queue with accelgate run --wait and pass ACCELGATE_LEASE to the container"
	}
	return "try again later, or queue with accelgate run --wait"
}

// outOfService returns the obstacle that applies whoever holds the device.
func (r *resolver) outOfService(at int) obstacle {
	_, isDrained := r.drains.Of(r.inv.Devices[at])
	switch {
	case r.parent != nil && !r.within[at]:
		return outsideLease
	case r.parent == nil && !r.allowed[at]: // a lease keeps its devices, for its members too
		return forbidden
	case r.parent == nil && isDrained:
		return drained
	case r.unusable(at):
		return unusable
	}
	return noObstacle
}

// describeObstacle completes the sentence "gpu=2 is ...".
func (r *resolver) describeObstacle(at int, why obstacle) string {
	switch drain, _ := r.drains.Of(r.inv.Devices[at]); {
	case why == outsideLease:
		return "not in the lease that is joined"
	case why == dividedIntoShares:
		return "divided into shares"
	case why == memoryPromised:
		return "short of memory that is not promised to other workloads"
	case why == queuedFor:
		return fmt.Sprintf("kept for those that wait (%d ahead in the queue)", r.ahead)
	case why == forbidden:
		return "not in policy.allowed"
	case why == drained && drain.Reason == "":
		return "drained"
	case why == drained:
		return fmt.Sprintf("drained (%.200s)", printable.Line(drain.Reason))
	case why == unusable:
		return fmt.Sprintf("unusable (%.500s)", printable.Line(r.stat(at).Problem))
	case why == heldExclusively:
		return "held exclusively by another workload"
	}
	return "in use by another workload and cannot be shared"
}

// refuseNamed refuses a device that the request named.
func (r *resolver) refuseNamed(at int, why obstacle) error {
	device := r.inv.Devices[at]
	reason := fmt.Sprintf("%s is %s", device, r.describeObstacle(at, why))
	switch why {
	case outsideLease:
		return fmt.Errorf("%s, which has %s; ask for one of those", reason, joinSome(r.parent.Names(), ","))
	case queuedFor:
		return &busyError{reason: reason, fix: r.tryLater()}
	case forbidden:
		return fmt.Errorf("%s, which is %.200q; ask for one of those, or add it there", reason, r.cfg.Policy.Allowed)
	case drained:
		return fmt.Errorf("%s; ask for another, or put it back with %s", reason, r.resumeCommand(at))
	case unusable:
		return r.unavailable(device.Kind, reason)
	default:
		return &busyError{reason: reason, fix: fmt.Sprintf("ask for %s:1 to get a free one", device.Kind), holders: r.holdersOf(at)}
	}
}

// refuseAssigned refuses a device that a scheduler chose. The job's user cannot ask for another,
// so the advice is for the node's operator.
func (r *resolver) refuseAssigned(scheduler string, at int, why obstacle) error {
	reason := fmt.Sprintf("%s allocated %s, which is %s", scheduler, r.inv.Devices[at], r.describeObstacle(at, why))
	advise := func(fix string) string {
		return fmt.Sprintf("%s; the node's operator can %s, or remove it from the devices that %s schedules", reason, fix, scheduler)
	}
	switch why {
	case forbidden:
		return errors.New(advise("add it there"))
	case drained:
		return errors.New(advise("run " + r.resumeCommand(at)))
	case unusable:
		return unavailableError{advise("repair it")}
	default:
		fix := "submit the job again later, or ask the node's operator to end that workload"
		if r.holder.Type == lease.Kubernetes {
			fix = "the pod starts once the device is free; create it again to have another allocated"
		}
		return &busyError{reason: reason, fix: fix, holders: r.holdersOf(at)}
	}
}

// resumeCommand ends the drain that affects a device, which may be its GPU's or its MIG instance's.
func (r *resolver) resumeCommand(at int) string {
	drain, _ := r.drains.Of(r.inv.Devices[at])
	if now := slices.IndexFunc(r.inv.Devices, drain.Is); now >= 0 {
		return "accelgate resume " + r.inv.Devices[now].String()
	}
	return "accelgate resume " + drain.ID
}

func noun(item devices.Item) string { return strings.TrimSpace(item.Vendor + " " + string(item.Kind)) }

func (r *resolver) unknown(item devices.Item) error {
	cause := fmt.Sprintf("%.200s: no such %s", item, noun(item))
	if item.Vendor != "" && item.ID == "" {
		cause += ", counting that vendor's devices from 0"
	}
	return r.unavailable(item.Kind, cause)
}

// mismatch refuses an item whose qualifiers too few of the devices meet, and says what those devices are.
func (r *resolver) mismatch(item devices.Item, positions []int) error {
	parts := make([]string, len(positions))
	for i, at := range positions {
		device, memory := r.inv.Devices[at], "unknown memory"
		if device.MemoryBytes > 0 {
			memory = fmt.Sprintf("%.1fG", float64(device.MemoryBytes/1e8)/10)
		}
		parts[i] = fmt.Sprintf("%s is %s", device, strings.TrimSpace(fmt.Sprintf("%s %.80s with %s", device.Vendor, device.Model, memory)))
	}
	return fmt.Errorf("%.200s: too few devices meet its qualifiers; %s; see accelgate list", item, printable.Line(joinSome(parts, ", ")))
}

// tooFew refuses a count that is larger than the number of devices that it could ever be given.
func (r *resolver) tooFew(item devices.Item, available int) error {
	if r.parent != nil {
		return fmt.Errorf("%s: the lease that is joined has only %s; ask for fewer", item, joinSome(r.parent.Names(), ","))
	}
	return r.unavailable(item.Kind, fmt.Sprintf("%s: only %d available on this host, even with none in use", item, available))
}

// unavailable adds to a cause the devices that exist, and any failures of discovery.
func (r *resolver) unavailable(kind devices.Kind, cause string) error {
	var same, others []string
	for at, device := range r.inv.Devices {
		if device.Kind == kind {
			same = append(same, r.describe(at))
		} else {
			others = append(others, device.String())
		}
	}
	switch {
	case len(same) > 0:
		cause += "; this host has " + joinSome(same, ", ")
	case len(others) > 0:
		cause += "; this host has only " + joinSome(others, ", ")
	default:
		cause += "; no device was found on this host"
	}
	if len(r.inv.Problems) > 0 {
		cause += "; discovery reported: " + joinSome(r.inv.Problems, "; ")
	}
	return unavailableError{printable.Line(cause) + "; see accelgate list"}
}

func (r *resolver) describe(at int) string {
	device := r.stat(at)
	drain, _ := r.drains.Of(device)
	switch why := r.outOfService(at); {
	case why == unusable:
		return fmt.Sprintf("%s (unusable: %.200s)", device, device.Problem)
	case why == drained && drain.Reason != "":
		return fmt.Sprintf("%s (drained: %.200q)", device, drain.Reason)
	case why != noObstacle:
		return fmt.Sprintf("%s (%s)", device, r.describeObstacle(at, why))
	case r.reserved[at]:
		return fmt.Sprintf("%s (in allocation.reserved)", device)
	case device.Integrated:
		return fmt.Sprintf("%s (integrated graphics)", device)
	case device.ID != "":
		return fmt.Sprintf("%s (%.80s)", device, device.ID)
	}
	return device.String()
}

// holdersOf returns a function that says who has the devices. It asks the kernel about every
// holder, so it is called only for a refusal that is logged.
func (r *resolver) holdersOf(positions ...int) func() string {
	return func() string {
		var holders []*lease.Lease
		held := map[*lease.Lease][]string{}
		for _, at := range positions {
			for _, holder := range r.usage.Holders(at) {
				if held[holder] == nil {
					holders = append(holders, holder)
				}
				held[holder] = append(held[holder], r.inv.Devices[at].String())
			}
		}
		parts := make([]string, len(holders))
		for i, holder := range holders {
			parts[i] = fmt.Sprintf("%s has %s", holder, joinSome(held[holder], ","))
		}
		return joinSome(parts, "; ")
	}
}

func joinSome(parts []string, separator string) string {
	if len(parts) <= maxListed {
		return strings.Join(parts, separator)
	}
	return fmt.Sprintf("%s and %d more", strings.Join(parts[:maxListed], separator), len(parts)-maxListed)
}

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

// A message lists this many devices or holders, and counts the rest.
const maxListed = 16

type unavailableError struct{ text string }

func (e unavailableError) Error() string { return e.text }
func (unavailableError) Unwrap() error   { return ErrUnavailable }

// busyError is a refusal that others' leases or places in the queue cause.
type busyError struct {
	reason  string
	full    error // the reason with its fix
	passing bool  // those in the way are stopping
	ahead   int
}

func (e *busyError) Error() string { return e.full.Error() }
func (e *busyError) Unwrap() error { return e.full }

func newBusy(reason string, passing bool) *busyError {
	return &busyError{reason: reason, passing: passing, full: errors.New(reason + "; stop a holder, or queue with accelgate run --wait")}
}

func noun(item devices.Item) string { return strings.TrimSpace(item.Vendor + " " + string(item.Kind)) }

func (r *resolver) unknown(item devices.Item) error {
	cause := fmt.Sprintf("%.200s: no such %s", item, noun(item))
	if item.Vendor != "" && item.ID == "" {
		cause += ", counting that vendor's cards from 0"
	}
	return r.unavailable(item.Kind, cause)
}

// outOfService says why a named device cannot be granted, whoever holds it.
func (r *resolver) outOfService(place int) error {
	device := r.examine(place)
	if !r.allowed[place] {
		return fmt.Errorf("%s is not allowed: policy.allowed is %.200q; ask for one of those, or add it there", device, r.policy)
	}
	if drain, drained := r.drains.Of(device); drained {
		return fmt.Errorf("%s is %s; ask for another, or put it back with accelgate resume %s", device, describeDrain(drain), r.nameNow(drain))
	}
	if !device.Usable {
		return r.unavailable(device.Kind, fmt.Sprintf("%s is unusable: %s", device, device.Problem))
	}
	return nil
}

func describeDrain(drain lease.Drain) string {
	if drain.Reason == "" {
		return "drained"
	}
	return fmt.Sprintf("drained: %.200q", drain.Reason)
}

func (r *resolver) nameNow(drain lease.Drain) string {
	if at := slices.IndexFunc(r.inv.Devices, drain.Is); at >= 0 {
		return r.inv.Devices[at].String()
	}
	return drain.ID
}

// unavailable follows a cause with what exists, and what discovery could not do.
func (r *resolver) unavailable(kind devices.Kind, cause string) error {
	var same, others []string
	for place, device := range r.inv.Devices {
		if device.Kind == kind {
			same = append(same, r.describe(place))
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

func (r *resolver) describe(place int) string {
	device := r.examine(place)
	drain, drained := r.drains.Of(device)
	switch {
	case !r.allowed[place]:
		return device.String() + " (not in policy.allowed)"
	case drained:
		return fmt.Sprintf("%s (%s)", device, describeDrain(drain))
	case !device.Usable:
		return fmt.Sprintf("%s (unusable: %.200s)", device, device.Problem)
	case device.ID != "":
		return fmt.Sprintf("%s (%.80s)", device, device.ID)
	}
	return device.String()
}

// holdersOf says who has the devices, naming each holder once.
func (r *resolver) holdersOf(places []int) string {
	var holders []*lease.Lease
	held := map[*lease.Lease][]string{}
	for _, place := range places {
		for _, holder := range r.usage.Holders(place) {
			if held[holder] == nil {
				holders = append(holders, holder)
			}
			held[holder] = append(held[holder], r.inv.Devices[place].String())
		}
	}
	parts := make([]string, len(holders))
	for i, holder := range holders {
		parts[i] = fmt.Sprintf("%s has %s", holder, joinSome(held[holder], ","))
	}
	return joinSome(parts, "; ")
}

func joinSome(parts []string, separator string) string {
	if len(parts) <= maxListed {
		return strings.Join(parts, separator)
	}
	return fmt.Sprintf("%s and %d more", strings.Join(parts[:maxListed], separator), len(parts)-maxListed)
}

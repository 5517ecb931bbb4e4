package status

import (
	"cmp"
	"slices"
	"strings"
	"time"

	"accelgate/internal/grant/lease"
)

// Usage is the output of `accelgate usage --json`.
type Usage struct {
	Users []UserUsage `json:"users"`
}

// UserUsage is what one user had in a period.
type UserUsage struct {
	User          string `json:"user"`
	Jobs          int    `json:"jobs"`
	DeviceSeconds int64  `json:"device_seconds"`
}

// Sum adds up the part of each lease that lies in a period, heaviest user first. The spans are oldest first.
// A member of a lease is no job of its own, and counts only for the time by which it outlives that lease.
func Sum(spans []lease.Span, since, until time.Time) Usage {
	jobs, spent, ends := map[string]int{}, map[string]time.Duration{}, map[string]time.Time{}
	for _, span := range spans {
		covered := ends[span.Parent()]
		ends[span.Key] = later(span.Until, covered)
		from, to := later(later(span.Since, covered), since), span.Until
		if until.Before(to) {
			to = until
		}
		if !to.After(from) {
			continue
		}
		if spent[span.Account()] += to.Sub(from) * time.Duration(len(span.Names())); span.Parent() == "" {
			jobs[span.Account()]++
		}
	}
	usage := Usage{Users: []UserUsage{}}
	for user, total := range spent {
		usage.Users = append(usage.Users, UserUsage{user, jobs[user], int64(total.Round(time.Second).Seconds())})
	}
	slices.SortFunc(usage.Users, func(a, b UserUsage) int {
		return cmp.Or(cmp.Compare(b.DeviceSeconds, a.DeviceSeconds), strings.Compare(a.User, b.User))
	})
	return usage
}

func later(a, b time.Time) time.Time {
	if a.After(b) {
		return a
	}
	return b
}

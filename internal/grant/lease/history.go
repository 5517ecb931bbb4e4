package lease

import (
	"errors"
	"fmt"
	"io/fs"
	"slices"
	"time"

	"accelgate/config"
)

// Span is a lease and when it ended. For one that is alive, that is now.
type Span struct {
	*Lease
	Until time.Time
}

// History lists the leases that the journal knows of, and the live ones, oldest first. A lease that a
// crash of the host cut off ends at the last line that was written before the crash.
func History(cfg *config.Config) ([]Span, error) {
	ledger, err := Read(cfg)
	if err != nil {
		return nil, err
	}
	here, err := currentOrigin()
	if err != nil {
		return nil, err
	}
	latest, lastOfBoot := map[leaseID]entry{}, map[string]time.Time{}
	for _, path := range []string{JournalPath(cfg) + ".1", JournalPath(cfg)} {
		data, err := readFile(path)
		if err != nil && !errors.Is(err, fs.ErrNotExist) {
			return nil, fmt.Errorf("the journal of leases cannot be read: %w", err)
		}
		for e := range entries(asText(data)) {
			if latest[e.lease.id()] = e; e.time.After(lastOfBoot[e.origin.boot]) {
				lastOfBoot[e.origin.boot] = e.time
			}
		}
	}
	var spans []Span
	now := time.Now()
	for _, lease := range ledger.held {
		if !ledger.outdated && !latest[lease.id()].ended {
			spans = append(spans, Span{lease, lease.endTime(now)})
		}
	}
	// A line of this boot with no end and no lease in the ledger is of a grant that was never saved.
	for _, e := range latest {
		if e.ended {
			spans = append(spans, Span{e.lease, e.time})
		} else if e.origin.boot != here.boot {
			spans = append(spans, Span{e.lease, lastOfBoot[e.origin.boot]})
		}
	}
	slices.SortFunc(spans, func(a, b Span) int { return a.Since.Compare(b.Since) })
	return spans, nil
}

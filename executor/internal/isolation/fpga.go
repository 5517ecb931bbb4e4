package isolation

// --excluded_fpgas lists only the cards that were free after the job got its own. What it
// leaves is the job's cards and those that other jobs held at that moment, and the NodeManager
// tells no one which are which. This file works it out from the other jobs' records.

import (
	"cmp"
	"os"
	"path/filepath"
	"slices"
	"time"

	"accelgate/devices"
	"accelgate/executor/internal/cgroupdir"
	"accelgate/executor/internal/job"
	"accelgate/internal/sys/safefs"
)

// patience is how long the NodeManager may take to call for a cgroup that it made, or to clean up after a job.
const patience = 5 * time.Second

// cardKey outlasts a change of index.
func cardKey(card devices.Device) string {
	if len(card.Nodes) == 0 {
		return card.String()
	}
	return card.Nodes[0].Source()
}

func (r *record) fpgaOffer() *offer {
	if at := slices.IndexFunc(r.Offers, func(o offer) bool { return o.Kind == devices.FPGA }); at >= 0 {
		return &r.Offers[at]
	}
	return nil
}

// noteCall keeps what is known only at the time of the call.
func (o *offer) noteCall(group *cgroupdir.Group, left []devices.Device) {
	o.Made, o.Called = moment(group.Made.UnixNano()), now()
	for _, card := range left {
		o.Left = append(o.Left, cardKey(card))
	}
}

// claim is another job's reason to think that cards are its own.
type claim struct {
	cards   []string
	running bool
	since   moment
}

// launchedClaims are those of jobs that held their cards when the offer was made.
func (o *offer) launchedClaims(others []*record) []claim {
	var claims []claim
	for _, other := range others {
		// The cgroup is made before the cards are chosen.
		if running := other.running(); running || other.Ended != 0 && other.freedBy() >= o.Made {
			claims = append(claims, claim{other.FPGAs, running, other.freedBy()})
		}
	}
	return claims
}

func unclaimed(cards []string, claims []claim) []string {
	for _, c := range claims {
		cards = without(cards, c.cards)
	}
	return cards
}

// ownFPGAs returns the keys of the cards that the NodeManager chose for the job.
func (o *offer) ownFPGAs(others []*record) []string {
	claims := o.launchedClaims(others)
	possible := unclaimed(o.Left, claims)
	for _, other := range others {
		earlier := other.fpgaOffer()
		if earlier == nil || other.launched() {
			continue
		}
		// Calls overtake each other, but each choice leaves more than the one before.
		theirs := unclaimed(earlier.Left, earlier.launchedClaims(others))
		if len(theirs) < len(possible) && len(without(theirs, possible)) == 0 {
			claims = append(claims, claim{cards: theirs, since: earlier.Called})
		}
	}
	// A job that is left any card was given one, so the oldest claims of jobs that do not run give way.
	slices.SortFunc(claims, func(a, b claim) int { return cmp.Compare(a.since, b.since) })
	for {
		own := unclaimed(o.Left, claims)
		stale := slices.IndexFunc(claims, func(c claim) bool { return !c.running })
		if len(own) > 0 || stale < 0 {
			return own
		}
		claims = slices.Delete(claims, stale, stale+1)
	}
}

// inDoubt is true while news may yet come that one of several cards is another job's.
func (o *offer) inDoubt(mine *record, others []*record) bool {
	if len(o.ownFPGAs(others)) < 2 {
		return false
	}
	heard := map[string]bool{mine.Container: true}
	for _, other := range others {
		heard[other.Container] = other.fpgaOffer() != nil
	}
	parent, err := safefs.OpenDir(filepath.Dir(mine.Cgroup))
	if err != nil {
		return false // the launch will fail on it
	}
	defer parent.Close()
	siblings, _ := parent.Names()
	return slices.ContainsFunc(siblings, func(name string) bool {
		if heard[name] || job.CheckContainerID(name) != nil {
			return false
		}
		info, err := os.Lstat(parent.Handle() + "/" + name)
		return err == nil && moment(info.ModTime().UnixNano()) <= o.Called && time.Since(info.ModTime()).Abs() < patience
	})
}

// Package topology picks the best connected set among free devices.
package topology

import (
	"math/bits"

	"accelgate/devices"
)

const (
	maxConsidered = 64
	// Every set is tried up to this many, which covers any pick among 16 devices.
	maxSets = 13000
)

// Pick returns the positions in free of count devices, in order; free must have that
// many. They are the closest set: of one vendor, then with the most direct links,
// shared PCIe bridges and pairs on one NUMA node. Among equals it is the set that
// leaves the others closest together, and then the first.
//
// For example, let devices 0 and 1 share an NVLink, and 2 stand alone. A count of 2 gets
// 0 and 1, the closest pair. A count of 1 gets 2, which leaves that pair for a later request.
func Pick(free []devices.Device, count int) []int {
	positions := make([]int, 0, count)
	if count >= min(len(free), maxConsidered) {
		for at := range count {
			positions = append(positions, at)
		}
		return positions
	}
	s := newSearch(free[:min(len(free), maxConsidered)], count)
	if fewSets(len(s.pairs), count) {
		s.tryAll(set{}, 0)
	} else {
		s.growFromEach()
	}
	for members := s.best.members; members != 0; members &= members - 1 {
		positions = append(positions, bits.TrailingZeros64(members))
	}
	return positions
}

// fewSets reports whether there are at most maxSets ways to choose count of n.
func fewSets(n, count int) bool {
	sets := 1
	for i := range min(count, n-count) {
		if sets = sets * (n - i) / (i + 1); sets > maxSets {
			return false
		}
	}
	return true
}

type set struct {
	members uint64
	inside  closeness // of the members to each other
	reach   closeness // of the members to every free device: what taking them costs the rest
}

func (a set) beats(b set) bool {
	return b.members == 0 || a.inside > b.inside || a.inside == b.inside && a.reach < b.reach
}

func (a set) size() int { return bits.OnesCount64(a.members) }

type search struct {
	pairs [][]closeness
	reach []closeness
	count int
	best  set
}

func newSearch(free []devices.Device, count int) *search {
	s := &search{pairs: make([][]closeness, len(free)), reach: make([]closeness, len(free)), count: count}
	for a := range free {
		s.pairs[a] = make([]closeness, len(free))
		for b := range a {
			score := between(&free[a], &free[b])
			s.pairs[a][b], s.pairs[b][a] = score, score
			s.reach[a] += score
			s.reach[b] += score
		}
	}
	return s
}

func (s *search) with(chosen set, at int) set {
	for members := chosen.members; members != 0; members &= members - 1 {
		chosen.inside += s.pairs[at][bits.TrailingZeros64(members)]
	}
	chosen.members |= 1 << at
	chosen.reach += s.reach[at]
	return chosen
}

func (s *search) keepIfBest(chosen set) {
	if chosen.beats(s.best) {
		s.best = chosen
	}
}

func (s *search) tryAll(chosen set, from int) {
	missing := s.count - chosen.size()
	if missing == 0 {
		s.keepIfBest(chosen)
		return
	}
	for at := from; at+missing <= len(s.pairs); at++ {
		s.tryAll(s.with(chosen, at), at+1)
	}
}

// growFromEach starts a set at each device, and adds the closest until it is full.
func (s *search) growFromEach() {
	gain := make([]closeness, len(s.pairs))
	for next := range s.pairs {
		clear(gain)
		chosen := s.with(set{}, next)
		for chosen.size() < s.count {
			added, closest := s.pairs[next], set{}
			for at := range gain {
				gain[at] += added[at]
				if one := (set{1 << at, gain[at], s.reach[at]}); chosen.members&one.members == 0 && one.beats(closest) {
					closest, next = one, at
				}
			}
			chosen = s.with(chosen, next)
		}
		s.keepIfBest(chosen)
	}
}

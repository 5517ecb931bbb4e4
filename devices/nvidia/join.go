package nvidia

import (
	"cmp"
	"slices"

	"accelgate/internal/inventory/sysfs"
)

// join lists every card that any source knows, in PCI order. A card that a tool
// has lost is still on the bus, and so keeps its place.
func join(onBus []sysfs.Function, kernel report, answers []answer) []card {
	var cards []card
	for _, source := range append(slices.Clone(answers), answer{report: kernel}) {
		for _, next := range source.cards {
			if at := slices.IndexFunc(cards, next.same); at >= 0 {
				cards[at].absorb(next)
			} else {
				cards = append(cards, next)
			}
		}
	}
	for _, function := range onBus {
		if bare := (card{address: function.Address, minor: unknown}); !slices.ContainsFunc(cards, bare.same) {
			bare.problem = function.Lacks("nvidia")
			cards = append(cards, bare)
		}
	}
	for i := range cards {
		for _, source := range answers {
			if !source.partial && !slices.ContainsFunc(source.cards, cards[i].same) {
				cards[i].problem = cmp.Or(cards[i].problem, source.absence)
			}
		}
	}
	cards = slices.DeleteFunc(cards, func(c card) bool { return c.excluded })
	slices.SortStableFunc(cards, func(a, b card) int { return sysfs.CompareAddresses(a.address, b.address) })
	return cards
}

func (c card) same(other card) bool {
	if c.address != "" && other.address != "" {
		return c.address == other.address
	}
	return c.uuid != "" && c.uuid == other.uuid || c.minor != unknown && c.minor == other.minor
}

// absorb fills in what an earlier source left unsaid.
func (c *card) absorb(other card) {
	c.address, c.uuid, c.model = cmp.Or(c.address, other.address), cmp.Or(c.uuid, other.uuid), cmp.Or(c.model, other.model)
	c.memory, c.problem, c.excluded = cmp.Or(c.memory, other.memory), cmp.Or(c.problem, other.problem), c.excluded || other.excluded
	if c.minor == unknown {
		c.minor = other.minor
	}
	if len(c.slices) == 0 { // a tool shows no slices to a caller who may not use them
		c.slices = other.slices
	}
}

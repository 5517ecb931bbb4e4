package isolation

// The NodeManager never names a card that it does not manage, so such a card is left to
// every job (YARN-10248). This file tells those cards from a job's own.

import (
	"slices"

	"accelgate/devices"
	"accelgate/executor/internal/job"
	"accelgate/executor/internal/site"
	"accelgate/internal/hadoop/numbering"
)

const namedFile = "named"

// named holds the numbers that the NodeManager has excluded since its start, and so is known to manage.
type named map[devices.Kind][]int

// ForgetNamed is for the NodeManager's start, when its list of devices may have changed.
func ForgetNamed(n *job.Node) error {
	if !hasRecord(n, namedFile) {
		return nil
	}
	return withStore(n, func(s store) error { return s.remove(namedFile) })
}

func (s store) learn(offers []offer) (named, error) {
	known, grew := named{}, false
	if err := read(s, namedFile, &known); err != nil {
		return nil, err
	}
	for _, o := range offers {
		if more := without(o.Excluded, known[o.Kind]); len(more) > 0 {
			known[o.Kind], grew = append(known[o.Kind], more...), true
		}
	}
	if !grew {
		return known, nil
	}
	return known, write(s, namedFile, &known)
}

// cardsNumbered lists the cards that any of YARN's numbers mean.
func cardsNumbered(inv devices.Inventory, kind devices.Kind, numbers []int) []devices.Device {
	_, cards := numbering.Split(inv.Devices, kind, numbers)
	return cards
}

// sortOut drops the cards that a list of the operator's leaves out. It also returns all that YARN is known to manage.
func sortOut(n *job.Node, inv devices.Inventory, kind devices.Kind, cards []devices.Device, known named) (kept, managed []devices.Device) {
	if len(cards) == 0 {
		return nil, nil
	}
	settings := site.Read(n)
	var listed []int
	for _, card := range settings.Cards(kind) {
		listed = append(listed, card.Minor)
	}
	if len(listed) == 0 && settings.AsksStandIn(kind) {
		listed = offeredNumbers(n, inv, kind)
	}
	// A list that lacks a number which the NodeManager has used is not the one that it runs with.
	if len(without(known[kind], listed)) > 0 {
		listed = nil
	}
	allowed := n.Policy.GPU.AllowedMinors
	if kind == devices.FPGA {
		allowed = n.Policy.FPGA.AllowedMinors
	}
	for _, list := range [][]int{allowed, listed} {
		if named := cardsNumbered(inv, kind, list); len(list) > 0 {
			cards = slices.DeleteFunc(cards, func(card devices.Device) bool { return !hasCard(named, card) })
		}
	}
	return cards, cardsNumbered(inv, kind, slices.Concat(known[kind], listed))
}

func offeredNumbers(n *job.Node, inv devices.Inventory, kind devices.Kind) (numbers []int) {
	policy, _ := devices.ParseRequest(n.Config.Policy.Allowed) // checked with the config
	for _, offered := range numbering.OfferAllowed(inv, policy, kind) {
		numbers = append(numbers, offered.Number)
	}
	return numbers
}

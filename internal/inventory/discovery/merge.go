package discovery

import (
	"cmp"
	"slices"
	"strings"

	"accelgate/devices"
)

// unnumbered is the index of a card whose provider leaves the choice to number.
const unnumbered = -1

// A card is a whole device with its MIG slices.
type card struct {
	devices.Device
	slices []devices.Device
}

// cardsOf takes a list in which slices follow their GPU.
func cardsOf(found []devices.Device, numbered bool) []card {
	var cards []card
	for _, device := range found {
		if !numbered {
			device.Index = unnumbered
		}
		if device.Slice == nil {
			cards = append(cards, card{Device: device})
		} else if last := len(cards) - 1; last >= 0 {
			cards[last].slices = append(cards[last].slices, device)
		}
	}
	return cards
}

// merge lists once a card that several providers see. One provider's cards are
// never joined: partitions share an address, and stand-ins may share a node.
func merge(findings []finding) []card {
	var merged []card
	for _, found := range findings {
		taken := make([]bool, len(merged))
		for _, next := range cardsOf(found.Devices, found.numbers) {
			if at := findSame(merged, taken, next.Device); at >= 0 {
				merged[at].absorb(next)
			} else {
				merged = append(merged, next)
			}
		}
	}
	return merged
}

// findSame finds the device among the first len(taken) cards, and marks that one taken.
func findSame(cards []card, taken []bool, device devices.Device) int {
	for _, same := range []func(a, b devices.Device) bool{sameNode, sameID, sameAddress} {
		for at := range taken {
			if !taken[at] && cards[at].Kind == device.Kind && same(cards[at].Device, device) {
				taken[at] = true
				return at
			}
		}
	}
	return -1
}

func sameAddress(a, b devices.Device) bool { return a.PCI != "" && a.PCI == b.PCI }

// sameID lets an address overrule an id: both chips of a board may show its serial.
func sameID(a, b devices.Device) bool {
	return a.ID != "" && (strings.EqualFold(a.ID, b.ID) || strings.EqualFold(a.ID, b.Name)) && !apart(a, b)
}

func sameNode(a, b devices.Device) bool {
	return !apart(a, b) && slices.ContainsFunc(a.Nodes, func(node devices.Node) bool { return hasNode(b, node) })
}

func apart(a, b devices.Device) bool { return a.PCI != "" && b.PCI != "" && a.PCI != b.PCI }

// hasNode compares numbers too, since a config may name a link to the node.
func hasNode(device devices.Device, node devices.Node) bool {
	node, missing := node.Examine()
	return slices.ContainsFunc(device.Nodes, func(other devices.Node) bool {
		other, err := other.Examine()
		return other.Source() == node.Source() || missing == nil && err == nil && other.Rule() == node.Rule()
	})
}

// absorb fills in what the card's own provider left unsaid.
func (c *card) absorb(other card) {
	if c.Index == unnumbered {
		c.Index = other.Index
	}
	c.Vendor, c.Model, c.ID = cmp.Or(c.Vendor, other.Vendor), cmp.Or(c.Model, other.Model), cmp.Or(c.ID, other.ID)
	c.Name, c.PCI, c.Problem = cmp.Or(c.Name, other.Name), cmp.Or(c.PCI, other.PCI), cmp.Or(c.Problem, other.Problem)
	c.Minor, c.NUMANode = cmp.Or(c.Minor, other.Minor), cmp.Or(c.NUMANode, other.NUMANode)
	c.MemoryBytes = cmp.Or(c.MemoryBytes, other.MemoryBytes)
	if c.Links == nil {
		c.Links = other.Links
	}
	if c.slices == nil {
		c.slices = other.slices
	}
	hadNone := len(c.Nodes) == 0
	for _, node := range other.Nodes {
		// Nodes that come only on request take nothing from the operator's choice.
		if hadNone || len(node.Capabilities) > 0 && !hasNode(c.Device, node) {
			c.Nodes = append(slices.Clip(c.Nodes), node)
		}
	}
}

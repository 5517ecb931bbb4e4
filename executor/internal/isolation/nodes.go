package isolation

import (
	"errors"
	"slices"

	"accelgate/devices"
	"accelgate/executor/internal/cgroupdir"
	"accelgate/executor/internal/job"
	"accelgate/internal/inventory"
	"accelgate/internal/sys/cgroup"
	"accelgate/internal/sys/tool"
)

// number is all that a rule knows of a node.
type number struct {
	Major, Minor uint32
	Block        bool
}

func numbersOf(nodes []devices.Node) []number {
	var numbers []number
	for _, node := range nodes {
		if node.Major != 0 { // a missing node has no numbers
			numbers = append(numbers, number{node.Major, node.Minor, node.Block})
		}
	}
	return numbers
}

// numbersOfCards includes the nodes of the cards' MIG slices.
func numbersOfCards(inv devices.Inventory, cards []devices.Device) []number {
	var numbers []number
	for _, device := range inv.Devices {
		if hasCard(cards, device) {
			numbers = append(numbers, numbersOf(device.Nodes)...)
		}
	}
	return numbers
}

func hasCard(cards []devices.Device, device devices.Device) bool {
	return slices.ContainsFunc(cards, func(c devices.Device) bool { return c.PhysicalKey() == device.PhysicalKey() })
}

// without returns the items that are not among others, each once.
func without[T comparable](items, others []T) []T {
	seen := make(map[T]bool, len(items)+len(others))
	for _, other := range others {
		seen[other] = true
	}
	var kept []T
	for _, item := range items {
		if !seen[item] {
			kept, seen[item] = append(kept, item), true
		}
	}
	return kept
}

func deny(group *cgroupdir.Group, numbers []number) error {
	nodes := make([]devices.Node, len(numbers))
	for i, n := range numbers {
		nodes[i] = devices.Node{Major: n.Major, Minor: n.Minor, Block: n.Block}
	}
	dir, err := group.Reopen()
	if err != nil {
		return err
	}
	defer dir.Close()
	return cgroup.Deny(dir, nodes)
}

// examinedInventory is empty where the executor is installed alone: it then knows devices by number, as Hadoop's does.
func examinedInventory(n *job.Node) (devices.Inventory, error) {
	inv, err := inventory.Load(n.Config)
	if errors.Is(err, tool.ErrMissing) && !n.Config.Defines("device") && !n.Config.Defines("discovery") {
		return devices.Inventory{}, nil
	}
	return inv.Examine(), err
}

// CardsOf lists the cards whose first nodes are among those at the host's paths.
func CardsOf(n *job.Node, paths []string) ([]devices.Device, error) {
	if len(paths) == 0 {
		return nil, nil
	}
	var nodes []devices.Node
	for _, path := range paths {
		if node, err := (devices.Node{Path: path}).Examine(); err == nil { // the engine refuses what is no node
			nodes = append(nodes, node)
		}
	}
	inv, err := examinedInventory(n)
	return cardsAt(inv, numbersOf(nodes)), err
}

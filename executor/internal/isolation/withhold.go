package isolation

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"slices"
	"strings"

	"accelgate/config"
	"accelgate/devices"
	"accelgate/executor/internal/cgroupdir"
	"accelgate/executor/internal/job"
	"accelgate/internal/hadoop/numbering"
)

// WithholdMinors denies a container every node of the cards that YARN excludes.
// Which of the others it gets is settled at its launch.
func WithholdMinors(n *job.Node, container string, kind devices.Kind, module config.ExecutorModule, excluded []int) error {
	group, err := deviceGroup(n, container)
	if errors.Is(err, fs.ErrNotExist) && len(excluded) == 0 {
		return nil // as Hadoop's executor, which has nothing to write then
	} else if err != nil {
		return err
	}
	defer group.Close()
	inv, err := examinedInventory(n)
	if err != nil {
		return err
	}
	if err := checkKnown(inv, kind, module, excluded); err != nil {
		return err
	}
	left, withheld := numbering.Split(inv.Devices, kind, excluded)
	denied := numbersOfCards(inv, withheld)
	// Hadoop's own rule covers a card that the inventory lacks, and a node that is made later.
	// But its major for FPGAs is a guess, and often another driver's.
	guessed := kind == devices.FPGA && module.Major == config.DefaultExecutor().FPGA.Major
	for _, minor := range excluded {
		if _, known := numbering.Find(inv.Devices, kind, minor); !known || !guessed {
			denied = append(denied, number{Major: uint32(module.Major), Minor: uint32(minor)}) //nolint:gosec // both are in range
		}
	}
	denied = without(denied, numbersOfCards(inv, left))
	vacate := kind == devices.GPU && hasTwoPlugins(n)
	err = withStore(n, func(s store) error {
		o := offer{Kind: kind, Excluded: excluded}
		if kind == devices.FPGA {
			o.noteCall(group, left)
		}
		return s.amend(container, group, denied, func(r *record) {
			r.Offers = append(slices.DeleteFunc(r.Offers, func(old offer) bool { return old.Kind == kind }), o)
			if r.Vacated = 0; vacate {
				r.Vacated = now()
			}
		})
	})
	if err == nil && vacate {
		return cgroupdir.Remove(group.Path())
	}
	return err
}

// checkKnown refuses to go on when discovery failed, and a rule by major and minor would deny nothing either.
func checkKnown(inv devices.Inventory, kind devices.Kind, module config.ExecutorModule, excluded []int) error {
	if len(inv.Problems) == 0 {
		return nil
	}
	drivers, _ := os.ReadFile("/proc/devices") // unread, it lists no driver
	for _, minor := range excluded {
		_, known := numbering.Find(inv.Devices, kind, minor)
		if !known && !strings.Contains(string(drivers), fmt.Sprintf("\n%3d ", module.Major)) {
			return fmt.Errorf("YARN's %s %d cannot be denied, since discovery failed: %s; see `accelgate list`", kind, minor, inv.Problems[0])
		}
	}
	return nil
}

// WithholdNodes denies a container the nodes that a device plugin excludes.
func WithholdNodes(n *job.Node, container string, excluded, allowed []devices.Node) error {
	group, err := deviceGroup(n, container)
	if errors.Is(err, fs.ErrNotExist) && len(excluded) == 0 {
		return nil
	} else if err != nil {
		return err
	}
	defer group.Close()
	inv, err := examinedInventory(n)
	if err != nil {
		return err
	}
	denied, given := numbersOf(excluded), numbersOf(allowed)
	// A plugin knows a card by one node, and its others go with that one.
	withheld := cardsAt(inv, denied)
	kept := slices.DeleteFunc(slices.Clone(inv.Devices), func(d devices.Device) bool { return hasCard(withheld, d) })
	denied = append(denied, without(numbersOfCards(inv, withheld), append(numbersOfCards(inv, kept), given...))...)
	return withStore(n, func(s store) error {
		return s.amend(container, group, denied, func(r *record) { r.Allowed = append(r.Allowed, given...) })
	})
}

// cardsAt lists the whole cards whose first node has one of the numbers.
func cardsAt(inv devices.Inventory, numbers []number) []devices.Device {
	return slices.DeleteFunc(slices.Clone(inv.Devices), func(d devices.Device) bool {
		own := numbersOf(d.Nodes)
		return d.Slice != nil || len(own) == 0 || !slices.Contains(numbers, own[0])
	})
}

// amend enters one module call, and applies its rules.
func (s store) amend(container string, group *cgroupdir.Group, denied []number, change func(*record)) error {
	r, err := s.find(container)
	if err != nil {
		return err
	}
	if r == nil || r.launched() { // a relaunch starts afresh
		r = &record{Container: container, Cgroup: group.Path()}
	}
	if err := deny(group, denied); err != nil {
		return err
	}
	r.Denied = append(r.Denied, without(denied, r.Denied)...)
	change(r)
	return s.save(r)
}

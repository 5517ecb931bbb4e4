package isolation

import (
	"errors"
	"fmt"
	"os"
	"slices"
	"strings"
	"time"

	"accelgate/devices"
	"accelgate/executor/internal/cgroupdir"
	"accelgate/executor/internal/job"
	"accelgate/internal/grant"
	"accelgate/internal/grant/lease"
	"accelgate/internal/hadoop/numbering"
)

const pollInterval = 20 * time.Millisecond

// errInDoubt has settle let go of the store for a moment.
var errInDoubt = errors.New("which FPGAs are the job's is not yet known")

// Extra is the cards that a container has with no module call.
type Extra struct {
	Cards []devices.Device
	// Alone are those of them that no other workload may have meanwhile.
	Alone []devices.Device
}

// Settle is for a container that an engine will start. To the cards that the module calls left
// to it, it adds the extra ones, checks them all, and leases them for as long as this process lives.
func Settle(n *job.Node, j *job.Job, extra Extra) ([]devices.Device, error) {
	if !hasRecord(n, j.Container) {
		return leaseOnly(n, j, extra)
	}
	group, err := deviceGroup(n, j.Container)
	if err != nil {
		return nil, err
	}
	defer group.Close()
	return settle(n, j, group, 0, extra)
}

func leaseOnly(n *job.Node, j *job.Job, extra Extra) ([]devices.Device, error) {
	if len(extra.Cards) == 0 {
		return nil, nil
	}
	inv, err := examinedInventory(n)
	if err != nil {
		return nil, err
	}
	cards, err := available(n, j, inv, extra.Cards, extra.Cards)
	if err != nil {
		return nil, err
	}
	return cards, lease.Record(n.Config, holder(j, ""), cards, extra.Alone...)
}

func holder(j *job.Job, cgroup string) lease.Holder {
	return lease.Holder{Key: j.Container, Container: j.Container, Command: "yarn " + j.App, User: j.User, Pid: os.Getpid(), Cgroup: cgroup}
}

// settle decides a job's cards, and denies the group all others. leader is a plain job's first process.
func settle(n *job.Node, j *job.Job, group *cgroupdir.Group, leader int, extra Extra) (granted []devices.Device, err error) {
	inv, err := examinedInventory(n)
	if err != nil {
		return nil, err
	}
	for err = errInDoubt; errors.Is(err, errInDoubt); {
		err = withStore(n, func(s store) error {
			r, err := s.find(j.Container)
			if r == nil {
				return errors.Join(fmt.Errorf("the record of %s's devices is gone; leave state_dir alone while jobs start", j.Container), err)
			}
			if err := s.killOrphans(j.Container); err != nil {
				fmt.Fprintln(os.Stderr, "container-executor: warning:", err) // it may not be on this job's cards
			}
			if granted, err = s.choose(n, j, inv, r, extra.Cards); err != nil {
				return err
			}
			if err := r.denyTheRest(inv, group, granted); err != nil {
				return err
			}
			r.Executor, r.Leader, r.Cgroup, r.PidFile, r.Ended = os.Getpid(), leader, group.Path(), j.PidFile, 0
			return s.save(r)
		})
		if errors.Is(err, errInDoubt) {
			time.Sleep(pollInterval)
		}
	}
	if err != nil {
		return nil, err
	}
	return granted, lease.Record(n.Config, holder(j, group.Path()), granted, extra.Alone...)
}

func (s store) choose(n *job.Node, j *job.Job, inv devices.Inventory, r *record, more []devices.Device) ([]devices.Device, error) {
	known, err := s.learn(r.Offers)
	if err != nil {
		return nil, err
	}
	cards := append(cardsAt(inv, r.Allowed), more...)
	managed := slices.Clone(cards)
	for _, o := range r.Offers {
		left, _ := numbering.Split(inv.Devices, o.Kind, o.Excluded)
		left, scheduled := sortOut(n, inv, o.Kind, left, known)
		managed = append(managed, scheduled...)
		if o.Kind == devices.FPGA {
			if left, err = s.dropOthersFPGAs(n, r, left, managed); err != nil {
				return nil, err
			}
		}
		cards = append(cards, left...)
	}
	return available(n, j, inv, cards, managed)
}

// available applies policy.allowed, drains and others' exclusive leases, and passes over no card that YARN manages.
func available(n *job.Node, j *job.Job, inv devices.Inventory, cards, managed []devices.Device) ([]devices.Device, error) {
	var granted []devices.Device
	for _, card := range cards {
		if hasCard(granted, card) {
			continue
		}
		_, err := grant.Preview(n.Config, inv, devices.Request{{Kind: card.Kind, First: card.Index, Last: card.Index}})
		switch {
		case err == nil:
			granted = append(granted, card)
		case hasCard(managed, card):
			return nil, lease.Refused(n.Config, holder(j, ""), card.String(), fmt.Errorf("YARN chose a device that cannot be had: %w", err))
		default: // if YARN does not manage it, refusing would stop every job on the node
			fmt.Fprintln(os.Stderr, "container-executor: warning: a device is withheld:", err)
		}
	}
	return granted, nil
}

func (s store) dropOthersFPGAs(n *job.Node, r *record, left, managed []devices.Device) ([]devices.Device, error) {
	if len(left) == 0 {
		return nil, nil
	}
	others, err := s.others(r.Container)
	if err != nil {
		return nil, err
	}
	for _, other := range others {
		if err := s.noteFreed(n, other); err != nil {
			return nil, err
		}
	}
	o := r.fpgaOffer()
	if o.inDoubt(r, others) {
		return nil, errInDoubt
	}
	r.FPGAs = o.ownFPGAs(others)
	own := slices.DeleteFunc(slices.Clone(left), func(card devices.Device) bool { return !slices.Contains(r.FPGAs, cardKey(card)) })
	if len(own) == 0 && slices.ContainsFunc(left, func(card devices.Device) bool { return hasCard(managed, card) }) {
		return nil, fmt.Errorf("YARN gave %s one of %s, but other jobs still run on each; see `accelgate status`", r.Container, strings.Join(o.Left, ", "))
	}
	return own, nil
}

// denyTheRest repeats the module calls' rules, since the job may be bound for another cgroup than they were.
func (r *record) denyTheRest(inv devices.Inventory, group *cgroupdir.Group, granted []devices.Device) error {
	scheduled := slices.DeleteFunc(slices.Clone(inv.Devices), func(d devices.Device) bool {
		return !slices.ContainsFunc(r.Offers, func(o offer) bool { return o.Kind == d.Kind })
	})
	rest := without(numbersOfCards(inv, scheduled), slices.Concat(numbersOfCards(inv, granted), r.Denied))
	return deny(group, slices.Concat(r.Denied, rest))
}

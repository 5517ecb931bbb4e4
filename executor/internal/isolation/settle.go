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
	"accelgate/internal/pipeline"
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

// Admit is for a container that an engine will start. To the cards that the module calls left
// to it, it adds the extra ones, checks them all, and leases them for as long as this process lives.
func Admit(n *job.Node, j *job.Job, workload pipeline.Workload, extra func() (Extra, error)) (devices.Plan, error) {
	if !hasRecord(n, j.Container) {
		more, err := extra()
		if err != nil || len(more.Cards) == 0 {
			return devices.NewPlan(nil), err
		}
		workload.Mode, workload.Holder = pipeline.Assigned, holder(j, "")
		workload.Assign = func(devices.Inventory) (grant.Assignment, error) {
			more, err := extra()
			return grant.Assignment{Devices: more.Cards, Exclusive: more.Alone}, err
		}
		return pipeline.Admit(n.Config, workload)
	}
	group, err := deviceGroup(n, j.Container)
	if err != nil {
		return devices.Plan{}, err
	}
	defer group.Close()
	return settle(n, j, group, 0, workload, extra)
}

// settle decides a job's cards, and denies the group all others. leader is a plain job's first process.
func settle(n *job.Node, j *job.Job, group *cgroupdir.Group, leader int, workload pipeline.Workload, extra func() (Extra, error)) (devices.Plan, error) {
	inv, err := examinedInventory(n)
	if err != nil {
		return devices.Plan{}, err
	}
	var launched *record
	workload.Mode, workload.Holder, workload.Inventory = pipeline.Assigned, holder(j, group.Path()), &inv
	workload.Assign = func(current devices.Inventory) (assignment grant.Assignment, err error) {
		inv = current.Examine()
		more, err := extra()
		if err != nil {
			return assignment, err
		}
		for {
			err = withStore(n, func(s store) error {
				r, err := s.find(j.Container)
				if r == nil {
					return errors.Join(fmt.Errorf("the record of %s's devices is gone; leave state_dir alone while jobs start", j.Container), err)
				}
				if err := s.killOrphans(j.Container); err != nil {
					fmt.Fprintln(os.Stderr, "container-executor: warning:", err) // it may not be on this job's cards
				}
				if assignment, err = s.choose(n, inv, r, more); err != nil {
					return err
				}
				r.Executor, r.Leader, r.Cgroup, r.PidFile, r.Ended = os.Getpid(), leader, group.Path(), j.PidFile, 0
				launched = r
				return s.save(r)
			})
			if !errors.Is(err, errInDoubt) {
				return assignment, err
			}
			time.Sleep(pollInterval)
		}
	}
	plan, err := pipeline.Admit(n.Config, workload)
	if err != nil {
		return plan, err
	}
	return plan, launched.denyTheRest(inv, group, plan.Devices)
}

func holder(j *job.Job, cgroup string) lease.Holder {
	return lease.Holder{Key: j.Container, Container: j.Container, Command: "yarn " + j.App, User: j.User, Pid: os.Getpid(), Cgroup: cgroup}
}

func (s store) choose(n *job.Node, inv devices.Inventory, r *record, extra Extra) (grant.Assignment, error) {
	known, err := s.learn(r.Offers)
	if err != nil {
		return grant.Assignment{}, err
	}
	cards := append(cardsAt(inv, r.Allowed), extra.Cards...)
	managed := slices.Clone(cards)
	for _, o := range r.Offers {
		left, _ := numbering.Split(inv.Devices, o.Kind, o.Excluded)
		left, scheduled := sortOut(n, inv, o.Kind, left, known)
		managed = append(managed, scheduled...)
		if o.Kind == devices.FPGA {
			if left, err = s.dropOthersFPGAs(n, r, left, managed); err != nil {
				return grant.Assignment{}, err
			}
		}
		cards = append(cards, left...)
	}
	return grant.Assignment{
		Devices: cards, Exclusive: extra.Alone,
		// If YARN does not manage a card, refusing would stop every job on the node.
		Optional: slices.DeleteFunc(slices.Clone(cards), func(card devices.Device) bool { return hasCard(managed, card) }),
		Skipped:  func(err error) { fmt.Fprintln(os.Stderr, "container-executor: warning: a device is withheld:", err) },
	}, nil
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

package slurm

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"accelgate/config"
	"accelgate/devices"
	"accelgate/internal/grant"
	"accelgate/internal/grant/lease"
	"accelgate/internal/pipeline"
	"accelgate/internal/text/textfile"
)

const (
	keyPrefix    = "slurm:"
	maxGresBytes = 1 << 20
	prologRetry  = 2 * time.Second
)

// Job is a Slurm job on this node.
type Job struct{ ID, User, Node string }

// Hold leases the devices that Slurm gave the job. If another workload still has one after the wait, the job is requeued.
func (j Job) Hold(ctx context.Context, cfg *config.Config, gresConf string, wait time.Duration) error {
	name := "slurm-" + j.ID
	allocated, err := Allocated(ctx, j.ID, j.Node)
	if errors.Is(err, ErrForged) { // a prolog that fails drains the node, which no tenant may be able to cause
		_ = lease.Refused(cfg, lease.Holder{Type: lease.Slurm, Container: name, User: j.User}, "", err)
		return cancel(ctx, j.ID)
	} else if err != nil || len(allocated) == 0 {
		return err
	}
	if err := dropEndedJobs(ctx, cfg, j.Node); err != nil {
		return err
	}
	user := lease.AccountName(j.User)
	workload := pipeline.Workload{
		Mode: pipeline.Assigned, DevicesOnly: true,
		Holder: lease.Holder{Type: lease.Slurm, Key: keyPrefix + j.ID, Container: name, User: user, Owner: user, Lasting: true},
		Assign: func(inv devices.Inventory) (grant.Assignment, error) {
			list, err := devicesOf(gresConf, inv, allocated)
			return grant.Assignment{Scheduler: "Slurm", Devices: list, Exclusive: list}, err
		},
	}
	for begun := time.Now(); ; time.Sleep(prologRetry) {
		_, err := pipeline.Admit(cfg, workload)
		if _, busy := errors.AsType[lease.Conflict](err); !busy {
			return err
		} else if time.Since(begun) >= wait { // another tenant's lease must not drain the node either
			return requeue(ctx, j.ID)
		}
	}
}

// Release ends the job's lease.
func (j Job) Release(cfg *config.Config) error { return lease.Drop(cfg, keyPrefix+j.ID, nil) }

func devicesOf(gresConf string, inv devices.Inventory, allocated devices.Request) (list []devices.Device, err error) {
	text, err := textfile.Read(gresConf, maxGresBytes)
	if err != nil {
		return nil, err
	}
	numbered := Numbered(text, inv)
	for _, item := range allocated {
		for index := item.First; index <= item.Last; index++ {
			if known := numbered[item.Kind]; index >= len(known) || known[index].Kind == "" {
				return nil, fmt.Errorf("the %s that Slurm numbers %d is not in both %s and the inventory; run accelgate setup slurm, and restart slurmd",
					item.Kind, index, gresConf)
			}
			list = append(list, numbered[item.Kind][index])
		}
	}
	return list, nil
}

// dropEndedJobs ends the leases of jobs whose epilogs never ran.
func dropEndedJobs(ctx context.Context, cfg *config.Config, node string) error {
	ledger, err := lease.Read(cfg) // first, so that Slurm's answer covers every job in it
	if err != nil {
		return err
	}
	jobs, err := JobsOn(ctx, node)
	for _, held := range ledger.Live() {
		if id, isJob := strings.CutPrefix(held.Key, keyPrefix); err == nil && isJob && !slices.Contains(jobs, id) {
			err = lease.Drop(cfg, held.Key, nil)
		}
	}
	return err
}

package cli

import (
	"context"
	"errors"
	"fmt"
	"os"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/urfave/cli/v2"

	"accelgate/config"
	"accelgate/devices"
	"accelgate/internal/cli/slurm"
	"accelgate/internal/grant"
	"accelgate/internal/grant/lease"
	"accelgate/internal/pipeline"
	"accelgate/internal/text/textfile"
)

const (
	slurmKeyPrefix = "slurm:"
	maxGresBytes   = 1 << 20
	prologRetry    = 2 * time.Second
)

func slurmCommand() *cli.Command {
	return &cli.Command{
		Name:  "slurm",
		Usage: "hold a Slurm job's devices, from its prolog to its epilog",
		Description: `The scripts that accelgate setup slurm writes call these commands, with the
job in slurmd's environment variables.

Examples:
  accelgate slurm prolog --gres-conf /etc/slurm/gres.conf
  accelgate slurm epilog`,
		Subcommands: []*cli.Command{
			{
				Name: "prolog", Usage: "hold the devices that Slurm gave the job on this node", Action: slurmProlog,
				Flags: []cli.Flag{
					&cli.StringFlag{Name: "gres-conf", Value: "/etc/slurm/gres.conf", Usage: "the `FILE` that setup wrote", TakesFile: true},
					&cli.DurationFlag{Name: "wait", Value: time.Minute, Usage: "wait this `DURATION` for a device that the host holds"},
				},
			},
			{Name: "epilog", Usage: "release them", Action: slurmEpilog},
		},
	}
}

// offeredToSlurm lists the devices for gres.conf. That file lasts, so drains and leases, which pass, do not count.
func offeredToSlurm(c *cli.Context) ([]devices.Device, string, error) {
	cfg, err := loadConfig(c)
	if err != nil {
		return nil, "", err
	}
	inv, err := loadInventory(c, cfg)
	return grant.Schedulable(cfg, inv), cfg.Path(), err
}

// slurmJob returns the job's id, and the name of its lease.
func slurmJob(c *cli.Context) (id, name string, cfg *config.Config, err error) {
	id = os.Getenv("SLURM_JOB_ID")
	if _, err := strconv.ParseUint(id, 10, 32); err != nil {
		return "", "", nil, errors.New("SLURM_JOB_ID names no job; slurmd runs this command, as its prolog or epilog")
	}
	cfg, err = loadConfig(c)
	return id, "slurm-" + id, cfg, err
}

func slurmProlog(c *cli.Context) error {
	id, name, cfg, err := slurmJob(c)
	if err != nil {
		return err
	}
	node := os.Getenv("SLURMD_NODENAME")
	allocated, err := slurm.Allocated(c.Context, id, node)
	if errors.Is(err, slurm.ErrForged) { // a prolog that fails drains the node, which no tenant may be able to cause
		_ = lease.Refused(cfg, lease.Holder{Type: lease.Slurm, Container: name, User: os.Getenv("SLURM_JOB_USER")}, "", err)
		return slurm.Cancel(c.Context, id)
	} else if err != nil || len(allocated) == 0 {
		return err
	}
	if err := dropEndedSlurmJobs(c.Context, cfg, node); err != nil {
		return err
	}
	user := lease.AccountName(os.Getenv("SLURM_JOB_USER"))
	workload := pipeline.Workload{
		Mode: pipeline.Assigned, DevicesOnly: true,
		Holder: lease.Holder{Type: lease.Slurm, Key: slurmKeyPrefix + id, Container: name, User: user, Owner: user, Lasting: true},
		Assign: func(inv devices.Inventory) (grant.Assignment, error) {
			list, err := slurmDevices(c.String("gres-conf"), inv, allocated)
			return grant.Assignment{Scheduler: "Slurm", Devices: list, Exclusive: list}, err
		},
	}
	for begun := time.Now(); ; time.Sleep(prologRetry) {
		_, err := pipeline.Admit(cfg, workload)
		if _, busy := errors.AsType[lease.Conflict](err); !busy {
			return err
		} else if time.Since(begun) >= c.Duration("wait") { // another tenant's lease must not drain the node either
			return slurm.Requeue(c.Context, id)
		}
	}
}

func slurmDevices(gresConf string, inv devices.Inventory, allocated devices.Request) (list []devices.Device, err error) {
	text, err := textfile.Read(gresConf, maxGresBytes)
	if err != nil {
		return nil, err
	}
	numbered := slurm.Numbered(text, inv)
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

// dropEndedSlurmJobs ends the leases of jobs whose epilogs never ran.
func dropEndedSlurmJobs(ctx context.Context, cfg *config.Config, node string) error {
	ledger, err := lease.Read(cfg) // first, so that Slurm's answer covers every job in it
	if err != nil {
		return err
	}
	jobs, err := slurm.JobsOn(ctx, node)
	for _, held := range ledger.Live() {
		if id, isJob := strings.CutPrefix(held.Key, slurmKeyPrefix); err == nil && isJob && !slices.Contains(jobs, id) {
			err = lease.Drop(cfg, held.Key, nil)
		}
	}
	return err
}

func slurmEpilog(c *cli.Context) error {
	id, _, cfg, err := slurmJob(c)
	if err != nil {
		return err
	}
	return lease.Drop(cfg, slurmKeyPrefix+id, nil)
}

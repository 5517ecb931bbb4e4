package cli

import (
	"errors"
	"fmt"
	"os"
	"slices"
	"strconv"
	"time"

	"github.com/urfave/cli/v2"

	"accelgate/config"
	"accelgate/devices"
	"accelgate/internal/cli/slurm"
	"accelgate/internal/grant"
	"accelgate/internal/grant/lease"
	"accelgate/internal/inventory"
	"accelgate/internal/pipeline"
	"accelgate/internal/text/textfile"
)

const (
	maxGresBytes = 1 << 20
	prologRetry  = 2 * time.Second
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

// slurmJob returns the job's id, and the name of its hold.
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
	allocated, err := slurm.Allocated(c.Context, id, os.Getenv("SLURMD_NODENAME"))
	if err != nil || len(allocated) == 0 {
		return err
	}
	inv, err := inventory.Load(cfg)
	if err != nil {
		return err
	}
	list, err := slurmDevices(c.String("gres-conf"), inv, allocated)
	if err != nil {
		return err
	}
	if err := dropEndedSlurmJobs(cfg, inv, list); err != nil {
		return err
	}
	user := lease.AccountName(os.Getenv("SLURM_JOB_USER"))
	workload := pipeline.Workload{
		Mode: pipeline.Assigned, DevicesOnly: true,
		Holder: lease.Holder{Type: lease.Slurm, Key: holdKey(name), Container: name, User: user, Owner: user, Lasting: true},
		Assign: func(devices.Inventory) (grant.Assignment, error) {
			return grant.Assignment{Scheduler: "Slurm", Devices: list, Exclusive: list}, nil
		},
	}
	for begun := time.Now(); ; time.Sleep(prologRetry) {
		_, err := pipeline.Admit(cfg, workload)
		if _, busy := errors.AsType[lease.Conflict](err); !busy || time.Since(begun) >= c.Duration("wait") {
			return err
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

// dropEndedSlurmJobs ends the holds that earlier jobs have on devices which Slurm has handed out again. Their epilogs never ran.
func dropEndedSlurmJobs(cfg *config.Config, inv devices.Inventory, list []devices.Device) error {
	ledger, err := lease.Read(cfg)
	if err != nil {
		return err
	}
	locator := lease.NewLocator(inv.Devices)
	for _, held := range ledger.Live() {
		if held.Type == lease.Slurm && slices.ContainsFunc(locator.Positions(held), func(at int) bool { return inv.Devices[at].In(list) }) {
			err = errors.Join(err, lease.Drop(cfg, held.Key, nil))
		}
	}
	return err
}

func slurmEpilog(c *cli.Context) error {
	_, name, cfg, err := slurmJob(c)
	if err != nil {
		return err
	}
	return lease.Drop(cfg, holdKey(name), nil)
}

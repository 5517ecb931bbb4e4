package cli

import (
	"errors"
	"os"
	"strconv"
	"time"

	"github.com/urfave/cli/v2"

	"accelgate/config"
	"accelgate/devices"
	"accelgate/internal/cli/slurm"
	"accelgate/internal/grant"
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

// slurmJob reads the job from slurmd's environment variables.
func slurmJob(c *cli.Context) (job slurm.Job, cfg *config.Config, err error) {
	job = slurm.Job{ID: os.Getenv("SLURM_JOB_ID"), User: os.Getenv("SLURM_JOB_USER"), Node: os.Getenv("SLURMD_NODENAME")}
	if _, err := strconv.ParseUint(job.ID, 10, 32); err != nil {
		return job, nil, errors.New("SLURM_JOB_ID names no job; slurmd runs this command, as its prolog or epilog")
	}
	cfg, err = loadConfig(c)
	return job, cfg, err
}

func slurmProlog(c *cli.Context) error {
	job, cfg, err := slurmJob(c)
	if err != nil {
		return err
	}
	return job.Hold(c.Context, cfg, c.String("gres-conf"), c.Duration("wait"))
}

func slurmEpilog(c *cli.Context) error {
	job, cfg, err := slurmJob(c)
	if err != nil {
		return err
	}
	return job.Release(cfg)
}

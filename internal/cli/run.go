package cli

import (
	"cmp"
	"crypto/rand"
	"errors"
	"fmt"
	"os"
	"strings"
	"time"

	"github.com/urfave/cli/v2"

	"accelgate/config"
	"accelgate/devices"
	"accelgate/internal/apply/sandbox"
	"accelgate/internal/grant/lease"
	"accelgate/internal/pipeline"
	"accelgate/internal/plan/driverfiles"
	"accelgate/internal/plan/memorylimit"
	"accelgate/internal/sys/environ"
)

// codeTimedOut is the exit code of timeout(1).
const codeTimedOut = 124

func runCommand() *cli.Command {
	return &cli.Command{
		Name:      "run",
		Usage:     "run a host command with only the devices that it asks for",
		ArgsUsage: "--devices REQUEST -- COMMAND [ARGUMENT...]",
		Description: `The command has the host's files, its own /dev, and only those devices. Its
terminal, pipes, signals, directory and environment are yours. Under sudo it
runs as you. When it ends, whatever it left running is killed.

The exit code is the command's, 128 plus the signal that ended it, or 124 if
its time ran out.

Examples:
  sudo accelgate run --devices gpu=0 -- nvidia-smi -L
  sudo accelgate run --wait --name train --time 4h --devices gpu:2 -- python train.py
  sudo accelgate run --wait=30m --devices gpu:1,fpga:1 -- ./bench
  sudo accelgate run --wait --devices gpu:2 -- docker run --runtime accelgate -e ACCELGATE_LEASE IMAGE`,
		Flags: []cli.Flag{
			&cli.StringFlag{Name: "devices", Usage: "the `REQUEST`, such as gpu=0,fpga=1, gpu:2 or none"},
			waitFlag(),
			&cli.StringFlag{Name: "name", Usage: "a `NAME` for status and cancel"},
			&cli.DurationFlag{Name: "time", Usage: "stop the command after this `DURATION`, such as 4h", DefaultText: "allocation.max_time"},
			&cli.StringFlag{Name: "env-file", Usage: "add the environment variables in `FILE`, as env or env -0 prints them", TakesFile: true},
		},
		Action: run,
	}
}

func run(c *cli.Context) error {
	request, err := runRequest(c)
	if err != nil {
		return err
	}
	if err := sandbox.Check(); err != nil {
		return err
	}
	caller, err := sandbox.SudoCaller()
	if err != nil {
		return err
	}
	command, err := sandbox.Inherit(c.Args().Slice(), caller, c.String("env-file"))
	if err != nil {
		return err
	}
	cfg, err := loadCallersConfig(c, caller)
	if err != nil {
		return err
	}
	if most := cfg.Allocation.MaxTime.Duration; most > 0 && c.Duration("time") > most {
		return fmt.Errorf("--time %s is over allocation.max_time, which is %s; ask for less", c.Duration("time"), most)
	}
	box, err := sandbox.New(cfg.StateDir)
	if err != nil {
		return err
	}
	holder := runHolder(c, box, caller)
	if len(request) > 0 {
		if holder.Inside = box.Enclosing; box.Enclosing == "" {
			holder.Joins = environ.Get(command.Environ(), lease.TokenVariable)
		}
	}
	defer func() { _ = lease.Release(cfg, holder.Key) }() // the lease ends with this process anyway
	plan, cfg, err := admitWaiting(c, cfg, caller, pipeline.Workload{
		Holder: holder, Request: request, Env: command.Environ(), LimitsMemory: true,
		Image: func() (*driverfiles.Image, error) { return box.Image(command) },
		Wait:  pipeline.Wait{Check: command.CheckExists},
	})
	if _, missing := errors.AsType[sandbox.NotFoundError](err); missing {
		return cli.Exit(err.Error(), sandbox.CodeNotFound)
	} else if err != nil {
		return errors.Join(err, box.Discard())
	}
	return runAdmitted(c, job{cfg, box, command, holder}, request, plan)
}

// job is a command that has been granted its devices.
type job struct {
	cfg     *config.Config
	box     *sandbox.Sandbox
	command sandbox.Command
	holder  lease.Holder
}

func runAdmitted(c *cli.Context, j job, request devices.Request, plan devices.Plan) error {
	leased := !request.OnlyMonitors()
	if leased {
		plan.Env = append(plan.Env, lease.TokenVariable+"="+j.holder.Token)
	}
	j.command.Starting = func() error {
		if err := memorylimit.Apply(j.cfg, plan.MemoryLimit, j.box.Cgroup); err != nil || !leased {
			return err
		}
		// Tie the lease to the cgroup only once the sandbox is complete. A kill before
		// then can leave a process behind in it, which must not keep the devices.
		return lease.Move(j.cfg, j.holder.Key, j.holder.Pid, j.box.Cgroup)
	}
	j.command.Stopping = func() { _ = lease.MarkStopping(j.cfg, j.holder.Key) } // if this fails, counts just do not wait
	limit := timeLimit(c.Duration("time"), j.cfg)
	j.command.TimeLimit = j.timeLeft(limit)
	j.command.TimedOut = func() {
		_ = lease.StopMembers(j.cfg, j.holder.Key, fmt.Sprintf("its time limit of %s has passed", limit))
	}
	exit, err := j.box.Run(plan, j.command)
	switch {
	case err != nil:
		return cli.Exit(err.Error(), max(exit.Code, 1))
	case exit.TimedOut:
		return cli.Exit(fmt.Sprintf("the command was stopped, because its time limit of %s has passed", limit), codeTimedOut)
	case exit.Interrupted:
		_ = lease.Release(j.cfg, j.holder.Key)
		sandbox.DieOfInterrupt()
	}
	if exit.Code != 0 {
		return cli.Exit("", exit.Code)
	}
	return nil
}

// timeLeft counts allocation.max_time from the start of the job that this one has joined, so that joining gains no time.
func (j job) timeLeft(limit time.Duration) time.Duration {
	most := j.cfg.Allocation.MaxTime.Duration
	if most == 0 || j.holder.Joins == "" {
		return limit
	}
	var outermost *lease.Lease
	if ledger, err := lease.Read(j.cfg); err == nil && ledger.Find(j.holder.Key) != nil {
		outermost = ledger.Outermost(ledger.Find(j.holder.Key))
	}
	switch {
	case outermost == nil: // it has ended this very moment
		return time.Second
	case outermost.Type != lease.Run:
		return limit
	}
	return min(limit, max(most-time.Since(outermost.Since), time.Second))
}

// timeLimit is the shorter of --time and allocation.max_time, or 0 for neither.
func timeLimit(asked time.Duration, cfg *config.Config) time.Duration {
	most := cfg.Allocation.MaxTime.Duration
	return min(cmp.Or(asked, most), cmp.Or(most, asked))
}

func runHolder(c *cli.Context, box *sandbox.Sandbox, caller *sandbox.Caller) lease.Holder {
	user := accountOf(caller)
	return lease.Holder{
		Type: lease.Run, Key: box.Name, Container: box.Name, Name: c.String("name"), Command: strings.Join(c.Args().Slice(), " "),
		User: user, Owner: user, Pid: os.Getpid(), Token: rand.Text(),
	}
}

func runRequest(c *cli.Context) (devices.Request, error) {
	if err := refuseSpacedWait(c); err != nil {
		return nil, err
	}
	switch {
	case !c.IsSet("devices"):
		return nil, usageError(c, "say which devices before the command, as in --devices gpu=0 or --devices none")
	case !c.Args().Present():
		return nil, usageError(c, "name the command to run, after --")
	case c.IsSet("time") && c.Duration("time") <= 0:
		return nil, usageError(c, "--time needs a length of time above zero, such as 90m or 4h")
	}
	return devices.ParseRequest(c.String("devices"))
}

package cli

import (
	"context"
	"errors"
	"fmt"
	"os"
	"strings"
	"time"

	"github.com/urfave/cli/v2"

	"accelgate/devices"
	"accelgate/internal/apply/sandbox"
	"accelgate/internal/grant/lease"
	"accelgate/internal/pipeline"
	"accelgate/internal/plan/driverfiles"
	"accelgate/internal/text/printable"
)

func runCommand() *cli.Command {
	return &cli.Command{
		Name:      "run",
		Usage:     "run a host command with only the devices that it asks for",
		ArgsUsage: "--devices REQUEST -- COMMAND [ARGUMENT...]",
		Description: `The command has the host's files, its own /dev, and only those devices. Its
terminal, pipes, signals, directory and environment are yours. Under sudo it
runs as you. When it ends, whatever it left running is killed.

The exit code is the command's, or 128 plus the signal that ended it.

Examples:
  sudo accelgate run --devices gpu=0 -- nvidia-smi -L
  sudo accelgate run --wait --devices gpu:2 -- python train.py
  sudo accelgate run --wait=30m --devices gpu:1,fpga:1 -- ./bench`,
		Flags: []cli.Flag{
			&cli.StringFlag{Name: "devices", Usage: "the `REQUEST`, such as gpu=0,fpga=1, gpu:2 or none"},
			&cli.GenericFlag{Name: "wait", Value: &waitFlag{}, Usage: "queue for busy devices; --wait=`DURATION` gives up after that long"},
		},
		Action: run,
	}
}

// waitFlag is the value of --wait[=DURATION].
type waitFlag struct {
	waits bool
	limit time.Duration // 0 for none
}

func (p *waitFlag) IsBoolFlag() bool { return true }

func (p *waitFlag) String() string { return "" }

func (p *waitFlag) Set(text string) error {
	if text == "true" || text == "false" { // a bare --wait arrives as true
		*p = waitFlag{waits: text == "true"}
		return nil
	}
	limit, err := time.ParseDuration(text)
	if err != nil || limit < 0 {
		return errors.New("give a length of time with its unit, such as --wait=90s or --wait=2h")
	}
	*p = waitFlag{waits: limit > 0, limit: limit}
	return nil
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
	command, err := sandbox.Inherit(c.Args().Slice(), caller)
	if err != nil {
		return err
	}
	cfg, err := loadCallersConfig(c, caller)
	if err != nil {
		return err
	}
	box, err := sandbox.New(cfg.StateDir)
	if err != nil {
		return err
	}
	holder := lease.Holder{
		Key: box.Name, Container: box.Name, Command: strings.Join(c.Args().Slice(), " "), User: "root",
		Pid: os.Getpid(),
	}
	if caller != nil {
		holder.User = caller.Name
	}
	defer func() { _ = lease.Release(cfg, holder.Key) }() // the lease ends with this process anyway
	workload := pipeline.Workload{
		Holder: holder, Request: request, Env: command.Environ(),
		Image: func() (*driverfiles.Image, error) { return box.Image(command) },
	}
	if wait, _ := c.Generic("wait").(*waitFlag); wait.waits {
		var cancel context.CancelFunc
		workload.Mode = pipeline.Queue
		workload.Wait, cancel = queueFor(c, wait.limit)
		defer cancel()
	}
	plan, err := pipeline.Admit(cfg, workload)
	if err != nil {
		return errors.Join(err, box.Discard())
	}
	if len(plan.Devices) > 0 {
		// Tie the lease to the cgroup only once the sandbox is complete. A kill before
		// then can leave a process behind in it, which must not keep the devices.
		command.Starting = func() error { return lease.Move(cfg, holder.Key, holder.Pid, box.Cgroup) }
	}
	command.Stopping = func() { _ = lease.MarkStopping(cfg, holder.Key) } // if this fails, counts just do not wait
	code, err := box.Run(plan, command)
	switch {
	case err != nil:
		return cli.Exit(err.Error(), max(code, 1))
	case code != 0:
		return cli.Exit("", code)
	}
	return nil
}

func runRequest(c *cli.Context) (devices.Request, error) {
	if _, err := time.ParseDuration(c.Args().First()); err == nil && c.IsSet("wait") {
		return nil, usageError(c, "write --wait="+c.Args().First())
	}
	if !c.IsSet("devices") {
		return nil, usageError(c, "say which devices before the command, as in --devices gpu=0 or --devices none")
	}
	if !c.Args().Present() {
		return nil, usageError(c, "name the command to run, after --")
	}
	return devices.ParseRequest(c.String("devices"))
}

// queueFor returns how the command waits, and a function that ends its timeout.
func queueFor(c *cli.Context, limit time.Duration) (pipeline.Wait, context.CancelFunc) {
	wait, cancel := pipeline.Wait{Context: c.Context}, func() {}
	if limit > 0 {
		wait.Context, cancel = context.WithTimeoutCause(c.Context, limit, fmt.Errorf("--wait=%s has passed", limit))
	}
	// Stderr can block, as after Ctrl-S. The waiter must still take its turn, or it would hold up those behind it.
	reasons := make(chan string, 16)
	go func() {
		for reason := range reasons {
			fmt.Fprintln(c.App.ErrWriter, "accelgate: waiting:", printable.Line(reason))
		}
	}()
	wait.Report = func(reason string) {
		select {
		case reasons <- reason:
		default:
		}
	}
	return wait, cancel
}

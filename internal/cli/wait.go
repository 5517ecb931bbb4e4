package cli

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/urfave/cli/v2"

	"accelgate/config"
	"accelgate/devices"
	"accelgate/internal/apply/sandbox"
	"accelgate/internal/pipeline"
	"accelgate/internal/text/printable"
)

func waitFlag() cli.Flag {
	return &cli.GenericFlag{Name: "wait", Value: &waitValue{}, Usage: "queue for busy devices; --wait=`DURATION` gives up after that long"}
}

// waitValue is the value of --wait[=DURATION].
type waitValue struct {
	waits bool
	limit time.Duration // 0 for none
}

func (p *waitValue) IsBoolFlag() bool { return true }

func (p *waitValue) String() string { return "" }

func (p *waitValue) Set(text string) error {
	if text == "true" || text == "false" { // a bare --wait arrives as true
		*p = waitValue{waits: text == "true"}
		return nil
	}
	limit, err := time.ParseDuration(text)
	if err != nil || limit < 0 {
		return errors.New("give a length of time with its unit, such as --wait=90s or --wait=2h")
	}
	*p = waitValue{waits: limit > 0, limit: limit}
	return nil
}

// refuseSpacedWait catches `--wait 30m`, in which the duration would be taken for an argument.
func refuseSpacedWait(c *cli.Context) error {
	if _, err := time.ParseDuration(c.Args().First()); err == nil && c.IsSet("wait") {
		return usageError(c, "write --wait="+c.Args().First())
	}
	return nil
}

// admitWaiting is pipeline.Admit for a command that has --wait. It also returns the config that was in force at the grant.
func admitWaiting(c *cli.Context, cfg *config.Config, caller *sandbox.Caller, workload pipeline.Workload) (devices.Plan, *config.Config, error) {
	if caller != nil && workload.Request.Monitors() {
		return devices.Plan{}, cfg, fmt.Errorf("+monitor opens other users' devices, so it is not for users of sudo; %s", asRootAdvice)
	}
	if wait, _ := c.Generic("wait").(*waitValue); wait.waits {
		workload.Mode, workload.Wait.Context, workload.Wait.Report = pipeline.Queue, c.Context, reporter(c)
		if wait.limit > 0 {
			var cancel context.CancelFunc
			workload.Wait.Context, cancel = context.WithTimeoutCause(c.Context, wait.limit, fmt.Errorf("--wait=%s has passed", wait.limit))
			defer cancel()
		}
		workload.Wait.Config = func() (*config.Config, error) {
			current, err := loadCallersConfig(c, caller)
			if err == nil && current.StateDir != cfg.StateDir {
				err = fmt.Errorf("state_dir has changed from %s while this waited; change it back, or start this again", cfg.StateDir)
			}
			if err == nil {
				cfg = current
			}
			return current, err
		}
	}
	plan, err := pipeline.Admit(cfg, workload)
	return plan, cfg, err
}

// reporter prints why a command waits. Stderr can block, as after Ctrl-S. The waiter must still
// take its turn, or it would hold up those behind it.
func reporter(c *cli.Context) func(reason string) {
	reasons := make(chan string, 16)
	go func() {
		for reason := range reasons {
			fmt.Fprintln(c.App.ErrWriter, "accelgate: waiting:", printable.Line(reason))
		}
	}()
	return func(reason string) {
		select {
		case reasons <- reason:
		default:
		}
	}
}

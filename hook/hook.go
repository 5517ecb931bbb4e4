// Package hook is accelgate-hook: it gives devices to a container that a
// runtime is creating. Package wrapper, below it, edits the spec beforehand instead.
package hook

import (
	"errors"
	"flag"
	"fmt"
	"io"
	"os"

	"accelgate/config"
	"accelgate/hook/internal/admit"
	"accelgate/internal/grant/lease"
	"accelgate/internal/text/printable"
	"accelgate/internal/version"
)

const usage = `Usage: accelgate-hook [--config FILE] prestart | createRuntime | poststop

An OCI hook; runc or crun calls it, with the container's state on stdin.

  prestart, createRuntime  give the container the devices that it asks for
  poststop                 free them at once (optional)

Example, in config.json:
  "hooks": {"createRuntime": [{"path": "/usr/bin/accelgate-hook", "args": ["accelgate-hook", "prestart"]}]}
`

// call is the hook's command line. Its environment is never read: an image may shape it.
type call struct {
	configPath string
	operands   []string
}

// Main runs the command line, and returns the exit code.
func Main(args []string) int {
	var c call
	flags := flag.NewFlagSet("", flag.ContinueOnError)
	flags.SetOutput(io.Discard)
	flags.StringVar(&c.configPath, "config", "", "")
	showVersion := flags.Bool("version", false, "")
	err := flags.Parse(args[1:])
	name := flags.Arg(0)
	if err == nil && name != "" {
		err = flags.Parse(flags.Args()[1:])
	}
	c.operands = flags.Args()
	stage := stageNamed(name, len(c.operands) > 0)
	switch {
	case errors.Is(err, flag.ErrHelp):
		fmt.Print(usage)
		return 0
	case *showVersion:
		fmt.Println("accelgate-hook version", version.Version)
		return 0
	case err == nil && stage == nil:
		err = fmt.Errorf("%.100q is not a stage", append([]string{name}, c.operands...))
		fallthrough
	case err != nil:
		fmt.Fprintf(os.Stderr, "accelgate-hook: %s\n\n%s", printable.Line(err.Error()), usage)
		return 2
	}
	state, err := readState(os.Stdin)
	if err == nil {
		err = stage(c, state)
	}
	if err != nil {
		fmt.Fprintln(os.Stderr, "accelgate-hook:", printable.Text(err.Error()))
		return 1
	}
	return 0
}

func stageNamed(name string, hasOperands bool) func(call, state) error {
	switch {
	case name == "adopt":
		return adopt
	case name == "cdi" && hasOperands:
		return byCDI
	case hasOperands:
		return nil
	case name == "prestart" || name == "createRuntime":
		return prestart
	case name == "poststop":
		return poststop
	}
	return nil
}

// poststop only frees sooner, so a config that cannot be read is no reason to fail a delete.
func poststop(c call, s state) error {
	if cfg, err := config.LoadForStart(c.configPath); err == nil {
		return lease.Release(cfg, admit.Key(s.Bundle, s.ID))
	}
	return nil
}

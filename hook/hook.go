// Package hook is accelgate-hook: it gives devices to a container that a
// runtime is creating. Package wrapper, below it, edits the spec beforehand instead.
package hook

import (
	"errors"
	"flag"
	"fmt"
	"io"
	"os"
	"path/filepath"

	"accelgate/config"
	"accelgate/hook/internal/workload"
	"accelgate/internal/grant/lease"
	"accelgate/internal/text/printable"
	"accelgate/internal/version"
)

const usage = `Usage: accelgate-hook [--config FILE] COMMAND

An OCI hook; runc or crun calls it, with the container's state on stdin.

  prestart, createRuntime  give the container the devices that it asks for
  poststop                 free them at once (optional)

accelgate runs these itself:

  adopt JSON               from accelgate-runtime: move the lease to the container, create
                           the device nodes in JSON, and add them to its systemd unit
  cdi REQUEST              from a CDI spec: lease those devices, and mount their driver
  claim KEY REQUEST        from a Kubernetes claim: check its lease, and mount the driver
  await KEY                from the hook: sleep until that lease's container ends, and log the time

Example, in config.json (the packages install to /usr/bin):
  "hooks": {"createRuntime": [{"path": "/usr/local/bin/accelgate-hook", "args": ["accelgate-hook", "prestart"]}]}
`

// call is the hook's command line. Its environment is never read: an image may shape it.
type call struct {
	configPath string
	operands   []string
}

// Main runs the command line, and returns the exit code.
func Main(args []string) int {
	if filepath.Base(args[0]) == nvidiaCLI {
		return exitCode(configure(args[1:]))
	}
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
	command := commandNamed(name, len(c.operands) > 0)
	switch {
	case errors.Is(err, flag.ErrHelp):
		fmt.Print(usage)
		return 0
	case *showVersion:
		fmt.Println("accelgate-hook version", version.Version)
		return 0
	case err == nil && command == nil:
		err = fmt.Errorf("%.100q is not a command", append([]string{name}, c.operands...))
		fallthrough
	case err != nil:
		fmt.Fprintf(os.Stderr, "accelgate-hook: %s\n\n%s", printable.Line(err.Error()), usage)
		return 2
	}
	var given state
	if name != awaitCommand {
		given, err = readState(os.Stdin)
	}
	if err == nil {
		err = command(c, given)
	}
	return exitCode(err)
}

func exitCode(err error) int {
	if err != nil {
		fmt.Fprintln(os.Stderr, "accelgate-hook:", printable.Text(err.Error()))
		return 1
	}
	return 0
}

func commandNamed(name string, hasOperands bool) func(call, state) error {
	switch {
	case name == "adopt":
		return finishCreate
	case name == awaitCommand && hasOperands:
		return await
	case name == "claim" && hasOperands:
		return completeClaim
	case name == "cdi" && hasOperands:
		return completeCDI
	case hasOperands:
		return nil
	case name == "prestart" || name == "createRuntime":
		return prestart
	case name == "poststop":
		return poststop
	}
	return nil
}

// poststop only releases the lease early, so an unreadable config does not fail the container's deletion.
func poststop(c call, s state) error {
	if cfg, err := config.LoadTrusted(c.configPath); err == nil {
		return lease.Release(cfg, workload.Key(s.Bundle, s.ID))
	}
	return nil
}

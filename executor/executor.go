// Package executor is a drop-in for Hadoop's container-executor: the same command line,
// files and exit codes. It trusts root's files and nothing else; docs/security.md says how.
package executor

import (
	"cmp"
	"fmt"
	"os"
	"strings"

	"accelgate/devices"
	"accelgate/executor/internal/account"
	"accelgate/executor/internal/confine"
	"accelgate/executor/internal/exit"
	"accelgate/executor/internal/fallback"
	"accelgate/executor/internal/idcheck"
	"accelgate/executor/internal/job"
	"accelgate/executor/internal/reexec"
	"accelgate/executor/internal/traffic"
	"accelgate/internal/text/printable"
)

const usage = `the NodeManager calls this program, as one of:
  --checksetup
  --module-gpu | --module-fpga | --module-devices  --container_id ID [--excluded_gpus | --excluded_fpgas | --excluded_devices LIST]
  --mount-cgroups HIERARCHY CONTROLLER=PATH...
  --tc-modify-state | --tc-read-state | --tc-read-stats  FILE
  --exec-container | --run-docker | --run-runc-container  FILE
  --inspect-docker-container FORMAT ID | --remove-docker-container [HIERARCHY] ID | --reap-runc-layer-mounts COUNT
  RUN_AS USER COMMAND ARGUMENTS...   (0 initialize, 1 launch, 2 signal, 3 delete, 4 launch in Docker, 5 list, 6 sync sysfs)`

const signalCommand = "2"

// Main runs one call and returns its exit status. It takes over the process: identity, environment and umask.
func Main(argv []string) int {
	if len(argv) > 1 && argv[1] == idcheck.Flag { // a copy of this program, as a Docker container's entry point
		return idcheck.Main(argv[2:])
	}
	err := run(argv[min(1, len(argv)):])
	code, report := exit.Of(err)
	if report {
		fmt.Fprintln(os.Stderr, "container-executor:", printable.Text(err.Error()))
	}
	return int(code)
}

func run(args []string) error {
	if len(args) >= 2 && args[0] == reexec.Flag {
		return runReexec(args[1], args[2:])
	}
	n, warnings, err := setUp(len(args) > 2 && args[2] == signalCommand && !strings.HasPrefix(args[0], "--"))
	switch {
	case err != nil:
		return err
	case len(args) == 0:
		return exit.Arguments.Errorf("%s", usage)
	case args[0] == "--checksetup":
		for _, warning := range warnings {
			fmt.Fprintf(os.Stderr, "container-executor: warning: %s:%d: %s; %s\n", n.PolicyFile, warning.Line, warning.Message, warning.Fix)
		}
		if err := confine.ForgetSeen(n); err != nil { // no reason to stop a NodeManager
			fmt.Fprintln(os.Stderr, "container-executor: warning:", err)
		}
		return nil
	case strings.HasPrefix(args[0], "--"):
		return runOption(n, args[0], args[1:])
	case len(args) < 3:
		return exit.Arguments.Errorf("%s", usage)
	}
	return runAsUser(n, args[0], args[1], args[2], args[3:])
}

// runReexec runs a mode that only the executor may ask for. The real uid shows who asks, because setuid leaves it unchanged.
func runReexec(mode string, args []string) error {
	if os.Getuid() != 0 {
		return exit.UnknownCommand.Errorf("%s is for the executor's own use", reexec.Flag)
	}
	switch mode {
	case reexec.BecomeMode:
		return reexec.RunBecome()
	case fallback.QueryVerb:
		return fallback.RunQuery()
	}
	if err := account.BecomeRoot(); err != nil {
		return err
	}
	if mode == waitMode {
		return resumeWaiting(args)
	}
	return exit.UnknownCommand.Errorf("unknown mode %.100q", mode)
}

func runOption(n *job.Node, option string, args []string) error {
	withFile := func(operation func(string) error) error {
		if len(args) != 1 {
			return exit.Arguments.Errorf("%s takes one file", option)
		}
		return operation(args[0])
	}
	tc := func(mode traffic.Mode) error {
		return withFile(func(file string) error { return traffic.Run(n, mode, file) })
	}
	switch option {
	case "--module-gpu":
		return runKindModule(n, devices.GPU, n.Policy.GPU.Module(), args)
	case "--module-fpga":
		return runKindModule(n, devices.FPGA, n.Policy.FPGA, args)
	case "--module-devices":
		return runDevicesModule(n, args)
	case "--mount-cgroups":
		return mountCgroups(n, args)
	case "--tc-modify-state":
		return tc(traffic.Modify)
	case "--tc-read-state":
		return tc(traffic.ReadState)
	case "--tc-read-stats":
		return tc(traffic.ReadStats)
	case "--exec-container":
		return withFile(func(file string) error { return openShell(n, file) })
	}
	return runContainerOption(n, option, args)
}

type userCommand func(n *job.Node, runAs account.User, user string, args []string) error

func runAsUser(n *job.Node, runAsName, user, number string, args []string) error {
	var command userCommand
	authorize := account.Authorize
	switch number {
	case "0":
		command = initialize
	case "1":
		command = launch
	case signalCommand:
		command, authorize = signalJob, account.AuthorizeWithoutGroups
	case "3":
		command = deleteFiles
	case "4":
		command = launchInDocker
	case "5":
		command = listFiles
	case "6":
		command = syncSysfs
	default:
		return exit.UnknownCommand.Errorf("unknown command %.100q; %s", number, usage)
	}
	if err := cmp.Or(job.CheckUserName(runAsName), job.CheckUserName(user)); err != nil {
		return err
	}
	// The NodeManager drops these lines. Without them it would read an empty listing as one empty name.
	fmt.Printf("main : command provided %s\nmain : run as user is %s\nmain : requested yarn user is %s\n", number, runAsName, user)
	runAs, err := authorize(runAsName, n.Policy)
	if err != nil {
		return err
	}
	return command(n, runAs, user, args)
}

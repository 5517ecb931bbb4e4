// Package cli defines the accelgate program: one file per command.
package cli

import (
	"errors"
	"fmt"
	"os"
	"os/exec"

	"github.com/urfave/cli/v2"

	"accelgate/internal/text/printable"
	"accelgate/internal/version"
)

// App returns the program's commands. Man pages and completions are made from them.
func App() *cli.App {
	app := &cli.App{
		Name:    "accelgate",
		Usage:   "give a workload exactly the GPUs and FPGAs that it asks for",
		Version: version.Version,
		Description: `Examples:
  accelgate list
  accelgate plan gpu=0,fpga=1
  sudo accelgate run --devices gpu:2 -- python train.py
  sudo accelgate setup docker`,
		Commands: []*cli.Command{
			listCommand(),
			statusCommand(),
			runCommand(),
			holdCommand(),
			releaseCommand(),
			cancelCommand(),
			usageCommand(),
			drainCommand(),
			resumeCommand(),
			planCommand(),
			refreshCommand(),
			cdiCommand(),
			doctorCommand(),
			configCommand(),
			setupCommand(),
			yarnCommand(),
			slurmCommand(),
			limitMemoryCommand(),
		},
		Flags:                     []cli.Flag{configFlag()},
		Action:                    refuseUnknownCommand,
		OnUsageError:              onUsageError,
		DisableSliceFlagSeparator: true,
		ExitErrHandler:            func(*cli.Context, error) {}, // only main exits
	}
	shareBehaviour(app.Commands)
	return app
}

// Main runs the command line, and returns the exit code: 1 on failure, 2 on
// wrong usage, or that of a cli.Exit which a command returns.
func Main(args []string) int {
	app := App()
	var unknownTopic error // the library would exit with 3, and this callback cannot return an error
	app.CommandNotFound = func(_ *cli.Context, name string) {
		unknownTopic = cli.Exit(fmt.Sprintf("no help topic for %.100q; see accelgate --help", name), 2)
	}
	err := app.Run(flagsFirst(app, args))
	if err == nil {
		err = unknownTopic
	}
	if err == nil {
		return 0
	}
	if err.Error() != "" { // cli.Exit("", code) is the library's way to exit silently
		fmt.Fprintln(os.Stderr, "accelgate:", printable.Text(err.Error()))
	}
	// A helper program's exit code is not ours.
	_, fromHelper := errors.AsType[*exec.ExitError](err)
	if coded, ok := errors.AsType[cli.ExitCoder](err); ok && !fromHelper {
		return coded.ExitCode()
	}
	return 1
}

package cli

import (
	"fmt"
	"slices"
	"strings"

	"github.com/urfave/cli/v2"

	"accelgate/internal/text/suggest"
)

// usageError makes the program exit with 2.
func usageError(c *cli.Context, problem string) error {
	return cli.Exit(fmt.Sprintf("%s; see %s --help", problem, c.Command.HelpName), 2)
}

func onUsageError(c *cli.Context, err error, _ bool) error { return usageError(c, err.Error()) }

// shareBehaviour gives each command --config, and has it refuse arguments unless it states some.
func shareBehaviour(commands []*cli.Command) {
	for _, command := range commands {
		command.OnUsageError, command.HideHelpCommand = onUsageError, true
		command.Flags = append(command.Flags, configFlag())
		shareBehaviour(command.Subcommands)
		switch action := command.Action; {
		case action == nil:
			command.Action = refuseUnknownCommand
		case command.ArgsUsage == "" && !command.SkipFlagParsing:
			command.Action = func(c *cli.Context) error {
				if c.Args().Present() {
					return usageError(c, fmt.Sprintf("unexpected argument %.100q", c.Args().First()))
				}
				return action(c)
			}
		}
	}
}

func refuseUnknownCommand(c *cli.Context) error {
	var names []string
	for _, command := range c.Command.VisibleCommands() {
		names = append(names, command.Name)
	}
	if !c.Args().Present() {
		return usageError(c, "name a command: "+strings.Join(names, ", "))
	}
	nearest, edits := suggest.Nearest(c.Args().First(), names)
	if synonym := synonyms()[strings.ToLower(c.Args().First())]; slices.Contains(names, synonym) {
		nearest = synonym
	} else if edits > max(2, len(nearest)/3) {
		return usageError(c, fmt.Sprintf("unknown command %.100q (the commands are %s)", c.Args().First(), strings.Join(names, ", ")))
	}
	return usageError(c, fmt.Sprintf("unknown command %.100q (did you mean %q?)", c.Args().First(), nearest))
}

// synonyms are other tools' names for our commands.
func synonyms() map[string]string {
	return map[string]string{
		"kill": "cancel", "stop": "cancel", "rm": "cancel", "ls": "list", "ps": "status", "top": "status", "queue": "status",
		"reserve": "hold", "free": "release", "exec": "run", "submit": "run", "history": "usage", "undrain": "resume",
	}
}

// flagsFirst lets flags follow arguments, as in `drain gpu=0 --reason hot`,
// where the library would stop at the first argument. What follows the first
// argument of run belongs to the command that it starts.
func flagsFirst(app *cli.App, args []string) []string {
	current := &cli.Command{Flags: app.Flags, Subcommands: app.Commands}
	ordered, arguments := slices.Clone(args[:1]), []string{"--"}
	for at := 1; at < len(args); at++ {
		arg := args[at]
		switch child := current.Command(arg); {
		case current.Name == "run" || current.SkipFlagParsing:
			return args
		case arg == "--":
			arguments, at = append(arguments, args[at+1:]...), len(args)
		case strings.HasPrefix(arg, "-") && arg != "-":
			if ordered = append(ordered, arg); takesValue(current, strings.TrimLeft(arg, "-")) {
				if at++; at == len(args) {
					return ordered // for the library to refuse
				}
				ordered = append(ordered, args[at])
			}
		case child != nil && len(arguments) == 1:
			ordered, current = append(ordered, arg), child
		default:
			arguments = append(arguments, arg)
		}
	}
	if len(arguments) == 1 || len(current.Subcommands) > 0 {
		return args
	}
	return append(ordered, arguments...)
}

func takesValue(command *cli.Command, name string) bool {
	return slices.ContainsFunc(command.Flags, func(flag cli.Flag) bool {
		described, ok := flag.(cli.DocGenerationFlag)
		return ok && described.TakesValue() && slices.Contains(flag.Names(), name)
	})
}

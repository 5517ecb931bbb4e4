package cli

import (
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/urfave/cli/v2"

	"accelgate/devices"
	"accelgate/internal/cli/configimport"
	"accelgate/internal/cli/setup"
	"accelgate/internal/hadoop/nodemanager"
	"accelgate/internal/sys/safefs"
	"accelgate/internal/text/printable"
)

func setupCommand() *cli.Command {
	return &cli.Command{
		Name:      "setup",
		Usage:     "configure a container engine, YARN or Slurm to use accelgate, or undo that",
		ArgsUsage: "[" + engineNames("|") + "]",
		Description: `With no argument, it configures whatever is installed, except Slurm. It shows each change,
keeps every other setting and comment, saves a backup, and restarts nothing.
Run by a user, it configures that user's rootless Docker or podman.

Examples:
  sudo accelgate setup --dry-run
  sudo accelgate setup docker --default
  sudo accelgate setup containerd --as nvidia
  sudo accelgate setup yarn --group hadoop --schedule
  sudo accelgate setup yarn --config-file /opt/hadoop/etc/hadoop/yarn-site.xml
  sudo accelgate setup slurm
  sudo accelgate setup --undo`,
		Flags: []cli.Flag{
			&cli.BoolFlag{Name: "dry-run", Usage: "show the change, and write nothing", DisableDefaultText: true},
			&cli.BoolFlag{Name: "undo", Usage: "take accelgate out of the engine's settings", DisableDefaultText: true},
			&cli.StringFlag{
				Name: "config-file", Usage: "change the engine's settings in `FILE`, not in their usual place", TakesFile: true,
			},
			&cli.BoolFlag{Name: "default", Usage: "make accelgate the engine's default runtime", DisableDefaultText: true},
			&cli.StringFlag{Name: "as", Usage: "also answer to the runtime `NAME`, such as nvidia"},
			&cli.BoolFlag{
				Name: "gpus", DisableDefaultText: true,
				Usage: "serve --gpus of docker run and ctr run even where NVIDIA's toolkit does; --gpus=false leaves it alone",
			},
			&cli.StringFlag{Name: "group", Usage: "the NodeManager's `GROUP`, if yarn-site.xml names none"},
			&cli.StringFlag{Name: "user", Usage: "the NodeManager's `ACCOUNT`, if it is not yarn or the owner of its local directories"},
			&cli.BoolFlag{Name: "schedule", Usage: "have YARN schedule this node's GPUs and FPGAs", DisableDefaultText: true},
			&cli.BoolFlag{
				Name: "class", Value: true, DisableDefaultText: true,
				Usage: "use accelgate's executor class for YARN, if installed; --class=false keeps Hadoop's",
			},
		},
		Action: runSetup,
	}
}

func engineNames(separator string) string {
	var names []string
	for _, engine := range setup.Engines() {
		names = append(names, string(engine))
	}
	return strings.Join(names, separator)
}

func runSetup(c *cli.Context) error {
	named := setup.Engine(strings.ToLower(c.Args().First()))
	options := setup.Options{
		ConfigFile: c.String("config-file"), As: c.String("as"), Default: c.Bool("default"),
		Group: c.String("group"), User: c.String("user"), Schedule: c.Bool("schedule"), StockClass: !c.Bool("class"),
		Discover: func() (nodemanager.Devices, error) {
			cfg, err := loadConfig(c)
			if err != nil {
				return nodemanager.Devices{}, err
			}
			return nodemanager.Discover(c.Context, cfg)
		},
		Offered: func() ([]devices.Device, string, error) { return offeredToSlurm(c) },
	}
	if c.IsSet("gpus") {
		options.GPUs = new(c.Bool("gpus"))
	}
	if err := errors.Join(checkSetupUsage(c, named), options.Check()); err != nil {
		return usageError(c, err.Error())
	}
	host, err := setup.ThisHost()
	if err != nil {
		return err
	}
	engines, planFor := host.Installed(), host.Configure
	if c.Bool("undo") { // an engine's files can outlast the engine
		engines, planFor = host.Configurable(), host.Undo
	} else if err := safefs.CheckTrusted(host.Programs); err != nil && host.UserSettings == "" {
		warn(c, "engines will run these programs as root, and another user could replace them: "+err.Error())
	}
	if named != "" {
		engines = []setup.Engine{named}
	} else if len(engines) == 0 {
		return fmt.Errorf("no engine is installed; install one, or name it: %s", engineNames(", "))
	}
	var failures []error // one engine's fault does not hold up the others
	for _, engine := range engines {
		plan, err := planFor(engine, options)
		if err == nil && options.As == "nvidia" {
			plan.Notes = append(plan.Notes, toolkitModeNote(c))
		}
		if err == nil {
			err = applySetup(c, engine, plan)
		}
		failures = append(failures, err)
	}
	return errors.Join(failures...)
}

// toolkitModeNote says which of the toolkit's two behaviours the runtime that takes its name will have.
func toolkitModeNote(c *cli.Context) string {
	cfg, err := loadConfig(c)
	if err != nil {
		return "accelgate's own config cannot be used: " + err.Error()
	}
	return configimport.DescribeToolkitMode(cfg.Policy.ToolkitMode)
}

func checkSetupUsage(c *cli.Context, named setup.Engine) error {
	forEngines, forYARN := []string{"default", "as"}, []string{"group", "user", "schedule", "class"}
	switch {
	case c.NArg() > 1:
		return errors.New("name one engine, or none for all that are installed")
	case c.NArg() == 1 && !slices.Contains(setup.Engines(), named):
		return fmt.Errorf("unknown engine %.100q; the engines are %s", c.Args().First(), engineNames(", "))
	case c.IsSet("config-file") && (named == "" || c.String("config-file") == ""):
		return errors.New("--config-file needs a path, and the name of the engine that reads it")
	case c.IsSet("config") && named != setup.Slurm:
		return errors.New("setup does not read accelgate's own --config; name an engine's settings with --config-file")
	case c.Bool("undo") && slices.ContainsFunc(slices.Concat(forEngines, forYARN), c.IsSet):
		return errors.New("--undo takes back everything, so it goes with none of --default, --as, --group, --user, " +
			"--schedule and --class")
	case c.IsSet("gpus") && named != "" && named != setup.Docker && named != setup.Containerd:
		return errors.New("--gpus is for docker and containerd")
	case slices.ContainsFunc(forYARN, c.IsSet) && named != "" && named != setup.YARN:
		return errors.New("--group, --user, --schedule and --class are for yarn")
	case (named == setup.YARN || named == setup.Slurm) && slices.ContainsFunc(forEngines, c.IsSet):
		return errors.New("--default and --as are for container engines")
	}
	return nil
}

func applySetup(c *cli.Context, engine setup.Engine, plan setup.Plan) error {
	blanks := strings.NewReplacer("\r\n", "\n", "\t", "    ")
	say := func(text string) { fmt.Fprintf(c.App.Writer, "%s: %s\n", engine, printable.Line(text)) }
	for _, step := range plan.Steps {
		fmt.Fprintln(c.App.Writer, printable.Text(blanks.Replace(step.Change+"\n")))
		if c.Bool("dry-run") {
			continue
		}
		if err := step.Apply(); err != nil {
			return fmt.Errorf("%s: the change above was not made: %w", engine, err)
		}
	}
	for _, note := range plan.Notes {
		say(note)
	}
	switch {
	case len(plan.Steps) == 0:
		say("nothing to change")
	case c.Bool("dry-run"):
		say("a dry run; nothing was written")
	default:
		say(plan.Restart)
	}
	return nil
}

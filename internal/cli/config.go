package cli

import (
	"cmp"
	"fmt"
	"io"
	"os"

	"github.com/urfave/cli/v2"

	"accelgate/config"
	"accelgate/internal/cli/configimport"
	"accelgate/internal/cli/configview"
	"accelgate/internal/hadoop/nodemanager"
	"accelgate/internal/text/printable"
)

func configCommand() *cli.Command {
	return &cli.Command{
		Name:  "config",
		Usage: "check, show or import the configuration",
		Description: `Examples:
  accelgate config check
  accelgate config show
  accelgate config import /etc/hadoop/conf/container-executor.cfg`,
		Subcommands: []*cli.Command{
			{
				Name: "check", Usage: "read the file, and name its first mistake", ArgsUsage: "[FILE]", Action: checkConfig,
				Description: `Examples:
  accelgate config check
  accelgate config check new.toml`,
			},
			{
				Name: "show", Usage: "print every value in force, and where it came from", ArgsUsage: "[FILE]", Action: showConfig,
				Flags: []cli.Flag{jsonFlag()},
				Description: `With no [executor] table, those values come from the container-executor.cfg
that the installed executor reads.

Examples:
  accelgate config show
  accelgate config show --json`,
			},
			{
				Name: "import", Usage: "print Hadoop's container-executor.cfg or NVIDIA's config.toml as accelgate's",
				ArgsUsage: "FILE [FILE]", Action: importConfig,
				Description: `No file is changed. What has no counterpart is named in a comment, and on
standard error.

Examples:
  accelgate config import /etc/nvidia-container-runtime/config.toml
  accelgate config import /etc/hadoop/conf/container-executor.cfg > new.toml`,
			},
		},
	}
}

// loadWholeConfig checks the devices too. An argument takes the place of --config.
func loadWholeConfig(c *cli.Context) (*config.Config, error) {
	if c.NArg() > 1 {
		return nil, usageError(c, "name one file")
	}
	cfg, err := config.Load(cmp.Or(c.Args().First(), configPath(c)))
	if err != nil {
		return nil, err
	}
	return cfg, cfg.CheckDevices()
}

func checkConfig(c *cli.Context) error {
	cfg, err := loadWholeConfig(c)
	if err != nil {
		return err
	}
	verdict := printable.Line(cfg.Path()) + " is valid"
	if cfg.Path() == "" {
		verdict = "there is no " + config.DefaultPath + ", so the defaults hold"
	}
	_, err = fmt.Fprintln(c.App.Writer, verdict)
	return err
}

func showConfig(c *cli.Context) error {
	cfg, err := loadWholeConfig(c)
	if err != nil {
		return err
	}
	var hadoop *config.ExecutorCfg
	if !cfg.Defines("executor") {
		if hadoop, err = installedExecutorCfg(); err != nil {
			warn(c, "the [executor] values are only the defaults: "+err.Error())
		}
	}
	view, err := configview.Of(cfg, hadoop)
	if err != nil {
		return err
	}
	if c.Bool("json") {
		return jsonTo(c).Encode(view)
	}
	return view.Print(c.App.Writer)
}

// installedExecutorCfg is nil where no executor is installed, or it reads no .cfg.
func installedExecutorCfg() (*config.ExecutorCfg, error) {
	executor := nodemanager.Installed().Executor()
	_, absent := os.Stat(executor)
	switch files, err := config.LoadForExecutor(executor); {
	case err == nil && !files.Config.Defines("executor"):
		return config.ReadExecutorCfg(files.PolicyFile)
	case absent == nil:
		return nil, err
	}
	return nil, nil
}

func importConfig(c *cli.Context) error {
	if !c.Args().Present() {
		return usageError(c, "name a container-executor.cfg, NVIDIA's config.toml, or both")
	}
	result, err := configimport.Files(c.Args().Slice()...)
	if err != nil {
		return err
	}
	for _, omission := range result.LeftOut {
		warn(c, "left out: "+omission)
	}
	_, err = io.WriteString(c.App.Writer, result.TOML)
	return err
}

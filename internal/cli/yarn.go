package cli

import (
	"context"
	"errors"
	"fmt"
	"os"
	"slices"
	"strings"
	"syscall"
	"time"

	"github.com/urfave/cli/v2"

	"accelgate/config"
	"accelgate/devices"
	"accelgate/internal/hadoop/shim"
	"accelgate/internal/inventory/sysfs"
	"accelgate/internal/inventory/vendortool"
)

// liveDeadline leaves time to answer within the 10 s that the NodeManager gives nvidia-smi.
const liveDeadline = 5 * time.Second

func yarnCommand() *cli.Command {
	return &cli.Command{
		Name:  "yarn",
		Usage: "print the inventory as YARN's NodeManager and Spark read it",
		Description: `The scripts in /usr/lib/accelgate/yarn call these commands. None needs root.

Examples:
  accelgate yarn nvidia-smi -q -x
  accelgate yarn fpga-discovery
  accelgate yarn spark gpu`,
		Subcommands: []*cli.Command{
			{
				Name: "nvidia-smi", Usage: "stand in for nvidia-smi -q -x, with every vendor's GPUs",
				Flags: []cli.Flag{
					&cli.BoolFlag{Name: "q", Usage: "query; always on", DisableDefaultText: true},
					&cli.BoolFlag{Name: "x", Usage: "print XML; always on", DisableDefaultText: true},
				},
				Action: answerYARN(func(c *cli.Context, cfg *config.Config, node shim.Node) (string, error) {
					return node.GPUReport(liveReport(c.Context, cfg, node.Inventory))
				}),
			},
			{
				Name: "fpga-discovery", Usage: "list the FPGAs as a device discovery script does",
				Action: answerYARN(func(_ *cli.Context, _ *config.Config, node shim.Node) (string, error) {
					return node.FPGAList()
				}),
			},
			{
				Name: "aocl", Usage: "stand in for aocl diagnose, and pass aocl program on to the real one",
				ArgsUsage: "diagnose [all] | program NAME FILE", Action: answerYARN(standInForAOCL),
			},
			{
				Name: "spark", Usage: "list the devices that this job may open, as a Spark discovery script does",
				ArgsUsage: "gpu | fpga", Action: answerYARN(sparkResource),
			},
		},
	}
}

func answerYARN(answer func(*cli.Context, *config.Config, shim.Node) (string, error)) cli.ActionFunc {
	return func(c *cli.Context) error {
		cfg, err := loadConfig(c)
		if err != nil {
			return err
		}
		inv, err := loadInventory(c, cfg)
		if err != nil {
			return err
		}
		allowed, err := devices.ParseRequest(cfg.Policy.Allowed)
		if err != nil {
			return err
		}
		text, err := answer(c, cfg, shim.Node{Inventory: inv.Examine(), Allowed: allowed})
		if err != nil {
			return err
		}
		_, err = fmt.Fprint(c.App.Writer, text)
		return err
	}
}

// liveReport is the real nvidia-smi's output, for the NodeManager's monitor. Without it, only the readings are missing.
func liveReport(ctx context.Context, cfg *config.Config, inv devices.Inventory) []byte {
	if !slices.ContainsFunc(inv.Devices, func(d devices.Device) bool { return d.Vendor == "nvidia" }) {
		return nil
	}
	ctx, cancel := context.WithTimeout(ctx, liveDeadline)
	defer cancel()
	program := vendortool.Locate(cfg.Discovery.NvidiaSMI, "nvidia-smi", sysfs.Root(cfg.Discovery.DriverRoot))
	report, _ := vendortool.Text(ctx, "discovery.nvidia_smi", program, nil, "-q", "-x") // with one dead card it fails, and still reports the others
	return []byte(report)
}

func standInForAOCL(c *cli.Context, cfg *config.Config, node shim.Node) (string, error) {
	switch args := c.Args(); {
	case args.First() == "diagnose":
		return node.Diagnosis()
	case args.First() == "program" && args.Len() == 3:
		name, err := node.AOCLName(args.Get(1))
		if err != nil {
			return "", err
		}
		program, err := realAOCL(cfg)
		if err != nil {
			return "", err
		}
		// aocl finds its board's package through the NodeManager's environment.
		err = syscall.Exec(program, []string{program, "program", name, args.Get(2)}, os.Environ())
		return "", &os.PathError{Op: "run", Path: program, Err: err}
	}
	return "", usageError(c, "this stand-in knows `diagnose` and `program NAME FILE`")
}

func realAOCL(cfg *config.Config) (string, error) {
	program := vendortool.Locate(cfg.Discovery.AOCL, "aocl", sysfs.Root(cfg.Discovery.Root))
	if program == "" {
		return "", errors.New("programming an FPGA needs Intel's aocl; set discovery.aocl to its path")
	}
	return program, vendortool.Vet(program)
}

func sparkResource(c *cli.Context, _ *config.Config, node shim.Node) (string, error) {
	kind := devices.Kind(strings.ToLower(c.Args().First()))
	if c.NArg() != 1 || !slices.Contains(devices.Kinds(), kind) {
		return "", usageError(c, "name one kind: gpu or fpga")
	}
	return shim.SparkResource(node.Inventory, kind)
}

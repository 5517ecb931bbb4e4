package cli

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"time"

	"github.com/urfave/cli/v2"

	"accelgate/config"
	"accelgate/devices"
	"accelgate/internal/cli/status"
	"accelgate/internal/hadoop/shim"
	"accelgate/internal/inventory/sysfs"
	"accelgate/internal/inventory/vendortool"
)

// liveTimeout leaves time to answer within the 10 s that the NodeManager gives nvidia-smi.
const liveTimeout = 5 * time.Second

func yarnCommand() *cli.Command {
	return &cli.Command{
		Name:  "yarn",
		Usage: "print the inventory as YARN's NodeManager and Spark read it",
		Description: `The discovery shims in lib/accelgate/yarn and the device plugins in
accelgate-yarn.jar call these commands. None needs root.

Examples:
  accelgate yarn nvidia-smi -q -x
  accelgate yarn fpga-discovery
  accelgate yarn spark gpu
  accelgate yarn choose gpu 2 0,1,3`,
		Subcommands: []*cli.Command{
			{
				Name: "nvidia-smi", Usage: "print every vendor's GPUs as nvidia-smi -q -x does",
				Flags: []cli.Flag{
					&cli.BoolFlag{Name: "q", Usage: "query; always on", DisableDefaultText: true},
					&cli.BoolFlag{Name: "x", Usage: "print XML; always on", DisableDefaultText: true},
				},
				Action: answerYARN(func(c *cli.Context, cfg *config.Config, host shim.Host) (string, error) {
					return host.GPUReport(liveReport(c.Context, cfg, host.Inventory))
				}),
			},
			{
				Name: "fpga-discovery", Usage: "list the FPGAs as a device discovery script does",
				Action: answerYARN(func(_ *cli.Context, _ *config.Config, host shim.Host) (string, error) {
					return host.FPGAList()
				}),
			},
			{
				Name: "aocl", Usage: "answer aocl diagnose, and pass aocl program on to the real aocl",
				ArgsUsage: "diagnose [all] | program NAME FILE", Action: answerYARN(aoclShim),
			},
			{
				Name: "spark", Usage: "list the devices that this job may open, as a Spark discovery script does",
				ArgsUsage: "gpu | fpga", Action: answerYARN(sparkResource),
			},
			{
				Name: "devices", Usage: "list the devices for accelgate's device plugin, as JSON",
				ArgsUsage: "KIND [REQUEST]", Action: answerYARN(pluginDevices),
			},
			{
				Name: "choose", Usage: "choose the best COUNT of the devices that YARN has free, as JSON",
				ArgsUsage: "KIND COUNT NUMBER,...", Action: answerYARN(chooseDevices),
			},
		},
	}
}

func answerYARN(answer func(*cli.Context, *config.Config, shim.Host) (string, error)) cli.ActionFunc {
	return func(c *cli.Context) error {
		cfg, err := loadConfig(c)
		if err != nil {
			return err
		}
		inv, err := loadInventory(c, cfg)
		if err != nil {
			return err
		}
		text, err := answer(c, cfg, shim.Host{Inventory: inv.Stat(), Allowed: cfg.AllowedDevices()})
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
	ctx, cancel := context.WithTimeout(ctx, liveTimeout)
	defer cancel()
	program := vendortool.Locate(cfg.Discovery.NvidiaSMI, "nvidia-smi", sysfs.Root(cfg.Discovery.DriverRoot))
	// If one GPU has failed, nvidia-smi exits with an error but still reports the others.
	report, _ := vendortool.Text(ctx, "discovery.nvidia_smi", program, nil, "-q", "-x")
	return []byte(report)
}

func aoclShim(c *cli.Context, cfg *config.Config, host shim.Host) (string, error) {
	switch args := c.Args(); {
	case args.First() == "diagnose":
		return host.Diagnosis()
	case args.First() == "program" && args.Len() == 3:
		name, err := host.AOCLName(args.Get(1))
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
	return "", usageError(c, "this shim knows only `diagnose` and `program NAME FILE`")
}

func realAOCL(cfg *config.Config) (string, error) {
	program := vendortool.Locate(cfg.Discovery.AOCL, "aocl", sysfs.Root(cfg.Discovery.Root))
	if program == "" {
		return "", errors.New("programming an FPGA needs Intel's aocl; set discovery.aocl to its path")
	}
	return program, vendortool.Vet(program)
}

func sparkResource(c *cli.Context, _ *config.Config, host shim.Host) (string, error) {
	kind, known := kindArgument(c)
	if c.NArg() != 1 || !known {
		return "", usageError(c, "name one kind: gpu or fpga")
	}
	return shim.SparkResource(host.Inventory, kind)
}

func kindArgument(c *cli.Context) (kind devices.Kind, known bool) {
	kind = devices.Kind(strings.ToLower(c.Args().First()))
	return kind, slices.Contains(devices.Kinds(), kind)
}

func pluginDevices(c *cli.Context, _ *config.Config, host shim.Host) (string, error) {
	kind, known := kindArgument(c)
	if c.NArg() > 2 || !known {
		return "", usageError(c, "name one kind, gpu or fpga, and at most one request")
	}
	among, err := devices.ParseRequest(cmp.Or(c.Args().Get(1), string(kind)+"=all"))
	if err != nil {
		return "", err
	}
	return host.PluginDevices(kind, among)
}

func chooseDevices(c *cli.Context, cfg *config.Config, host shim.Host) (string, error) {
	kind, known := kindArgument(c)
	count, err := strconv.Atoi(c.Args().Get(1))
	var free []int
	if c.NArg() != 3 || !known || err != nil || json.Unmarshal([]byte("["+c.Args().Get(2)+"]"), &free) != nil {
		return "", usageError(c, "give a kind, a count and the free devices' numbers, such as: gpu 2 0,1,3")
	}
	report, err := status.Gather(cfg, host.Inventory)
	if err != nil {
		return "", err
	}
	// A job can start on a device that others share, may soon start on one that is held, and cannot start on the rest.
	costs := map[devices.Key]int{}
	for i, device := range host.Inventory.Devices {
		preferred := []status.State{status.Free, status.Shared, status.Exclusive}
		if costs[device.Key()] = slices.Index(preferred, report.Devices[i].State); costs[device.Key()] < 0 {
			costs[device.Key()] = len(preferred)
		}
	}
	return host.Choose(kind, count, free, costs)
}

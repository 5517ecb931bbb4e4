package cli

import (
	"errors"
	"fmt"
	"syscall"

	"github.com/urfave/cli/v2"

	"accelgate/internal/apply/cdi"
	"accelgate/internal/sys/tool"
	"accelgate/internal/text/printable"
)

func cdiCommand() *cli.Command {
	return &cli.Command{
		Name:  "cdi",
		Usage: "offer the devices to engines by the Container Device Interface",
		Description: `Examples:
  sudo accelgate cdi generate
  podman run --device accelgate/gpu=0 IMAGE`,
		Subcommands: []*cli.Command{{
			Name:  "generate",
			Usage: "write a spec for each kind of device",
			Description: `A device is named by its index, by its id, or as all. Generate again when
devices come or go; accelgate doctor tells when a spec is stale.

With no flag it also renews accelgate's other specs in /etc/cdi and /run/cdi,
and writes the names nvidia.com/gpu and amd.com/gpu, which podman --gpus uses,
unless another tool serves them.

A spec holds one kind. If --output names a file and the host has both kinds,
the FPGAs go beside it: for devices.json, in devices-fpga.json.

Examples:
  sudo accelgate cdi generate
  sudo accelgate cdi generate --vendor nvidia.com --output /etc/cdi/nvidia.json
  accelgate cdi generate --output -`,
			Flags: []cli.Flag{
				&cli.StringFlag{Name: "output", Value: cdi.DefaultDir, TakesFile: true,
					Usage: "write to `PATH`: a directory, a file, or - to print"},
				&cli.StringFlag{Name: "vendor", Value: cdi.DefaultVendor,
					Usage: "begin the devices' names with `NAME`, such as nvidia.com"},
			},
			Action: generateCDI,
		}},
	}
}

func generateCDI(c *cli.Context) error {
	source, output := cdi.Source{Vendor: c.String("vendor")}, c.String("output")
	if output == "" {
		return usageError(c, "--output is empty")
	}
	var err error
	if source.Config, err = loadConfig(c); err != nil {
		return err
	}
	if source.Inventory, err = loadInventory(c, source.Config); err != nil {
		return err
	}
	if source.Hook, err = tool.Sibling("accelgate-hook"); err != nil {
		return err
	}
	specs, err := source.Specs()
	if err != nil {
		return err
	}
	if warn(c, source.Inventory.Problems...); len(specs) == 0 {
		warn(c, "no device was found, so there is no spec to write")
	}
	if output == "-" {
		for _, spec := range specs {
			if err := jsonTo(c).Encode(spec); err != nil {
				return err
			}
		}
		return nil
	}
	syscall.Umask(0o022) // rootless engines read the specs too
	written, err := cdi.Write(specs, source.Vendor, output)
	if err == nil && !c.IsSet("vendor") && !c.IsSet("output") {
		for _, target := range cdi.OtherTargets(source.Inventory) {
			source.Vendor = target.Vendor
			specs, failure := source.Specs()
			if failure == nil {
				var more []string
				more, failure = cdi.Write(specs, target.Vendor, target.Output)
				written = append(written, more...)
			}
			err = errors.Join(err, failure)
		}
	}
	for _, path := range written {
		fmt.Fprintln(c.App.ErrWriter, "wrote", printable.Line(path))
	}
	return err
}

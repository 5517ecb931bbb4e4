package cli

import (
	"fmt"
	"strings"

	"github.com/urfave/cli/v2"

	"accelgate/devices"
	"accelgate/internal/pipeline"
	"accelgate/internal/plan/driverfiles"
)

func planCommand() *cli.Command {
	return &cli.Command{
		Name:      "plan",
		Usage:     "show what a request would get now, and take nothing",
		ArgsUsage: "REQUEST",
		Description: `Prints the devices, nodes, cgroup rules, mounts and environment variables, or
the refusal that a container would get.

Examples:
  accelgate plan gpu=0,fpga=1
  accelgate plan --json gpu:2
  accelgate plan --capabilities graphics,utility gpu=all`,
		Flags: []cli.Flag{jsonFlag(), &cli.StringFlag{
			Name: "capabilities", Usage: "bring the driver's files for `LIST` (default: compute,utility)",
			EnvVars: []string{driverfiles.CapabilitiesVariable},
		}},
		Action: showPlan,
	}
}

func showPlan(c *cli.Context) error {
	if c.NArg() != 1 {
		return usageError(c, "give one request, such as gpu=0,fpga=1")
	}
	request, err := devices.ParseRequest(c.Args().First())
	if err != nil {
		return err
	}
	cfg, err := loadConfig(c)
	if err != nil {
		return err
	}
	plan, err := pipeline.Admit(cfg, pipeline.Workload{
		Mode: pipeline.Preview, Request: request, Env: []string{driverfiles.CapabilitiesVariable + "=" + c.String("capabilities")},
	})
	switch {
	case err != nil:
		return err
	case c.Bool("json"):
		return jsonTo(c).Encode(plan)
	case len(plan.Devices) == 0:
		_, err := fmt.Fprintln(c.App.Writer, "No device: the workload is left as it is.")
		return err
	}
	return printTable(c.App.Writer, planRows(plan))
}

func planRows(plan devices.Plan) (rows [][]string) {
	for _, device := range plan.Devices {
		rows = append(rows, []string{"device", strings.Join(strings.Fields(device.String()+" "+device.Model+" "+device.ID), " ")})
	}
	for _, node := range plan.Nodes {
		rows = append(rows, []string{"node", node.Path + " (" + node.Rule() + ")"})
	}
	for _, mount := range plan.Mounts {
		rows = append(rows, []string{"mount", mount.Destination + " from " + mount.Source})
	}
	for _, variable := range plan.Env {
		rows = append(rows, []string{"env", variable})
	}
	return rows
}

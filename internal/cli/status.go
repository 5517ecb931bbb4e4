package cli

import (
	"fmt"
	"io"
	"strconv"
	"time"

	"github.com/urfave/cli/v2"

	"accelgate/internal/cli/status"
	"accelgate/internal/sys/proc"
	"accelgate/internal/text/printable"
)

func statusCommand() *cli.Command {
	return &cli.Command{
		Name:  "status",
		Usage: "show who has each device, and who waits",
		Description: `Also shows drained devices, and processes that have a device open with no
lease. Anyone may run it; only root sees such processes of other users.

Examples:
  accelgate status
  accelgate status --json
  accelgate status --prometheus`,
		Flags: []cli.Flag{
			jsonFlag(),
			&cli.BoolFlag{Name: "prometheus", Usage: "print metrics for node_exporter's textfile collector", DisableDefaultText: true},
		},
		Action: showStatus,
	}
}

func showStatus(c *cli.Context) error {
	if c.Bool("json") && c.Bool("prometheus") {
		return usageError(c, "give --json or --prometheus, not both")
	}
	cfg, err := loadConfig(c)
	if err != nil {
		return err
	}
	inv, err := loadInventory(c, cfg)
	if err != nil {
		return err
	}
	warn(c, inv.Problems...)
	report, err := status.Gather(cfg, inv)
	switch {
	case err != nil:
	case c.Bool("json"):
		err = jsonTo(c).Encode(report)
	case c.Bool("prometheus"):
		_, err = io.WriteString(c.App.Writer, report.Prometheus())
	case len(report.Devices) == 0:
		err = printInventory(c, inv)
	default:
		err = printStatus(c.App.Writer, report)
	}
	return err
}

func printStatus(out io.Writer, report status.Report) error {
	rows := [][]string{{"DEVICE", "STATE", "HOLDER", "USER", "SINCE", "COMMAND"}}
	var notes []string
	for _, device := range report.Devices {
		rows = append(rows, holderRows(device)...)
		if drain := device.Drain; drain != nil {
			note := fmt.Sprintf("%s (%s) was drained by %s at %s", device, device.ID, drain.User, shownTime(drain.Since))
			if drain.Reason != "" {
				note += ": " + drain.Reason
			}
			notes = append(notes, note)
		}
		if device.Problem != "" {
			notes = append(notes, fmt.Sprintf("%s is unusable: %s", device, device.Problem))
		}
	}
	if err := printTable(out, rows); err != nil {
		return err
	}
	if !proc.HostRoot() {
		notes = append(notes, "Other users' processes with no lease are shown only to root.")
	}
	if len(notes) > 0 {
		fmt.Fprintln(out)
	}
	for _, note := range notes {
		fmt.Fprintln(out, printable.Line(note))
	}
	if len(report.Queue) == 0 {
		return nil
	}
	rows = [][]string{{"QUEUE", "WAITS FOR", "NAME", "USER", "SINCE", "COMMAND"}}
	for i, waiter := range report.Queue {
		rows = append(rows, append([]string{strconv.Itoa(i + 1), waiter.Request}, holderCells(waiter)...))
	}
	fmt.Fprintln(out)
	return printTable(out, rows)
}

func holderRows(device status.Device) [][]string {
	var rows [][]string
	add := func(cells ...string) {
		rows = append(rows, append([]string{device.String(), string(device.State)}, cells...))
	}
	for _, holder := range device.Holders {
		add(holderCells(holder)...)
	}
	for _, process := range device.Unleased {
		add(fmt.Sprintf("pid %d (no lease)", process.Pid), process.User, "", fmt.Sprintf("%.60s", process.Command))
	}
	if len(rows) == 0 {
		add("", "", "", "")
	}
	return rows
}

func holderCells(holder *status.Lease) []string {
	name := holder.Container
	// Engines show and accept the first 12 digits of their ids.
	if _, err := strconv.ParseUint(fmt.Sprintf("%.12s", name), 16, 64); err == nil && len(name) == 64 {
		name = name[:12]
	}
	if holder.Stopping {
		name += " (stopping)"
	}
	return []string{name, holder.User, shownTime(holder.Since), fmt.Sprintf("%.60s", holder.Command)}
}

func shownTime(when time.Time) string { return when.Local().Format(time.DateTime) }

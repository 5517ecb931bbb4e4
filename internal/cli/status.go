package cli

import (
	"fmt"
	"io"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/urfave/cli/v2"
	"golang.org/x/sys/unix"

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
  accelgate status --watch
  accelgate status --json
  accelgate status --prometheus`,
		Flags: []cli.Flag{
			jsonFlag(),
			&cli.BoolFlag{Name: "prometheus", Usage: "print metrics for node_exporter's textfile collector", DisableDefaultText: true},
			&cli.BoolFlag{Name: "watch", Usage: "show it again every 2 seconds, until Ctrl-C", DisableDefaultText: true},
		},
		Action: showStatus,
	}
}

func showStatus(c *cli.Context) error {
	if c.Bool("json") && c.Bool("prometheus") {
		return usageError(c, "give --json or --prometheus, not both")
	}
	if !c.Bool("watch") {
		return showStatusOnce(c)
	}
	out := c.App.Writer
	_, notTerminal := unix.IoctlGetTermios(unix.Stdout, unix.TCGETS)
	for ; ; time.Sleep(2 * time.Second) {
		var screen strings.Builder // written at once, so that it does not flicker
		if c.App.Writer = &screen; notTerminal == nil {
			screen.WriteString("\x1b[H\x1b[2J")
		}
		if err := showStatusOnce(c); err != nil {
			return err
		}
		if _, err := fmt.Fprintln(out, screen.String()); err != nil {
			return err
		}
	}
}

func showStatusOnce(c *cli.Context) error {
	cfg, err := loadConfig(c)
	if err != nil {
		return err
	}
	inv, err := loadInventory(c, cfg)
	if err != nil {
		return err
	}
	warn(c, inv.Problems...)
	report, err := status.GatherAndAsk(c.Context, cfg, inv)
	warn(c, report.Warnings...)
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
	rows := [][]string{{"DEVICE", "STATE", "HOLDER", "USER", "TIME", "NAME", "ENGINE", "PID", "BUSY", "MEMORY", "COMMAND"}}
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
	rows = [][]string{{"QUEUE", "WAITS FOR", "ID", "USER", "TIME", "NAME", "ENGINE", "PID", "COMMAND"}}
	for i, waiter := range report.Queue {
		rows = append(rows, slices.Concat([]string{strconv.Itoa(i + 1), waiter.Request}, holderCells(waiter), shortCommand(waiter.Command)))
	}
	fmt.Fprintln(out)
	return printTable(out, rows)
}

func holderRows(device status.Device) [][]string {
	var rows [][]string
	state, activity := string(device.State), []string{"", ""}
	if device.State == status.Free && device.Reserved {
		state = "reserved"
	}
	if device.UtilizationPercent != nil {
		activity[0] = fmt.Sprintf("%d%%", *device.UtilizationPercent)
	}
	if device.MemoryUsedBytes != nil {
		activity[1] = fmt.Sprintf("%.1fG", float64(*device.MemoryUsedBytes)/1e9)
	}
	add := func(holder []string, command string) {
		rows = append(rows, slices.Concat([]string{device.String(), state}, holder, activity, shortCommand(command)))
	}
	for _, holder := range device.Holders {
		add(holderCells(holder), holder.Command)
	}
	for _, process := range device.Unleased {
		add([]string{fmt.Sprintf("pid %d (no lease)", process.Pid), process.User, "", "", "", strconv.Itoa(process.Pid)}, process.Command)
	}
	if len(rows) == 0 {
		add(make([]string, 6), "")
	}
	return rows
}

func holderCells(holder *status.Lease) []string {
	id, pid := holder.Container, ""
	// Engines show and accept the first 12 digits of their ids.
	if _, err := strconv.ParseUint(fmt.Sprintf("%.12s", id), 16, 64); err == nil && len(id) == 64 {
		id = id[:12]
	}
	switch {
	case holder.Stopping:
		id += " (stopping)"
	case holder.Kept:
		id += " (kept)"
	case holder.Idle:
		id += " (idle)"
	}
	if holder.Pid != 0 {
		pid = strconv.Itoa(holder.Pid)
	}
	name := strings.Join(slices.DeleteFunc([]string{holder.Namespace, holder.Pod, holder.Name}, func(part string) bool { return part == "" }), "/")
	held := (time.Duration(holder.Seconds) * time.Second).String()
	return []string{id, holder.User, held, fmt.Sprintf("%.80s", name), holder.Engine, pid}
}

func shortCommand(command string) []string { return []string{fmt.Sprintf("%.60s", command)} }

func shownTime(when time.Time) string { return when.Local().Format(time.DateTime) }

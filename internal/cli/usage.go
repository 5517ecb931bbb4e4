package cli

import (
	"fmt"
	"strconv"
	"strings"
	"time"

	"github.com/urfave/cli/v2"

	"accelgate/internal/cli/status"
	"accelgate/internal/grant/lease"
)

func usageCommand() *cli.Command {
	return &cli.Command{
		Name:  "usage",
		Usage: "show how much device time each user has had",
		Description: `A TIME is a date, a date and a time, or a length of time before now, such as
12h or 30d. Running jobs count up to now.

Examples:
  accelgate usage
  accelgate usage --since 7d
  accelgate usage --since 2026-03-01 --until 2026-04-01 --json`,
		Flags: []cli.Flag{
			&cli.StringFlag{Name: "since", Usage: "count from this `TIME`"},
			&cli.StringFlag{Name: "until", Usage: "count up to this `TIME`"},
			jsonFlag(),
		},
		Action: showUsage,
	}
}

func showUsage(c *cli.Context) error {
	cfg, err := loadConfig(c)
	if err != nil {
		return err
	}
	spans, err := lease.History(cfg)
	if err != nil {
		return err
	}
	now := time.Now()
	period := [...]time.Time{{}, now}
	for i, flag := range []string{"since", "until"} {
		if !c.IsSet(flag) {
			continue
		}
		var ok bool
		if period[i], ok = parseMoment(c.String(flag), now); !ok {
			return usageError(c, fmt.Sprintf("--%s %.60q is not a time; write 2026-03-01, 2026-03-01T09:00, 12h or 30d", flag, c.String(flag)))
		}
	}
	if c.IsSet("until") && period[0].After(period[1]) {
		return usageError(c, "--since is later than --until")
	}
	usage := status.Sum(spans, period[0], period[1])
	if c.Bool("json") {
		return jsonTo(c).Encode(usage)
	}
	rows := [][]string{{"USER", "JOBS", "DEVICE-HOURS"}}
	for _, user := range usage.Users {
		rows = append(rows, []string{user.User, strconv.Itoa(user.Jobs), fmt.Sprintf("%.2f", float64(user.DeviceSeconds)/3600)})
	}
	return printTable(c.App.Writer, rows)
}

// parseMoment reads a time with no zone as local time.
func parseMoment(text string, now time.Time) (moment time.Time, ok bool) {
	text = strings.TrimSpace(text)
	if ago, err := time.ParseDuration(strings.ToLower(text)); err == nil && text != "0" {
		return now.Add(-ago.Abs()), true
	}
	if number, inDays := strings.CutSuffix(strings.ToLower(text), "d"); inDays {
		days, err := strconv.ParseUint(number, 10, 16)
		return now.AddDate(0, 0, -int(days)), err == nil
	}
	for _, layout := range []string{time.RFC3339, "2006-01-02T15:04:05", "2006-01-02T15:04", time.DateOnly} {
		if moment, err := time.ParseInLocation(layout, strings.ToUpper(strings.Replace(text, " ", "T", 1)), time.Local); err == nil {
			return moment, true
		}
	}
	return moment, false
}

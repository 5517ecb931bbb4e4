package cli

import (
	"encoding/json"
	"fmt"
	"io"
	"strings"
	"text/tabwriter"

	"github.com/urfave/cli/v2"

	"accelgate/internal/text/printable"
)

func jsonFlag() cli.Flag {
	return &cli.BoolFlag{Name: "json", Usage: "print JSON, for programs", DisableDefaultText: true}
}

// jsonTo returns the encoder of every --json.
func jsonTo(c *cli.Context) *json.Encoder {
	encoder := json.NewEncoder(c.App.Writer)
	encoder.SetIndent("", "  ")
	return encoder
}

// printTable aligns the rows, and shows an empty cell as a dash.
func printTable(out io.Writer, rows [][]string) error {
	table := tabwriter.NewWriter(out, 0, 0, 2, ' ', 0)
	for _, row := range rows {
		cells := make([]string, len(row))
		for i, cell := range row {
			if cells[i] = printable.Line(cell); cell == "" {
				cells[i] = "-"
			}
		}
		fmt.Fprintln(table, strings.Join(cells, "\t"))
	}
	return table.Flush()
}

func warn(c *cli.Context, warnings ...string) {
	for _, warning := range warnings {
		fmt.Fprintln(c.App.ErrWriter, "accelgate: warning:", printable.Line(warning))
	}
}

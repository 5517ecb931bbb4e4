// Package doctor finds why a host's devices are not being used, and says how to fix it.
// It changes no setting.
package doctor

import (
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"slices"
	"strings"

	"accelgate/internal/cli/setup"
	"accelgate/internal/text/printable"
)

// Severity says how much a finding matters.
type Severity string

// Only an Error makes the command fail.
const (
	OK      Severity = "ok"
	Warning Severity = "warning"
	Error   Severity = "error"
)

// A Finding is one thing seen. Its ID is stable, for programs to match.
type Finding struct {
	ID       string   `json:"id"`
	Severity Severity `json:"severity"`
	Message  string   `json:"message"`
	File     string   `json:"file"`
	Line     int      `json:"line,omitempty"`
	Fix      string   `json:"fix"`
}

// A Report is all that one run found.
type Report struct {
	Findings []Finding `json:"findings"`
}

// Count says how many findings have that severity.
func (r Report) Count(severity Severity) int {
	count := 0
	for _, finding := range r.Findings {
		if finding.Severity == severity {
			count++
		}
	}
	return count
}

// Print writes the report for people, with the errors last.
func (r Report) Print(out io.Writer) error {
	const indent = "\n         "
	order := []Severity{OK, Warning, Error}
	findings := slices.SortedStableFunc(slices.Values(r.Findings), func(a, b Finding) int {
		return slices.Index(order, a.Severity) - slices.Index(order, b.Severity)
	})
	var text strings.Builder
	for _, finding := range findings {
		lines := fmt.Sprintf("%-8s %s: %s", finding.Severity, finding.ID, printable.Line(finding.Message))
		if finding.Severity != OK {
			text.WriteString("\n")
			if place := finding.place(); place != "" && !strings.HasPrefix(finding.Message, place) {
				lines += "\nat " + printable.Line(place)
			}
		}
		if finding.Fix != "" {
			lines += "\nfix: " + strings.ReplaceAll(finding.Fix, "\n", "\n  ")
		}
		text.WriteString(strings.ReplaceAll(printable.Text(lines), "\n", indent) + "\n")
	}
	fmt.Fprintf(&text, "\n%s, %s\n", counted(r.Count(Error), "error"), counted(r.Count(Warning), "warning"))
	_, err := io.WriteString(out, text.String())
	return err
}

func (f Finding) place() string {
	if f.Line == 0 {
		return f.File
	}
	return fmt.Sprintf("%s:%d", f.File, f.Line)
}

func counted(count int, noun string) string {
	if count != 1 {
		noun += "s"
	}
	return fmt.Sprintf("%d %s", count, noun)
}

// as returns the finding with another severity.
func (f Finding) as(severity Severity) Finding {
	f.Severity = severity
	return f
}

func shellWord(text string) string { return setup.ShellWord(text) }

func exists(path string) bool {
	_, err := os.Stat(path)
	return err == nil
}

// isGone is false for a path that this user may not look at.
func isGone(path string) bool {
	_, err := os.Stat(path)
	return errors.Is(err, fs.ErrNotExist)
}

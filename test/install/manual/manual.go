// Package manual hands tests the commands that the manual tells people to type.
package manual

import (
	"path/filepath"
	"strings"
	"testing"

	"accelgate/internal/testrig"
)

// Section is the lines of the sh blocks under one heading.
type Section struct {
	Heading  string
	Commands []string
}

// Sections returns those of a page in docs/ that hold commands.
func Sections(t testing.TB, page string) []Section {
	t.Helper()
	var sections []Section
	heading, inside := "", false
	for line := range strings.SplitSeq(testrig.ReadFile(t, filepath.Join(testrig.Root(t), "docs", page)), "\n") {
		switch {
		case strings.HasPrefix(line, "```"):
			inside = line == "```sh"
		case inside:
			if len(sections) == 0 || sections[len(sections)-1].Heading != heading {
				sections = append(sections, Section{Heading: heading})
			}
			last := &sections[len(sections)-1]
			last.Commands = append(last.Commands, line)
		case strings.HasPrefix(line, "#"):
			heading = strings.TrimLeft(line, "# ")
		}
	}
	return sections
}

// Script returns one section's commands, for sh.
func Script(t testing.TB, page, heading string) string {
	t.Helper()
	for _, section := range Sections(t, page) {
		if section.Heading == heading {
			return "set -e\n" + strings.Join(section.Commands, "\n") + "\n"
		}
	}
	t.Fatalf("%s has no commands under %q", page, heading)
	return ""
}

package intel

import (
	"regexp"
	"strings"

	"accelgate/internal/inventory/sysfs"
)

// A board is one row of `aocl diagnose`.
type board struct {
	name     string // acl0
	physical string // pac_a10_f200000
	status   string
	details  string // the row's last column
	address  string // "" when the row has none
}

func (b board) passed() bool { return b.status == "Passed" }

var (
	// The name stands alone below "Device Name:", or amid dashes.
	namePattern = regexp.MustCompile(`^[-\s]*(acl\d+)[-\s]*$`)
	// A long physical name runs into its status.
	rowPattern     = regexp.MustCompile(`^([\w.-]+?)\s*(Passed|Failed|Uninitialized|Unknown)(?:\s+(.*))?$`)
	headingPattern = regexp.MustCompile(`(?i)^(phys(ical)? dev name|device[ _]name)\s+status\b`)
	addressPattern = regexp.MustCompile(`(?:bus:slot\.func\s*=\s*|^PCIe\s+)([[:xdigit:]:]+\.\d+)`)
	modelPattern   = regexp.MustCompile(`\s*\([^()]*\)$`)
)

// parseDiagnose reads the boards out of the output of `aocl diagnose`. Text
// outside the tables says PASSED about other things, so only rows count.
func parseDiagnose(output string) []board {
	var (
		boards  []board
		name    string
		inTable bool
		rows    int // of the current table
	)
	for line := range strings.Lines(output) {
		line = strings.TrimSpace(line)
		switch row := rowPattern.FindStringSubmatch(line); {
		case namePattern.MatchString(line):
			name, inTable, rows = namePattern.FindStringSubmatch(line)[1], false, 0
		case headingPattern.MatchString(line):
			inTable = true
		case inTable && row != nil:
			if namePattern.MatchString(row[1]) { // old releases have one table, whose rows start with the name
				name = row[1]
			}
			boards = append(boards, board{name: name, physical: row[1], status: row[2], details: row[3]})
			name, rows = "", rows+1
		case strings.Contains(line, "DIAGNOSTIC_"):
			// The verdict on a table of several rows blames none of them.
			if rows == 1 && strings.Contains(line, "DIAGNOSTIC_FAILED") && boards[len(boards)-1].passed() {
				boards[len(boards)-1].status = "DIAGNOSTIC_FAILED"
			}
			inTable, rows = false, 0
		case rows > 0 && addressPattern.MatchString(line):
			boards[len(boards)-1].address = sysfs.Address(addressPattern.FindStringSubmatch(line)[1])
		}
	}
	return boards
}

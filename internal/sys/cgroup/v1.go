package cgroup

import (
	"errors"
	"fmt"
	"io"
	"os"
	"strconv"
	"strings"

	"golang.org/x/sys/unix"

	"accelgate/devices"
)

func allowV1(dir *os.File, nodes []devices.Node) error {
	err := writeRules(dir, "devices.allow", nodes)
	if errors.Is(err, unix.EPERM) {
		return fmt.Errorf("%w; a parent cgroup denies the device, so allow it there", err)
	}
	return err
}

func denyV1(dir *os.File, nodes []devices.Node) error {
	// Making the node stays allowed: a runtime grants that in a cgroup below, and would fail.
	if err := writeRules(dir, "devices.deny", nodes); err != nil {
		return err
	}
	// In a cgroup that lists what it allows, the kernel accepts a denial and
	// still keeps a wider rule that covers the device.
	file, err := openIn(dir, "devices.list", unix.O_RDONLY)
	if err != nil {
		return err
	}
	defer file.Close()
	list, err := io.ReadAll(file)
	for line := range strings.Lines(string(list)) {
		for _, node := range nodes {
			if opens(line, node) {
				return fmt.Errorf("the rule %q keeps %d:%d open; narrow it in the parent cgroup", strings.TrimSpace(line), node.Major, node.Minor)
			}
		}
	}
	return err
}

// opens is false for "a *:* rwm", which is all that a cgroup shows when it lists what it denies.
func opens(rule string, node devices.Node) bool {
	fields := strings.FieldsFunc(rule, func(r rune) bool { return r == ' ' || r == ':' })
	covers := func(field string, number uint32) bool {
		return field == "*" || field == strconv.FormatUint(uint64(number), 10)
	}
	return len(fields) == 4 && fields[0] == node.Type() && covers(fields[1], node.Major) &&
		covers(fields[2], node.Minor) && strings.ContainsAny(fields[3], "rw")
}

func writeRules(dir *os.File, name string, nodes []devices.Node) error {
	file, err := openIn(dir, name, unix.O_WRONLY)
	if err != nil {
		return err
	}
	defer file.Close()
	for _, node := range nodes {
		if _, err := file.WriteString(node.Rule()); err != nil { // the kernel takes one rule a write
			return fmt.Errorf("%q: %w", node.Rule(), err)
		}
	}
	return nil
}

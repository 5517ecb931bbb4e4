package cgroup

import (
	"os"
	"slices"
	"strconv"
	"strings"
)

// FrozenCache tells whether processes are frozen. It reads the state of each cgroup only once.
type FrozenCache map[string]bool

// Frozen reports whether a process is in a frozen cgroup, or below one. In doubt it says no.
func (cache FrozenCache) Frozen(pid int) bool {
	memberships, _ := os.ReadFile("/proc/" + strconv.Itoa(pid) + "/cgroup")
	for line := range strings.Lines(string(memberships)) {
		frozen, known := cache[line]
		if !known {
			frozen = membershipIsFrozen(line)
			cache[line] = frozen
		}
		if frozen {
			return true
		}
	}
	return false
}

// membershipIsFrozen takes a line of /proc/PID/cgroup, which is ID:CONTROLLERS:PATH.
func membershipIsFrozen(line string) bool {
	has := func(file, text string) bool {
		content, _ := os.ReadFile(mountPoint + file)
		return strings.Contains(string(content), text)
	}
	switch fields := strings.SplitN(strings.TrimSuffix(line, "\n"), ":", 3); {
	case len(fields) != 3:
		return false
	case fields[1] == "" && Unified():
		return has(fields[2]+"/cgroup.events", "frozen 1")
	case fields[1] == "": // the v2 hierarchy of a hybrid host
		return has("/unified"+fields[2]+"/cgroup.events", "frozen 1")
	default:
		state := "/freezer" + fields[2] + "/freezer.state"
		return slices.Contains(strings.Split(fields[1], ","), "freezer") && (has(state, "FROZEN") || has(state, "FREEZING"))
	}
}

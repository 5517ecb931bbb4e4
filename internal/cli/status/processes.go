package status

import (
	"cmp"
	"fmt"
	"os"
	"os/user"
	"strconv"
	"strings"

	"golang.org/x/sys/unix"

	"accelgate/internal/text/printable"
)

// Process is one that has a device open.
type Process struct {
	Pid     int    `json:"pid"`
	User    string `json:"user"`
	Command string `json:"command"`
}

func describeProcess(pid int) Process {
	dir := fmt.Sprintf("/proc/%d", pid)
	arguments, _ := os.ReadFile(dir + "/cmdline")
	name, _ := os.ReadFile(dir + "/comm")
	command := cmp.Or(strings.TrimSpace(strings.ReplaceAll(string(arguments), "\x00", " ")), strings.TrimSpace(string(name)))
	process := Process{Pid: pid, Command: printable.Line(fmt.Sprintf("%.256s", command))}
	var stat unix.Stat_t
	if unix.Stat(dir, &stat) == nil {
		process.User = strconv.FormatUint(uint64(stat.Uid), 10)
		if account, err := user.LookupId(process.User); err == nil {
			process.User = account.Username
		}
	}
	return process
}

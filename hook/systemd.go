package hook

import (
	"context"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"time"

	"accelgate/devices"
	"accelgate/internal/sys/tool"
)

const systemdDeadline = 30 * time.Second

// tellSystemd adds the nodes to the unit's own list, which systemd applies anew at every reload.
func tellSystemd(unit string, nodes []devices.Node) error {
	if unit == "" || len(nodes) == 0 || leavesDevicesAlone(unit) {
		return nil
	}
	args := []string{"set-property", "--runtime", "--no-ask-password", "--", unit}
	for _, node := range nodes {
		// systemd reads the numbers from this form, and needs no such link to exist.
		args = append(args, "DeviceAllow="+node.NumberedPath()+" rw")
	}
	ctx, cancel := context.WithTimeout(context.Background(), systemdDeadline)
	defer cancel()
	systemctl, err := tool.Find("systemctl")
	if err == nil {
		_, err = tool.Output(ctx, systemctl, args...)
	}
	if err != nil {
		return fmt.Errorf("systemd would take the devices from %q at its next reload: %w; see that systemctl set-property works", unit, err)
	}
	return nil
}

// leavesDevicesAlone is true of a unit with no list, as crun makes. A first entry would shut out all else that the runtime granted.
// It reads the unit's files, since asking systemctl would double the cost of a start's call.
func leavesDevicesAlone(unit string) bool {
	// What is set after the unit's start, as runc sets its list, goes in drop-ins.
	for _, dir := range []string{"transient", "system.control"} {
		if exists(filepath.Join("/run/systemd", dir, unit+".d/50-DeviceAllow.conf")) {
			return false
		}
	}
	settings, err := os.ReadFile("/run/systemd/transient/" + unit)
	return err == nil && !strings.Contains(string(settings), "\nDevice")
}

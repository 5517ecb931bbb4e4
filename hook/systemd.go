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

const systemdTimeout = 30 * time.Second

// allowInSystemd adds the nodes to the unit's DeviceAllow list, which systemd applies again at every
// reload.
func allowInSystemd(unit string, nodes []devices.Node) error {
	if unit == "" || len(nodes) == 0 || hasNoDevicePolicy(unit) {
		return nil
	}
	args := []string{"set-property", "--runtime", "--no-ask-password", "--", unit}
	for _, node := range nodes {
		// systemd reads the numbers from this form, and needs no such link to exist.
		args = append(args, "DeviceAllow="+node.NumberedPath()+" rw")
	}
	ctx, cancel := context.WithTimeout(context.Background(), systemdTimeout)
	defer cancel()
	systemctl, err := tool.Find("systemctl")
	if err == nil {
		_, err = tool.Output(ctx, systemctl, args...)
	}
	if err != nil {
		return fmt.Errorf("systemd would revoke the devices of %q at its next reload: %w; check that systemctl set-property works",
			unit, err)
	}
	return nil
}

// pinnedProgram returns the path of the device program that systemd attaches to a unit, as crun has it do, or "".
func pinnedProgram(unit string) string {
	for _, file := range []string{"transient/" + unit + ".d/50-BPFProgram.conf", "transient/" + unit} {
		settings, _ := os.ReadFile("/run/systemd/" + file) // a unit that has no such file has no such setting
		if _, rest, found := strings.Cut(string(settings), "\nBPFProgram=device:"); found {
			path, _, _ := strings.Cut(rest, "\n")
			return path
		}
	}
	return ""
}

// hasNoDevicePolicy is true for a unit without DeviceAllow, as crun creates. Adding a first entry would
// deny every other device that the runtime allowed. It reads the unit's files, because a second systemctl
// call would double the cost.
func hasNoDevicePolicy(unit string) bool {
	// What is set after the unit's start, as runc sets its list, goes in drop-ins.
	for _, dir := range []string{"transient", "system.control"} {
		if exists(filepath.Join("/run/systemd", dir, unit+".d/50-DeviceAllow.conf")) {
			return false
		}
	}
	settings, err := os.ReadFile("/run/systemd/transient/" + unit)
	return err == nil && !strings.Contains(string(settings), "\nDevice")
}

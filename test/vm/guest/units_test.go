//go:build vm

package guest

import (
	"path/filepath"
	"strings"
	"testing"

	"accelgate/internal/testrig"
)

func TestBootedWithSystemdOnCgroupV2(t *testing.T) {
	machine(t)
	t.Log(testrig.ReadFile(t, "/proc/version"))
	if got := testrig.Run(t, "docker", "info", "--format", "{{.CgroupDriver}} {{.CgroupVersion}}").Must(t); got != "systemd 2\n" {
		t.Fatalf("Docker's cgroups are %q", got)
	}
}

func TestBootedUnitsKeepTheCDISpecsFresh(t *testing.T) {
	host := machine(t)
	specs := func() string {
		paths, _ := filepath.Glob("/run/cdi/accelgate*")
		return testrig.Run(t, "cat", append(paths, "/dev/null")...).Stdout
	}
	if !strings.Contains(specs(), "/dev/gpu1") {
		t.Fatalf("no spec was written at boot:\n%s", testrig.Run(t, "journalctl", "-b", "-u", "accelgate-refresh").Stdout)
	}
	all := host.Devices
	host.Devices = all[:1]
	host.Save(t)
	testrig.Eventually(t, "the spec loses gpu1", func() bool { return !strings.Contains(specs(), "/dev/gpu1") })
	testrig.Eventually(t, "the unit ends", func() bool {
		return testrig.Run(t, "systemctl", "is-active", "accelgate-refresh").Stdout == "inactive\n"
	})
	host.Devices = all
	host.Save(t)
	testrig.Eventually(t, "the spec regains gpu1", func() bool { return strings.Contains(specs(), "/dev/gpu1") })
}

func TestBootedUdevReadsTheRules(t *testing.T) {
	machine(t)
	log := testrig.Run(t, "udevadm", "test", "/sys/class/mem/null").Stderr
	for _, rules := range []string{"90-accelgate.rules", "72-accelgate-closed.rules"} {
		// It names a file once as it reads it, and again with a line number for each fault.
		if !strings.Contains(log, rules+"\n") || strings.Contains(log, rules+":") {
			t.Errorf("udev does not take %s:\n%s", rules, log)
		}
	}
}

package testrig_test

import (
	"os"
	"testing"

	"github.com/opencontainers/runtime-spec/specs-go"

	"accelgate/internal/testrig"
)

// Every proof of isolation rests on the probe telling a grant from a refusal, here with no accelgate involved.
func TestProbeTellsGrantFromRefusal(t *testing.T) {
	for _, mode := range []testrig.Mode{testrig.V1, testrig.V2, testrig.Hybrid} {
		t.Run(string(mode), func(t *testing.T) {
			testrig.Isolated(t, mode, func(t *testing.T) {
				if got := testrig.CurrentMode(); got != mode {
					t.Fatalf("the cgroup mode is %s", got)
				}
				host := testrig.NewHost(t, 2, 0)
				granted := host.Devices[1]
				major, minor := int64(granted.Major), int64(granted.Minor)
				bundle := testrig.NewBundle(t, testrig.Busybox(t), host.Probe()...)
				linux := bundle.Spec.Linux
				linux.Devices = []specs.LinuxDevice{{Path: granted.Inside(), Type: "c", Major: major, Minor: minor}}
				linux.Resources.Devices = append(linux.Resources.Devices,
					specs.LinuxDeviceCgroup{Allow: true, Type: "c", Major: &major, Minor: &minor, Access: "rw"})
				host.CheckProbe(t, testrig.NewRuntime(t, "runc").Run(t, bundle).Must(t), "gpu1")
			})
		})
	}
}

func TestIsolatedLeavesTheHostAlone(t *testing.T) {
	paths := []string{"/etc/accelgate-rig", "/run/accelgate-rig", "/var/lib/accelgate-rig"}
	inside := false
	testrig.Isolated(t, testrig.V2, func(t *testing.T) {
		inside = true
		for _, path := range paths {
			testrig.WriteFile(t, path, "", 0o644)
		}
	})
	for _, path := range paths {
		if _, err := os.Stat(path); (err == nil) != inside {
			t.Errorf("inside is %v, and %s gives: %v", inside, path, err)
		}
	}
}

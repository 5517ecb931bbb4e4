//go:build vm

// Package guest holds the tests that run inside the VM. They change the machine for good.
package guest

import (
	"fmt"
	"os"
	"strings"
	"testing"

	"accelgate/internal/testrig"
)

const (
	image  = "fake"
	rootfs = "/srv/rootfs"
)

// machine returns the VM's fake devices, and fails anywhere else.
func machine(t *testing.T) *testrig.Host {
	t.Helper()
	if !strings.Contains(testrig.ReadFile(t, "/proc/cmdline"), "accelgate.test-vm") {
		t.Fatal("these tests run only in the VM; run sudo make test-vm")
	}
	host := &testrig.Host{
		Config: testrig.DefaultConfig, StateDir: "/run/accelgate", DataDir: "/var/lib/accelgate",
		Runtime: "/usr/sbin/runc", Discovery: `providers = ["static"]`,
	}
	for index := range 2 {
		host.Devices = append(host.Devices,
			testrig.FakeDevice{Kind: "gpu", Index: index, Path: fmt.Sprint("/dev/gpu", index), Major: testrig.FreeMajor(t), Minor: uint32(index)})
	}
	return host
}

func TestInstall(t *testing.T) {
	host := machine(t)
	// Like NVIDIA's, these nodes have no link under /dev/char. They are root's alone, as the manual's recipe leaves them.
	var nodes string
	for _, device := range host.Devices {
		nodes += fmt.Sprintf("c %s 0600 root root - %s\n", device.Path, device.Number())
	}
	testrig.WriteFile(t, "/etc/tmpfiles.d/fakes.conf", nodes, 0o644)
	testrig.WriteFile(t, "/etc/hosts", "127.0.0.1 localhost "+testrig.ReadFile(t, "/etc/hostname"), 0o644)
	testrig.Check(t, os.MkdirAll(rootfs, 0o755))
	testrig.Run(t, "tar", "-C", rootfs, "-xf", "image.tar").Must(t)
	testrig.Run(t, "docker", "import", "image.tar", image).Must(t)
	testrig.Run(t, "useradd", "alice").Must(t)
	testrig.Run(t, "useradd", "bob").Must(t)

	t.Log(testrig.Run(t, "sh", "install.sh").Must(t))
	testrig.Run(t, "systemctl", "is-active", "accelgate-refresh.path").Must(t)
	testrig.Run(t, "sh", "share.sh").Must(t)
	host.Save(t)
}

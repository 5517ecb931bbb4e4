package compat

import (
	"fmt"
	"testing"

	"accelgate/internal/testrig"
	"accelgate/internal/testrig/machine"
)

const nvidiaGPUs = 3

func gpuAddress(minor int) string { return fmt.Sprintf("0000:%02x:00.0", 0x3b+minor) }

// newNVIDIAHost discovers its GPUs in a tree that imitates a host with NVIDIA's driver.
func newNVIDIAHost(t *testing.T) (*testrig.Host, *machine.Machine) {
	host, m := testrig.NewHost(t, 0, 0), machine.At(t, testrig.Dir(t))
	m.InstallNVIDIA("550.54.15", "12.4")
	for minor := range nvidiaGPUs {
		m.AddNVIDIA(machine.NVIDIA{Address: gpuAddress(minor), Minor: minor})
	}
	host.Discovery = fmt.Sprintf("root = %q", m.Root)
	host.Save(t)
	return host, m
}

// wantNVIDIA checks that a container that asks for this index opens the GPU with the same minor, and no other.
func wantNVIDIA(t *testing.T, m *machine.Machine, index int) {
	t.Helper()
	args, want := []string{"/bin/probe"}, map[string]string{}
	for minor := range nvidiaGPUs {
		number := fmt.Sprintf("%d:%d", m.Major("nvidia-frontend"), minor)
		args, want[number] = append(args, number), "refused"
		if minor == index {
			want[number] = "open"
		}
	}
	testrig.CheckVerdicts(t, installedWrapper(t).Run(t, newBundle(t, fmt.Sprint("gpu=", index), args...)).Must(t), want)
}

// The release left an inventory cache and a copy of the driver's files; nobody runs a refresh.
func TestInventoryCacheServesAfterAnUpgrade(t *testing.T) {
	eachInstalledRelease(t, func(t *testing.T, _ version) {
		_, m := newNVIDIAHost(t)
		wantNVIDIA(t, m, 2)
		upgrade(t)
		wantNVIDIA(t, m, 1)
	})
}

// A static program of the release that is still starting calls today's accelgate to rebuild the cache.
func TestReleasesWrapperCallsTodaysRefresh(t *testing.T) {
	eachInstalledRelease(t, func(t *testing.T, old version) {
		_, m := newNVIDIAHost(t)
		upgrade(t)
		testrig.CopyFile(t, old.program("accelgate-runtime"), "/usr/bin/accelgate-runtime")
		wantNVIDIA(t, m, 1)
	})
}

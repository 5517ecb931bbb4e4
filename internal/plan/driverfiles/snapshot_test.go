package driverfiles

import (
	"errors"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"golang.org/x/sys/unix"

	"accelgate/config"
	"accelgate/devices"
	"accelgate/internal/testrig"
)

type host struct{ *config.Config }

func newHost(t *testing.T) host {
	cfg := config.Default()
	cfg.DataDir, cfg.Discovery.Root = testrig.Dir(t)+"/data", testrig.Dir(t)
	return host{cfg}
}

// install puts in a driver as a package manager does: the old files go, and new ones come.
func (h host) install(t *testing.T, version string) devices.Inventory {
	dir := h.Discovery.Root + "/driver"
	testrig.Check(t, os.RemoveAll(dir))
	file := func(name string) string {
		testrig.WriteFile(t, filepath.Join(dir, name), version, 0o755)
		return filepath.Join(dir, name)
	}
	return devices.Inventory{Drivers: []devices.Driver{{
		Vendor: "nvidia", Kind: devices.GPU, Version: version, CUDA: "12.4",
		Libraries: []devices.Library{
			{Source: file("libcuda.so." + version), Names: []string{"libcuda.so.1"}, Capabilities: []string{"compute"}},
			{Source: file("libshared.so." + version), Capabilities: []string{"graphics", "compute"}},
			{Source: file("libnvcuvid.so." + version), Capabilities: []string{"video"}},
		},
		Files: []devices.DriverFile{
			{Source: file("nvidia-smi"), Destination: "/usr/bin/nvidia-smi", Capabilities: []string{"utility"}},
			{Source: file("nvidia.icd"), Destination: "/etc/OpenCL/vendors/nvidia.icd", Capabilities: []string{"compute"}},
			{Source: dir + "/socket", Destination: "/run/socket", Capabilities: []string{"utility"}, Live: true},
		},
	}}}
}

func (h host) snapshot(t *testing.T, inv devices.Inventory) devices.Driver {
	driver := Snapshot(h.Config, inv).Drivers[0]
	if driver.Problem != "" {
		t.Fatal(driver.Problem)
	}
	return driver
}

func destinations(plan devices.Plan) string {
	var paths []string
	for _, mount := range plan.Mounts {
		paths = append(paths, strings.TrimPrefix(strings.TrimPrefix(mount.Destination, "/dev"), Inside+"/"))
	}
	return strings.Join(paths, " ")
}

func TestCapabilitiesChooseTheMounts(t *testing.T) {
	h := newHost(t)
	driver := h.snapshot(t, h.install(t, "550.1"))
	for asked, want := range map[string]string{
		"":                  "compute compute+graphics /usr/bin/nvidia-smi /etc/OpenCL/vendors/nvidia.icd",
		"Utility , utility": "/usr/bin/nvidia-smi",
		"video":             "compute compute+graphics video /etc/OpenCL/vendors/nvidia.icd",
		"display":           "compute+graphics",
		"ngx,ALL":           "compute compute+graphics video /usr/bin/nvidia-smi /etc/OpenCL/vendors/nvidia.icd",
	} {
		capabilities, err := Capabilities([]string{CapabilitiesVariable + "=ngx", CapabilitiesVariable + "=" + asked})
		testrig.Check(t, err)
		var plan devices.Plan
		testrig.Check(t, AddTo(&plan, driver, capabilities))
		if got := destinations(plan); got != want {
			t.Errorf("%q brings %s, want %s", asked, got, want)
		}
	}
	if _, err := Capabilities([]string{CapabilitiesVariable + "=compute,grafics\x1b"}); err == nil ||
		!strings.Contains(err.Error(), `"grafics\x1b" is not`) {
		t.Error(err)
	}
}

func TestASocketIsMountedWhileItExists(t *testing.T) {
	h := newHost(t)
	driver := h.snapshot(t, h.install(t, "550.1"))
	testrig.Check(t, unix.Mknod(h.Discovery.Root+"/driver/socket", unix.S_IFSOCK|0o666, 0))
	var plan devices.Plan
	testrig.Check(t, AddTo(&plan, driver, []string{"utility"}))
	if got := destinations(plan); got != "/usr/bin/nvidia-smi /run/socket" {
		t.Error(got)
	}
}

func TestOldSnapshotGoesOnceNothingMountsIt(t *testing.T) {
	h := newHost(t)
	old := h.snapshot(t, h.install(t, "550.1"))
	point := testrig.Dir(t)
	testrig.Check(t, unix.Mount(old.Staged+"/compute", point, "", unix.MS_BIND, ""))
	upgraded := h.install(t, "560.1")
	current := h.snapshot(t, upgraded)
	longAgo := time.Now().Add(-2 * gracePeriod)
	testrig.Check(t, os.Chtimes(filepath.Join(old.Staged, retiredName), longAgo, longAgo))
	h.snapshot(t, upgraded)
	if got := testrig.ReadFile(t, point+"/libcuda.so.1"); got != "550.1" {
		t.Errorf("the running container has %q", got)
	}

	testrig.Check(t, unix.Unmount(point, 0))
	// A mount namespace that another test made meanwhile has a copy of the mount for a while.
	testrig.Eventually(t, "the old snapshot to go", func() bool {
		h.snapshot(t, upgraded)
		return errors.Is(AddTo(new(devices.Plan), old, nil), ErrNoSnapshot)
	})
	if got := testrig.ReadFile(t, current.Staged+"/compute/libcuda.so.1"); got != "560.1" {
		t.Errorf("the current snapshot has %q", got)
	}
}

func TestSnapshotOnAnotherDiskAndAFullOne(t *testing.T) {
	defer unix.Umask(unix.Umask(0o077))
	h := newHost(t)
	disk := testrig.Dir(t)
	testrig.Check(t, unix.Mount("tmpfs", disk, "tmpfs", 0, "size=256k"))
	h.DataDir = disk + "/data"
	inv := h.install(t, "550.1")
	free := testrig.FillDisk(t, disk)
	broken := Snapshot(h.Config, inv).Drivers[0]
	if err := AddTo(new(devices.Plan), broken, nil); err == nil || !strings.Contains(err.Error(), "no space left") {
		t.Fatal(err)
	}
	free()
	snapshot := h.snapshot(t, inv).Staged
	for _, name := range []string{"", "../..", "compute", "compute/libcuda.so.1", "utility/files/usr/bin/nvidia-smi"} {
		info, err := os.Stat(filepath.Join(snapshot, name))
		if err != nil || info.Mode().Perm() != 0o755 || info.Size() == 0 {
			t.Errorf("%q: %v, %v", name, info, err)
		}
	}
}

func TestUnderSELinuxCopiesAreLabelled(t *testing.T) {
	h := newHost(t)
	testrig.WriteFile(t, h.Discovery.Root+"/sys/fs/selinux/enforce", "1", 0o644)
	driver := h.snapshot(t, h.install(t, "550.1"))
	for path, want := range map[string]bool{
		driver.Staged + "/compute": true, driver.Staged + "/compute/libcuda.so.550.1": true,
		driver.Staged + "/utility/files/usr/bin/nvidia-smi": true, driver.Libraries[0].Source: false,
	} {
		value := make([]byte, 256)
		_, _ = unix.Getxattr(path, "security.selinux", value) // with none, value stays empty
		if strings.HasPrefix(string(value), selinuxLabel) != want {
			t.Errorf("%s has the label %q", path, slices.Compact(value))
		}
	}
}

package driverfiles

import (
	"os"
	"path/filepath"
	"slices"
	"testing"

	"golang.org/x/sys/unix"

	"accelgate/devices"
	"accelgate/internal/sys/safefs"
	"accelgate/internal/testrig"
)

// start does a runtime's part: it makes the plan's mounts of directories. The result reads a path as the container would.
func start(t *testing.T, driver devices.Driver, capabilities []string, image Image) (read func(path string) string) {
	plan := devices.NewPlan(nil)
	testrig.Check(t, AddTo(&plan, driver, capabilities))
	testrig.Check(t, ConfigureLoader(&plan, image))
	for _, mount := range plan.Mounts {
		testrig.Check(t, os.MkdirAll(image.Root+mount.Destination, 0o755))
		testrig.Check(t, unix.Mount(mount.Source, image.Root+mount.Destination, "", unix.MS_BIND, ""))
	}
	return func(path string) string {
		handle, err := safefs.OpenBelow(image.Root, path)
		if err != nil {
			return ""
		}
		defer handle.Close()
		return testrig.ReadFile(t, safefs.FDPath(handle.Fd()))
	}
}

func TestTheHostsDirectoryIsOneLinkOnlyIfNothingElseBelongsInIt(t *testing.T) {
	const own = "/usr/lib/nvidia/current"
	for name, c := range map[string]struct {
		dir, inImage, volume, module string
		oneLink                      bool
	}{
		"the driver's own":    {dir: own, oneLink: true},
		"a general one":       {dir: "/usr/lib64"},
		"one of the image's":  {dir: own, inImage: own + "/libother.so"},
		"one above a module":  {dir: own, module: own + "/xorg/nvidia_drv.so"},
		"one above a volume":  {dir: own, volume: own + "/plugins"},
		"one beside a volume": {dir: own, volume: own + "-plugins", oneLink: true},
	} {
		t.Run(name, func(t *testing.T) {
			h, image := newHost(t), Image{Root: testrig.Dir(t)}
			inv := h.install(t, "550.1")
			for i := range inv.Drivers[0].Libraries {
				inv.Drivers[0].Libraries[i].Directory = c.dir
			}
			if driver := &inv.Drivers[0]; c.module != "" { // this container does not ask for it, but the next one may
				driver.Files = append(driver.Files, devices.DriverFile{Content: "x", Destination: c.module, Capabilities: []string{"graphics"}})
			}
			if c.inImage != "" {
				testrig.WriteFile(t, image.Root+c.inImage, "", 0o644)
			}
			if c.volume != "" {
				image.Mounts = []devices.Mount{{Destination: c.volume}}
			}
			driver := h.snapshot(t, inv)
			for range 2 { // the second container finds the links of the first
				read := start(t, driver, []string{"compute"}, image)
				for path, want := range map[string]string{"libcuda.so.1": "550.1", "libcuda.so.550.1": "550.1", "libnvcuvid.so.550.1": ""} {
					if got := read(c.dir + "/" + path); got != want {
						t.Errorf("%s has %q, want %q", path, got, want)
					}
				}
			}
			if _, err := os.Readlink(image.Root + c.dir); (err == nil) != c.oneLink {
				t.Errorf("want one link: %t; got %v", c.oneLink, err)
			}
		})
	}
}

func TestTheWholeSnapshotIsOneMountUnlessThatWouldHideAVolume(t *testing.T) {
	const own = "/usr/lib/nvidia/current"
	h, root := newHost(t), testrig.Dir(t)
	inv := h.install(t, "550.1")
	inv.Drivers[0].Libraries[0].Directory = own
	driver := h.snapshot(t, inv)
	for _, volume := range []string{"/data", own, own + "/plugins", Inside, Inside + "/own"} { // the first leaves a link for the others
		plan := devices.NewPlan(nil)
		testrig.Check(t, AddTo(&plan, driver, devices.Capabilities()))
		testrig.Check(t, ConfigureLoader(&plan, Image{Root: root, Mounts: []devices.Mount{{Destination: volume}}}))
		if whole := slices.Contains(plan.Mounts, devices.Mount{Source: driver.Staged, Destination: Inside}); whole != (volume == "/data") {
			t.Errorf("with a volume at %s the mounts are %v", volume, plan.Mounts)
		}
	}
}

func TestFilesWithOneBaseNameKeepTheirOwnContent(t *testing.T) {
	h, paths := newHost(t), []string{"/etc/vulkan/icd.d/layers.json", "/etc/vulkan/implicit_layer.d/layers.json"}
	inv := h.install(t, "550.1")
	for _, path := range paths {
		source := filepath.Join(h.Discovery.Root, path)
		testrig.WriteFile(t, source, path, 0o644)
		inv.Drivers[0].Files = append(inv.Drivers[0].Files, devices.DriverFile{Source: source, Destination: path, Capabilities: []string{"compute"}})
	}
	read := start(t, h.snapshot(t, inv), nil, Image{Root: testrig.Dir(t)})
	for _, path := range paths {
		if got := read(path); got != path {
			t.Errorf("%s has the content of %q", path, got)
		}
	}
}

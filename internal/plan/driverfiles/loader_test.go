package driverfiles

import (
	"os"
	"slices"
	"strings"
	"testing"

	"golang.org/x/sys/unix"
	"pgregory.net/rapid"

	"accelgate/devices"
	"accelgate/internal/plan/ldcache"
	"accelgate/internal/testrig"
)

func planFor(t *testing.T, model string) devices.Plan {
	h := newHost(t)
	plan := devices.NewPlan([]devices.Device{{Vendor: "nvidia", Model: model}})
	testrig.Check(t, AddTo(&plan, h.snapshot(t, h.install(t, "550.54")), nil))
	return plan
}

func cudaIn(t *testing.T, cacheFile string) string {
	cache, err := ldcache.Parse([]byte(testrig.ReadFile(t, cacheFile)))
	testrig.Check(t, err)
	return cache.Entries[slices.IndexFunc(cache.Entries, func(e ldcache.Entry) bool { return e.Name == "libcuda.so.1" })].Path
}

func TestRootThatTakesNoFile(t *testing.T) {
	root := testrig.Dir(t)
	testrig.Check(t, unix.Mount("tmpfs", root, "tmpfs", unix.MS_RDONLY, ""))
	image := Image{Root: root, Env: []string{"PATH=/bin", "LD_LIBRARY_PATH=/own"}, Scratch: testrig.Dir(t)}
	plan := planFor(t, "A100")
	testrig.Check(t, ConfigureLoader(&plan, image))
	want := []string{"PATH=/bin:/dev" + Inside + "/bin", "LD_LIBRARY_PATH=/own:/dev" + Inside + "/compute:/dev" + Inside + "/compute+graphics"}
	if got := destinations(plan); got != "compute compute+graphics bin/nvidia-smi" || !slices.Equal(plan.Env, want) {
		t.Error(got, plan.Env)
	}

	image.FixedEnv, plan = true, planFor(t, "A100")
	if err := ConfigureLoader(&plan, image); err == nil || !strings.Contains(err.Error(), "read-only file system") {
		t.Error(err)
	}
}

func TestCacheThatIsNotOursToWriteIsCovered(t *testing.T) {
	volume, readOnly := testrig.Dir(t), testrig.Dir(t)
	for file, image := range map[string]Image{
		volume + "/ld.so.cache":    {Root: testrig.Dir(t), Mounts: []devices.Mount{{Source: volume, Destination: "/etc/"}}},
		readOnly + "/" + cacheFile: {Root: readOnly, ReadOnly: true},
	} {
		testrig.WriteFile(t, file, "damaged", 0o644)
		plan := planFor(t, "A100")
		image.Scratch = testrig.Dir(t)
		testrig.Check(t, ConfigureLoader(&plan, image))
		at := slices.IndexFunc(plan.Mounts, func(m devices.Mount) bool { return m.Destination == cacheFile })
		if at < 0 || cudaIn(t, plan.Mounts[at].Source) != Inside+"/compute/libcuda.so.1" ||
			testrig.ReadFile(t, file) != "damaged" {
			t.Errorf("%s: %v", file, plan.Mounts)
		}
	}
}

func TestAVolumesPrivateFileIsNotCopiedForTheContainer(t *testing.T) {
	for name, mode := range map[string]os.FileMode{"/private/secret": 0o644, "/ld-musl.path": 0o600} {
		loader, paths := muslFiles()
		image := Image{Root: testrig.Dir(t), Scratch: testrig.Dir(t), Mounts: []devices.Mount{{Source: testrig.Dir(t), Destination: "/etc"}}}
		volume := image.Mounts[0].Source
		testrig.WriteFile(t, image.Root+loader, "", 0o755)
		testrig.WriteFile(t, volume+name, "hunter2", mode)
		if planted := volume + strings.TrimPrefix(paths, "/etc"); mode == 0o600 {
			testrig.Check(t, os.Rename(volume+name, planted))
		} else {
			testrig.Check(t, os.Symlink(name[1:], planted))
		}
		plan := planFor(t, "A100")
		testrig.Check(t, ConfigureLoader(&plan, image))
		if slices.ContainsFunc(plan.Mounts, func(m devices.Mount) bool { return m.Destination == paths }) {
			t.Errorf("a copy of %s is mounted: %v", name, plan.Mounts)
		}
	}
}

func TestOddCacheFiles(t *testing.T) {
	image := Image{Root: testrig.Dir(t), FixedEnv: true}
	path, plan := image.Root+cacheFile, planFor(t, "A100")
	testrig.Check(t, os.Mkdir(image.Root+"/etc", 0o755))
	testrig.Check(t, unix.Mkfifo(path, 0o644))
	testrig.Check(t, ConfigureLoader(&plan, image))
	if got := cudaIn(t, path); got != Inside+"/compute/libcuda.so.1" {
		t.Error(got)
	}
	testrig.Check(t, os.Truncate(path, 1<<40))
	image.FixedEnv = false
	if err := ConfigureLoader(&plan, image); err == nil || !strings.Contains(err.Error(), "over the limit of 16 MiB") {
		t.Error(err)
	}
}

func TestImagesOwnDriverIsUsedOnlyWhereItServes(t *testing.T) {
	root := testrig.Dir(t) // one root, so that each start must undo the choice before it
	testrig.Check(t, os.MkdirAll(root+"/etc/ld.so.conf.d", 0o755))
	for _, c := range []struct{ version, model, want string }{
		{"560.35", "NVIDIA A100", compatDirectory},
		{"560.35", "NVIDIA GeForce RTX 3080", Inside + "/compute"},
		{"560.35", "Tesla T4", compatDirectory},
		{"550.90", "NVIDIA A100", Inside + "/compute"},
	} {
		testrig.Check(t, os.RemoveAll(root+compatDirectory))
		testrig.WriteFile(t, root+compatDirectory+"/libcuda.so."+c.version, "", 0o755)
		testrig.Check(t, os.Symlink("libcuda.so."+c.version, root+compatDirectory+"/libcuda.so.1"))
		plan := planFor(t, c.model)
		testrig.Check(t, ConfigureLoader(&plan, Image{Root: root}))
		if got, conf := cudaIn(t, root+cacheFile), testrig.ReadFile(t, root+confFile); got != c.want+"/libcuda.so.1" ||
			!strings.HasPrefix(conf, c.want+"\n") {
			t.Errorf("%+v: %s, and %q", c, got, conf)
		}
	}
}

func testDriver() hostDriver {
	return hostDriver{driver: devices.Driver{Version: "535.104.05", CUDA: "12.2"},
		granted: []devices.Device{{Vendor: "nvidia", Model: "NVIDIA A100"}}}
}

func TestRequirements(t *testing.T) {
	for requirement, want := range map[string]string{
		"": "", " CUDA>=12.2\r": "", "cuda>=9": "", "cuda>=12.0,arch>=7.0": "", "driver=535.104.5": "",
		"cuda>=12.6 brand=unknown,driver>=535,driver<536 brand=tesla,driver>=535,driver<536": "",
		"cuda>=12.6 brand=geforce,driver>=535,driver<536":                                    `needs "cuda>=12.6"`,
		"cuda>=12.10": "up to 12.2", "brand!=tesla": "needs", "cuda >= 12": "is not a condition", "cudnn>=8": "is not a condition",
		"cuda=>12": "is not a condition", strings.Repeat("cuda>=99 ", 2000): "over 16 KiB",
	} {
		o := testDriver()
		env := []string{"NVIDIA_REQUIRE_CUDA=cuda>=99", "NVIDIA_REQUIRE_JETPACK=csv-mounts=all",
			"NVIDIA_DISABLE_REQUIRE=false", "NVIDIA_REQUIRE_CUDA=" + requirement}
		err := checkRequirements(env, o.driver, o.granted, false)
		if (err == nil) != (want == "") || err != nil && !strings.Contains(err.Error(), want) {
			t.Errorf("%.40q: %v, want %q", requirement, err, want)
		}
	}
}

func TestAConditionOrItsOppositeHolds(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		subject := rapid.SampledFrom([]string{"cuda", "driver"}).Draw(t, "subject")
		pair := rapid.SampledFrom([][2]string{{"<", ">="}, {">", "<="}, {"=", "!="}}).Draw(t, "operators")
		version := rapid.StringMatching(`(12|535|[0-9]{1,3})(\.[0-9]{1,3}){0,2}`).Draw(t, "version")
		one, err := testDriver().meets(subject + pair[0] + version)
		if other, _ := testDriver().meets(subject + pair[1] + version); err != nil || one == other {
			t.Fatal(one, other, err)
		}
	})
}

func FuzzVariables(f *testing.F) {
	f.Add("cuda>=12.6 brand=tesla,driver>=470,driver<471")
	f.Add("compute,\x1b[2J")
	f.Fuzz(func(t *testing.T, value string) {
		env, o := []string{"NVIDIA_REQUIRE_CUDA=" + value, CapabilitiesVariable + "=" + value}, testDriver()
		_, capabilitiesErr := Capabilities(env)
		for _, err := range []error{capabilitiesErr, checkRequirements(env, o.driver, o.granted, false)} {
			if err != nil && (len(err.Error()) > 2000 || strings.ContainsAny(err.Error(), "\x1b\n\r")) {
				t.Fatalf("%q", err)
			}
		}
	})
}

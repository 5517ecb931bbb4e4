package containers

import (
	"fmt"
	"os"
	"strings"
	"testing"

	"accelgate/internal/testrig"
)

func shell(script string) []string { return []string{"/bin/sh", "-c", script} }

// toolkit#1326 (bare), toolkit#1526 (musl), sylabs/singularity#1351 (read-only)
func TestImagesLoadTheDriver(t *testing.T) {
	images := map[string]func(*testing.T) string{
		"debian": debianImage, "rhel": rhelImage, "musl": muslImage,
		"bare": func(t *testing.T) string { return testrig.GlibcImage(t) },
	}
	variants := map[string]func(*testrig.Bundle){
		"writable":  func(*testrig.Bundle) {},
		"read-only": func(b *testrig.Bundle) { b.Spec.Root.Readonly = true },
		"own path":  func(b *testrig.Bundle) { b.Setenv("LD_LIBRARY_PATH=/usr/local/nvidia/lib:/usr/local/nvidia/lib64") },
		"user":      becomeUser,
		"userns":    enterUserNamespace,
	}
	eachIntegrationOnNVIDIA(t, 2, func(t *testing.T, _ *nvidiaHost, way testrig.Integration) {
		for name, image := range images {
			pristine := image(t)
			for variant, apply := range variants {
				t.Run(name+"-"+variant, func(t *testing.T) {
					// A copy, so that no container profits from mount points left by another.
					rootfs := testrig.Dir(t)
					testrig.Run(t, "cp", "-a", pristine+"/.", rootfs).Must(t)
					if variant == "userns" { // as engines do for a remapped root
						testrig.Run(t, "chown", "-hR", "200000:200000", rootfs).Must(t)
					}
					bundle := way.Bundle(t, rootfs, "gpu=1",
						shell("load libcuda.so.1 libcuda.so libnvidia-ml.so.1 "+ownLibrary+"; touch /tmp/new && echo 'root: writable'; true")...)
					apply(bundle)
					want := map[string]string{"libcuda.so.1": driverVersion, "libcuda.so": driverVersion,
						"libnvidia-ml.so.1": driverVersion}
					if name == "debian" || name == "rhel" {
						want[ownLibrary] = "own"
					}
					if want["root"] = "writable"; variant == "read-only" {
						want["root"] = ""
					}
					testrig.CheckVerdicts(t, way.Run(t, bundle).Must(t), want)
				})
			}
		}
	})
}

func TestLdconfigInside(t *testing.T) {
	eachIntegrationOnNVIDIA(t, 1, func(t *testing.T, _ *nvidiaHost, way testrig.Integration) {
		rootfs := debianImage(t)
		listed := way.Run(t, way.Bundle(t, rootfs, "gpu=0", "ldconfig", "-p")).Must(t)
		for _, library := range []string{"libcuda.so.1", "libnvidia-ml.so.1", "libc.so.6", ownLibrary} {
			if !strings.Contains(listed, "\t"+library+" (") {
				t.Errorf("no %s in:\n%s", library, listed)
			}
		}

		// Installing a package in a running container ends with ldconfig.
		addLibrary(t, rootfs, "/usr/local/lib/libnew.so.1", "libnew.so.1", "new")
		testrig.CheckVerdicts(t, way.Run(t,
			way.Bundle(t, rootfs, "gpu=0", shell("ldconfig && load libcuda.so.1 libnew.so.1")...)).Must(t),
			map[string]string{"libcuda.so.1": driverVersion, "libnew.so.1": "new"})
	})
}

func TestRootStillServesWithoutAGrant(t *testing.T) {
	eachIntegrationOnNVIDIA(t, 1, func(t *testing.T, _ *nvidiaHost, way testrig.Integration) {
		rootfs, command := rhelImage(t), []string{"load", "libcuda.so.1", ownLibrary}
		way.Run(t, way.Bundle(t, rootfs, "gpu=0", command...)).Must(t)
		testrig.CheckVerdicts(t, way.Run(t, way.Bundle(t, rootfs, "", command...)).Must(t),
			map[string]string{"libcuda.so.1": "absent", ownLibrary: "own"})
	})
}

func TestCapabilitiesChooseTheFiles(t *testing.T) {
	const script = `load libnvidia-ml.so.1 libcuda.so.1 libnvcuvid.so.1 libGLX_nvidia.so.0
		nvidia-smi -q -x >/dev/null 2>&1; test $? = 127 || echo "smi: found"
		grep -qs libnvidia-opencl /etc/OpenCL/vendors/nvidia.icd && echo "opencl: found"
		grep -qs libGLX_nvidia /usr/share/vulkan/icd.d/nvidia_icd.json /etc/vulkan/icd.d/nvidia_icd.json && echo "vulkan: found"
		grep -qs libEGL_nvidia /usr/share/glvnd/egl_vendor.d/10_nvidia.json && echo "egl: found"
		grep -qs firmware /lib/firmware/nvidia/*/gsp_ga10x.bin && echo "firmware: found"; true`
	brought := map[string]map[string]string{
		"utility":  {"libnvidia-ml.so.1": driverVersion, "smi": "found"},
		"compute":  {"libcuda.so.1": driverVersion, "opencl": "found"},
		"video":    {"libnvcuvid.so.1": driverVersion},
		"graphics": {"libGLX_nvidia.so.0": driverVersion, "vulkan": "found", "egl": "found"},
	}
	eachIntegrationOnNVIDIA(t, 1, func(t *testing.T, _ *nvidiaHost, way testrig.Integration) {
		for asked, meant := range map[string]string{
			"": "utility compute", "utility": "utility", "compute,video": "compute video",
			"graphics": "graphics", "all": "utility compute video graphics",
		} {
			t.Run(asked, func(t *testing.T) {
				bundle := way.Bundle(t, debianImage(t), "gpu=0", shell(script)...)
				if asked != "" {
					bundle.Setenv("NVIDIA_DRIVER_CAPABILITIES=" + asked)
				}
				want := map[string]string{}
				if asked == "" {
					want["firmware"] = "found"
				}
				for capability, files := range brought {
					for file, verdict := range files {
						switch {
						case strings.Contains(meant, capability):
							want[file] = verdict
						case strings.HasPrefix(file, "lib"):
							want[file] = "absent"
						}
					}
				}
				testrig.CheckVerdicts(t, way.Run(t, bundle).Must(t), want)
			})
		}
	})
}

func TestNoneBringsTheDriverAndVoidNothing(t *testing.T) {
	eachIntegrationOnNVIDIA(t, 1, func(t *testing.T, host *nvidiaHost, way testrig.Integration) {
		for value, version := range map[string]string{"none": driverVersion, "void": "absent"} {
			bundle := way.Bundle(t, debianImage(t), "", host.workload()...)
			bundle.Setenv("NVIDIA_VISIBLE_DEVICES=" + value)
			output := way.Run(t, bundle).Must(t)
			host.checkProbe(t, output)
			testrig.CheckVerdicts(t, output, map[string]string{"libcuda.so.1": version})
		}
	})
}

func TestDriverFilesAreReadOnly(t *testing.T) {
	eachIntegrationOnNVIDIA(t, 1, func(t *testing.T, _ *nvidiaHost, way testrig.Integration) {
		const script = `library=$(ldconfig -p | sed -n 's/.*libcuda.so.1 .*=> //p'); test -f "$library" || exit
			touch "$library" 2>&1; touch "$(dirname "$(readlink -f "$library")")/new" 2>&1; true`
		output := way.Run(t, way.Bundle(t, debianImage(t), "gpu=0", shell(script)...)).Must(t)
		if strings.Count(output, "Read-only file system") != 2 {
			t.Errorf("want two refusals, got %q", output)
		}
	})
}

func TestNoEnvironmentVariableHidesTheGrant(t *testing.T) {
	eachIntegrationOnNVIDIA(t, 3, func(t *testing.T, _ *nvidiaHost, way testrig.Integration) {
		output := way.Run(t, way.Bundle(t, testrig.Busybox(t), "gpu=2", "env")).Must(t)
		if strings.Contains(output, "CUDA_VISIBLE_DEVICES") || strings.Contains(output, "ACCELGATE_GRANTED=gpu=2\n") == way.Hooked {
			t.Errorf("the environment is:\n%s", output)
		}
	})
}

// toolkit#450
func TestDriverUpgrade(t *testing.T) {
	eachIntegrationOnNVIDIA(t, 1, func(t *testing.T, host *nvidiaHost, way testrig.Integration) {
		command := []string{"load", "libcuda.so.1"}
		running := way.Bundle(t, debianImage(t), "gpu=0", idle()...)
		way.Start(t, running).Must(t)

		host.machine.InstallNVIDIAFiles(newerVersion, "12.6") // the old module is still loaded
		testrig.CheckVerdicts(t, way.Run(t, way.Bundle(t, debianImage(t), "gpu=0", command...)).Must(t),
			map[string]string{"libcuda.so.1": driverVersion})

		host.machine.InstallNVIDIA(newerVersion, "12.6")
		testrig.CheckVerdicts(t, way.Run(t, way.Bundle(t, debianImage(t), "gpu=0", command...)).Must(t),
			map[string]string{"libcuda.so.1": newerVersion})
		testrig.CheckVerdicts(t, way.Exec(t, running, command...).Must(t), map[string]string{"libcuda.so.1": driverVersion})
		way.Delete(t, running).Must(t)
	})
}

func TestRequireCUDA(t *testing.T) {
	eachIntegrationOnNVIDIA(t, 1, func(t *testing.T, host *nvidiaHost, way testrig.Integration) {
		// As CUDA's images have it: alternatives separated by spaces, each of conditions separated by commas.
		const unmet = "NVIDIA_REQUIRE_CUDA=cuda>=12.6 brand=tesla,driver>=470,driver<471"
		rootfs := debianImage(t)
		bundle := func(env ...string) *testrig.Bundle {
			b := way.Bundle(t, rootfs, "gpu=0", "load", "libcuda.so.1")
			b.Setenv(env...)
			return b
		}
		checkRefused(t, host.Host, way, bundle(unmet), "12.6", "12.4", "NVIDIA_DISABLE_REQUIRE")
		for _, env := range [][]string{{"NVIDIA_REQUIRE_CUDA=cuda>=12.4"}, {"NVIDIA_REQUIRE_CUDA=cuda>=9.0"},
			{unmet, "NVIDIA_DISABLE_REQUIRE=true"}} {
			testrig.CheckVerdicts(t, way.Run(t, bundle(env...)).Must(t), map[string]string{"libcuda.so.1": driverVersion})
		}

		const compat = "/usr/local/cuda-12.6/compat/libcuda.so."
		addLibrary(t, rootfs, compat+newerVersion, "libcuda.so.1", newerVersion)
		testrig.Check(t, os.Symlink("libcuda.so."+newerVersion, rootfs+compat+"1"))
		testrig.Check(t, os.Symlink("/usr/local/cuda-12.6", rootfs+"/usr/local/cuda"))
		testrig.CheckVerdicts(t, way.Run(t, bundle(unmet)).Must(t), map[string]string{"libcuda.so.1": newerVersion})
	})
}

// CVE-2024-0132, CVE-2025-23267
func TestLinksInTheImageLeadNowhereOnTheHost(t *testing.T) {
	eachIntegrationOnNVIDIA(t, 1, func(t *testing.T, _ *nvidiaHost, way testrig.Integration) {
		outside := testrig.Dir(t)
		const text = "the host's own"
		testrig.WriteFile(t, outside+"/file", text, 0o644)
		before := listing(t, outside)
		climb := strings.Repeat("../", 20)
		for _, link := range []struct{ path, target string }{
			{"/etc/ld.so.cache", outside + "/file"}, {"/etc/ld.so.conf", outside + "/file"},
			{"/etc/ld.so.conf.d", climb + outside}, {"/etc", outside}, {"/usr", climb + outside}, {"/lib/firmware", outside},
		} {
			rootfs := debianImage(t)
			testrig.Check(t, os.RemoveAll(rootfs+link.path))
			testrig.Check(t, os.Symlink(link.target, rootfs+link.path))
			bundle := way.Bundle(t, rootfs, "gpu=0", shell("cat /etc/ld.so.cache /etc/ld.so.conf /etc/file /usr/file; true")...)
			bundle.Setenv("NVIDIA_DRIVER_CAPABILITIES=all")

			// Whether such an image starts is left open.
			if strings.Contains(way.Run(t, bundle).Stdout, text) || testrig.ReadFile(t, outside+"/file") != text {
				t.Errorf("%s led to the host's file", link.path)
			}
			checkUnchanged(t, outside, before)
		}
	})
}

// CVE-2025-23266
func TestNothingFromTheImageIsRun(t *testing.T) {
	eachIntegrationOnNVIDIA(t, 1, func(t *testing.T, _ *nvidiaHost, way testrig.Integration) {
		rootfs, outside := debianImage(t), testrig.Dir(t)
		before := listing(t, outside)
		for _, program := range []string{"ldconfig", "ldconfig.real", "nvidia-smi", "accelgate"} {
			testrig.WriteFile(t, rootfs+"/sbin/"+program, fmt.Sprintf("#!/bin/sh\ntouch %s/ran /ran\n", outside), 0o755)
		}
		bundle := way.Bundle(t, rootfs, "gpu=0", shell("/bin/load libcuda.so.1; ! /bin/test -e /ran")...)
		bundle.Setenv("PATH=" + rootfs + "/sbin:/bin")
		testrig.CheckVerdicts(t, way.Run(t, bundle).Must(t), map[string]string{"libcuda.so.1": driverVersion})
		checkUnchanged(t, outside, before)
	})
}

func TestFiftyLoadTheDriverOnOneWritableRoot(t *testing.T) {
	eachIntegrationOnNVIDIA(t, 4, func(t *testing.T, host *nvidiaHost, way testrig.Integration) {
		rootfs := debianImage(t)
		var bundles []*testrig.Bundle
		for i := range 50 {
			bundle := way.Bundle(t, rootfs, fmt.Sprint("gpu=", i%4), host.workload()...)
			bundle.Setenv("NVIDIA_DRIVER_CAPABILITIES=" + []string{"compute", "compute,utility", "all"}[i%3])
			bundles = append(bundles, bundle)
		}
		for i, result := range atOnce(t, way, bundles) {
			host.checkWorkload(t, result.Must(t), i%4)
		}
	})
}

func TestEachRuntimeBringsTheDriver(t *testing.T) {
	testrig.Isolated(t, testrig.V1, func(t *testing.T) {
		host := newNVIDIAHost(t, 2)
		eachRuntime(t, host.Host, func(t *testing.T, way testrig.Integration) {
			host.checkWorkload(t, way.Run(t, way.Bundle(t, debianImage(t), "gpu=1", host.workload()...)).Must(t), 1)
		})
	})
}

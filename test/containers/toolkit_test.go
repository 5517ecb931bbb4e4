package containers

import (
	"fmt"
	"os"
	"slices"
	"strings"
	"testing"

	"github.com/opencontainers/runtime-spec/specs-go"
	"golang.org/x/sys/unix"

	"accelgate/internal/testrig"
	"accelgate/internal/testrig/machine"
)

// ollama#6383
func TestLibrariesAreInTheImagesOwnDirectory(t *testing.T) {
	eachIntegrationOnNVIDIA(t, 1, func(t *testing.T, _ *nvidiaHost, way testrig.Integration) {
		for dir, image := range map[string]func(*testing.T) string{machine.LibraryDir: debianImage, "/usr/lib64": rhelImage, "/usr/lib": muslImage} {
			rootfs := image(t)
			// What a commit of one of the toolkit's containers leaves, and a file of the image's own.
			testrig.WriteFile(t, rootfs+dir+"/libnvidia-ml.so.1", "the image's", 0o644)
			testrig.Check(t, os.Symlink("libcuda.so.470.1", rootfs+dir+"/libcuda.so.1"))
			want := map[string]string{}
			command := []string{"load"}
			for _, name := range []string{"libcuda.so", "libcuda.so.1", "libcuda.so." + driverVersion, "libnvidia-ml.so", "libnvidia-ml.so.1"} {
				command, want[dir+"/"+name] = append(command, dir+"/"+name), driverVersion
			}
			testrig.CheckVerdicts(t, way.Run(t, way.Bundle(t, rootfs, "gpu=0", command...)).Must(t), want)
			if kept := testrig.ReadFile(t, rootfs+dir+"/libnvidia-ml.so.1"); kept != "the image's" {
				t.Errorf("the image's own file became %.40q", kept)
			}
		}
	})
}

func TestNothingIsLeftInAVolume(t *testing.T) {
	eachIntegrationOnNVIDIA(t, 2, func(t *testing.T, host *nvidiaHost, way testrig.Integration) {
		host.Accelgate(t, "refresh").Must(t)
		dev, libraries := testrig.Dir(t), testrig.Dir(t)
		testrig.Run(t, "cp", "-a", host.machine.Path("/dev")+"/.", "/dev/null", dev).Must(t)
		testrig.Check(t, os.Remove(dev+"/nvidia-modeset"))
		before := listing(t, dev)
		for _, variant := range []string{"rw", "ro", "ro on a root that takes no file"} {
			rootfs := debianImage(t)
			testrig.Check(t, os.MkdirAll(rootfs+"/usr/share", 0o755))
			bundle := way.Bundle(t, rootfs, "gpu=1", host.workload()...)
			bundle.Setenv("NVIDIA_DRIVER_CAPABILITIES=all")
			bundle.Spec.Mounts = slices.DeleteFunc(bundle.Spec.Mounts, func(m specs.Mount) bool { return strings.HasPrefix(m.Destination, "/dev") })
			bundle.Spec.Mounts = append(bundle.Spec.Mounts,
				specs.Mount{Destination: "/dev", Type: "bind", Source: dev, Options: []string{"rbind", variant[:2]}},
				specs.Mount{Destination: "/usr/share", Type: "bind", Source: libraries, Options: []string{"rbind"}},
				specs.Mount{Destination: "/tmp", Type: "tmpfs", Source: "tmpfs"})
			if len(variant) > 2 {
				testrig.Check(t, unix.Mount(rootfs, rootfs, "", unix.MS_BIND, ""))
				testrig.Check(t, unix.Mount("", rootfs, "", unix.MS_BIND|unix.MS_REMOUNT|unix.MS_RDONLY, ""))
				t.Cleanup(func() { testrig.Check(t, unix.Unmount(rootfs, unix.MNT_DETACH)) })
			}
			testrig.CheckVerdicts(t, way.Run(t, bundle).Must(t),
				map[string]string{"/dev/nvidia0": "refused", "/dev/nvidia1": "open", "libcuda.so.1": driverVersion})
			checkUnchanged(t, dev, before)
			if left, _ := os.ReadDir(libraries); len(left) > 0 {
				t.Errorf("with /dev %s, the volume has %v", variant, left)
			}
		}
	})
}

func TestFeaturesComeOnlyWhereThePolicyAllows(t *testing.T) {
	eachIntegrationOnNVIDIA(t, 1, func(t *testing.T, host *nvidiaHost, way testrig.Integration) {
		const channel = "/dev/nvidia-caps-imex-channels/channel"
		nodes := []string{"/dev/nvidia-fs0", "/dev/gdrdrv", "/dev/infiniband/uverbs0", "/dev/nvidia-nvswitchctl", channel + "0", channel + "1"}
		for minor, node := range nodes {
			host.machine.Mknod(node, "features", minor)
		}
		host.machine.Write("/etc/cufile.json", "{}")
		bundle := func(variables ...string) *testrig.Bundle {
			b := way.Bundle(t, testrig.Busybox(t), "gpu=0", append([]string{"probe", "/etc/cufile.json"}, nodes...)...)
			b.Setenv(variables...)
			return b
		}
		variables := []string{"NVIDIA_GDS=enabled", "NVIDIA_GDRCOPY=enabled", "NVIDIA_MOFED=enabled", "NVIDIA_NVSWITCH=enabled", "NVIDIA_IMEX_CHANNELS=0"}
		for _, variable := range variables {
			checkRefused(t, host.Host, way, bundle(variable), variable, "policy.allow_features")
		}
		host.Tables = "[policy]\nextra_nodes = ['/dev/gdrdrv']\nallow_features = ['gds', 'MOFED', 'nvswitch', 'imex', 'mig-config']"
		host.Save(t)
		for i, variable := range variables {
			want := map[string]string{}
			for _, node := range nodes {
				want[node] = "absent"
			}
			want[nodes[i]], want["/dev/gdrdrv"] = "open", "open"
			output := way.Run(t, bundle(variable)).Must(t)
			if testrig.CheckVerdicts(t, output, want); strings.Contains(output, "cufile.json: absent") == (i == 0) {
				t.Errorf("with %s: %s", variable, output)
			}
		}
		checkRefused(t, host.Host, way, bundle("NVIDIA_IMEX_CHANNELS=0,7"), "has no "+channel+"7")
		checkRefused(t, host.Host, way, bundle("NVIDIA_MIG_CONFIG_DEVICES=all"), "load its driver")
		checkRefused(t, host.Host, way, bundle("NVIDIA_GDS=yes"), "the only value is")
	})
}

// HAMi#970, toolkit#57
func TestEverySpellingOfTheVendorsTools(t *testing.T) {
	testrig.Isolated(t, testrig.V2, func(t *testing.T) {
		host := newNVIDIAHost(t, 2)
		host.machine.AddNVIDIA(machine.NVIDIA{Address: "0000:12:00.0", Minor: 2, UUID: "GPU-45cbf7b3-f919-7228-7a26-b06628ebefa1"})
		host.gpus, host.Tables = 3, "[policy]\nswarm_resource = 'DOCKER_RESOURCE_CARDS'"
		host.Save(t)
		const visible = "NVIDIA_VISIBLE_DEVICES="
		way := host.ByWrapper(t)
		for variables, minors := range map[string][]int{
			visible + "nvidia.com/gpu=all":                                 {0, 1, 2},
			visible + "runtime.nvidia.com/gpu=1,nvidia.com/gpu=2":          {1, 2},
			visible + "accelgate/gpu=1":                                    {1},
			visible + ",0,1,":                                              {0, 1},
			visible + "all DOCKER_RESOURCE_GPU=" + machine.GPUUUID(1):      {1},
			visible + "all DOCKER_RESOURCE_NVIDIA-GPU=GPU-45cbf7b3":        {2},
			visible + "all DOCKER_RESOURCE_CARDS=0":                        {0},
			visible + "1 DOCKER_RESOURCE_GPU=2 DOCKER_RESOURCE_SSD=0xcafe": {1},
		} {
			bundle := way.Bundle(t, testrig.Busybox(t), "", host.probe()...)
			bundle.Setenv(strings.Fields(variables)...)
			host.checkProbe(t, way.Run(t, bundle).Must(t), minors...)
		}
		ambiguous := way.Bundle(t, testrig.Busybox(t), "gpu=GPU-5ad1e000")
		checkRefused(t, host.Host, way, ambiguous, "no such gpu")
	})
}

func TestTheCurrentToolkitsModeBringsEverythingAndChecksNothing(t *testing.T) {
	eachIntegrationOnNVIDIA(t, 1, func(t *testing.T, host *nvidiaHost, way testrig.Integration) {
		host.Tables = "[policy]\ntoolkit_mode = 'CDI'"
		host.Save(t)
		bundle := way.Bundle(t, debianImage(t), "gpu=0", "load", "libnvcuvid.so.1", "libGLX_nvidia.so.0")
		bundle.Setenv("NVIDIA_DRIVER_CAPABILITIES=utility,typo", "NVIDIA_REQUIRE_CUDA=cuda>=99")
		testrig.CheckVerdicts(t, way.Run(t, bundle).Must(t), map[string]string{"libnvcuvid.so.1": driverVersion, "libGLX_nvidia.so.0": driverVersion})
	})
}

// ROCm/container-toolkit#116
func TestGPUsFlagOnAnAMDHost(t *testing.T) {
	for _, set := range []testrig.Engines{testrig.Docker26, testrig.Current} {
		t.Run(string(set), func(t *testing.T) {
			testrig.Isolated(t, testrig.V1, func(t *testing.T) {
				testrig.UseEngines(t, set)
				_, m := newMachineHost(t)
				m.AddAMD(machine.AMD{Address: "0000:03:00.0", UniqueID: 0x1a2b3c4d5e6f7000})
				m.AddAMD(machine.AMD{Address: "0000:04:00.0", UniqueID: 0x1a2b3c4d5e6f7001})
				docker := testrig.StartConfiguredDocker(t)
				docker.Import(t, "busybox", testrig.Busybox(t))
				for flags, want := range map[string][2]string{
					"--gpus all": {"open", "open"}, "--gpus device=1": {"absent", "open"}, "--gpus 1 --runtime accelgate": {"open", "absent"},
					"--runtime accelgate -e AMD_VISIBLE_DEVICES=0x1A2B3C4D5E6F7001": {"absent", "open"},
					"--runtime accelgate -e AMD_VISIBLE_DEVICES=1a2b3c4d5e6f7000":   {"open", "absent"},
				} {
					output := docker.Run(t, strings.Fields(flags+" busybox probe /dev/dri/renderD128 /dev/dri/renderD129")...).Must(t)
					testrig.CheckVerdicts(t, output, map[string]string{"/dev/dri/renderD128": want[0], "/dev/dri/renderD129": want[1]})
				}
				// An image's own variable asks for NVIDIA's GPUs alone.
				docker.Run(t, "--runtime", "accelgate", "-e", "NVIDIA_VISIBLE_DEVICES=all", "busybox", "true").MustFail(t, "no nvidia gpu")
			})
		})
	}
}

// manualExample returns the code block that follows a heading of a page of the manual.
func manualExample(t *testing.T, page, heading string) string {
	_, rest, _ := strings.Cut(testrig.ReadFile(t, testrig.Root(t)+"/docs/"+page), heading+"\n")
	_, block, _ := strings.Cut(strings.Split(rest, "```")[1], "\n")
	return block
}

func TestCurrentEnginesServeGPUsFlagsAndCDINames(t *testing.T) {
	testrig.Isolated(t, testrig.Hybrid, func(t *testing.T) {
		testrig.UseEngines(t, testrig.Current)
		host, rootfs := newNVIDIAHost(t, 3), debianImage(t)
		host.Accelgate(t, "cdi", "generate").Must(t)
		t.Run("podman", func(t *testing.T) {
			podman := testrig.NewPodman(t, testrig.Tool(t, "runc"))
			host.checkWorkload(t, podman.Run(t, with(host.workload(), "--gpus", "1", rootfs)...).Must(t), 1)
			host.Accelgate(t, "drain", "gpu=0").Must(t)
			defer host.Accelgate(t, "resume", "gpu=0")
			host.Accelgate(t, "cdi", "generate").Must(t)
			host.checkWorkload(t, podman.Run(t, with(host.workload(), "--gpus", "all", rootfs)...).Must(t), 1, 2)
		})
		host.Accelgate(t, "cdi", "generate").Must(t)
		testrig.Overlay(t, "/usr")
		host.Accelgate(t, "setup", "containerd").Must(t)
		docker := testrig.StartConfiguredDocker(t)
		t.Run("ctr", func(t *testing.T) {
			host.checkWorkload(t, docker.Containerd.Ctr(t, with(host.workload(), "run", "--rm", "--gpus", "2", "--cgroup", testrig.Cgroup(t),
				"--env", "PATH=/bin", "--rootfs", rootfs, "job")...).Must(t), 2)
		})
		docker.Import(t, "cuda", rootfs)
		t.Run("docker", func(t *testing.T) {
			host.checkWorkload(t, docker.Run(t, with(host.workload(), "--device", "accelgate/gpu=1", "cuda")...).Must(t), 1)
			docker.Run(t, "--gpus", "device=2", "--device", "nvidia.com/gpu=0", "cuda", "true").MustFail(t, "one of the two ways")
		})
		t.Run("the manual's Compose file", func(t *testing.T) {
			file := testrig.Dir(t) + "/compose.yaml"
			testrig.WriteFile(t, file, strings.ReplaceAll(manualExample(t, "containers.md", "## Compose"), "image: IMAGE",
				fmt.Sprintf("image: cuda\n    network_mode: none\n    command: [sh, -c, %q]", host.workload()[2])), 0o644)
			for service, minors := range map[string][]int{"any-two": {1, 2}, "pinned": {0}, "by-cdi-name": {1}} {
				host.checkWorkload(t, testrig.Run(t, testrig.Tool(t, "docker-compose"), "-f", file, "-p", "test", "run", "--rm", "-T", service).Must(t), minors...)
			}
		})
		host.CheckNoLeases(t)
	})
}

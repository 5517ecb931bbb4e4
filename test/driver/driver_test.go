// Package driver_test runs containers on NVIDIA's own user-space driver, and compares them with what NVIDIA's toolkit gives.
package driver_test

import (
	"encoding/json"
	"fmt"
	"maps"
	"os"
	"os/exec"
	"path"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/opencontainers/runtime-spec/specs-go"
	"golang.org/x/sys/unix"
	cdi "tags.cncf.io/container-device-interface/specs-go"

	"accelgate/internal/testrig"
	"accelgate/internal/testrig/machine"
)

const everything = "NVIDIA_DRIVER_CAPABILITIES=all"

type host struct {
	*testrig.Host
	machine *machine.Machine
	version string
}

// newHost has two GPUs. NVIDIA's libraries create device nodes when root loads them, so the test gets a /dev of its own.
func newHost(t *testing.T, layout machine.Layout) host {
	h := host{Host: testrig.NewHost(t, 0, 0), machine: machine.At(t, testrig.Dir(t))}
	testrig.PrivateDev(t)
	h.version = h.machine.InstallRealNVIDIA(layout)
	h.machine.AddGPUs(2)
	h.Discovery = fmt.Sprintf("root = %q", h.machine.Root)
	h.Save(t)
	return h
}

// fullImage is this machine's own files, with its compiler, under a layer that takes the changes.
func fullImage(t *testing.T) string {
	layers := testrig.Dir(t)
	testrig.Tmpfs(t, layers, 64<<20)
	defer t.Cleanup(func() { testrig.Check(t, unix.Unmount(layers, unix.MNT_DETACH)) })
	for _, name := range []string{"upper", "work", "root"} {
		testrig.Check(t, os.Mkdir(layers+"/"+name, 0o755))
	}
	testrig.Check(t, unix.Mount("overlay", layers+"/root", "overlay", 0, fmt.Sprintf("lowerdir=/,upperdir=%s/upper,workdir=%[1]s/work", layers)))
	testrig.Run(t, "gcc", "-o", layers+"/root/usr/bin/load", testrig.Root(t)+"/testdata/programs/load.c").Must(t)
	return layers + "/root"
}

func TestTheRealDriverLoadsRunsAndLinks(t *testing.T) {
	testrig.Isolated(t, testrig.V2, func(t *testing.T) {
		h := newHost(t, machine.Debian)
		var libraries []string
		for _, dir := range []string{"", "/nvidia/current"} {
			found, err := filepath.Glob(h.machine.Path(machine.LibraryDir + dir + "/lib*.so." + h.version))
			testrig.Check(t, err)
			for _, library := range found {
				libraries = append(libraries, path.Base(library))
			}
		}
		if len(libraries) < 25 {
			t.Fatalf("the driver has only %q", libraries)
		}
		libraries = append(libraries, "libcuda.so", "libnvidia-ml.so", "libnvcuvid.so", "libnvidia-encode.so", "libnvidia-egl-gbm.so.1",
			machine.LibraryDir+"/libcuda.so.1", machine.LibraryDir+"/gbm/nvidia-drm_gbm.so")
		// The driver's own entry points load these, with symbols that they lack by themselves.
		libraries = slices.DeleteFunc(libraries, func(name string) bool { return strings.HasPrefix(name, "libnvidia-vulkan-producer") })
		script := "for library in " + strings.Join(libraries, " ") + `; do load $library || exit; done
			echo "smi: $(nvidia-smi 2>&1 | head -c 25)"
			echo 'int cuInit(unsigned); int main(void) { return cuInit(0) != 0; }' >/tmp/a.c
			gcc -o /tmp/a /tmp/a.c -lcuda && { /tmp/a; echo "linked: cuInit fails with $?"; }
			echo "found: $(find /usr/lib -maxdepth 2 -name libcuda.so.1)"`
		want := map[string]string{"smi": "Failed to initialize NVML", "linked": "cuInit fails with 1", "found": machine.LibraryDir + "/libcuda.so.1"}
		for _, library := range libraries {
			want[library] = "not a fake"
		}
		h.EachIntegration(t, func(t *testing.T, way testrig.Integration) {
			for _, readOnly := range []bool{false, true} {
				bundle := way.Bundle(t, fullImage(t), "gpu=1", "sh", "-c", script)
				bundle.Setenv(everything)
				bundle.Spec.Root.Readonly = readOnly
				bundle.Spec.Mounts = append(bundle.Spec.Mounts, specs.Mount{Destination: "/tmp", Type: "tmpfs", Source: "tmpfs"})
				result := way.Run(t, bundle)
				testrig.CheckVerdicts(t, result.Must(t)+result.Stderr, want)
			}
		})
	})
}

// toolkitPaths returns what a container has under the spec that NVIDIA's own generator writes for GPU 0, each path with the host's file.
func (h host) toolkitPaths(t *testing.T) map[string]string {
	command := exec.Command(testrig.Tool(t, "nvidia-ctk"), "cdi", "generate", "--mode", "nvml", "--format", "json",
		"--driver-root", h.machine.Root, "--dev-root", h.machine.Root)
	var spec cdi.Spec
	testrig.Check(t, json.Unmarshal([]byte(testrig.Finish(t, command).Must(t)), &spec))
	paths := map[string]string{}
	for _, edits := range []cdi.ContainerEdits{spec.ContainerEdits, spec.Devices[0].ContainerEdits} {
		for _, node := range edits.DeviceNodes {
			paths[node.Path] = ""
		}
		for _, mount := range edits.Mounts {
			paths[mount.ContainerPath] = mount.HostPath
		}
		for _, hook := range edits.Hooks {
			for _, arg := range hook.Args {
				if _, link, isLink := strings.Cut(arg, "::"); isLink {
					paths[link] = ""
				}
			}
			if slices.Contains(hook.Args, "update-application-profile") {
				paths["/etc/nvidia/nvidia-application-profiles-rc.d/10-container.conf"] = ""
			}
		}
	}
	return paths
}

func TestAContainerHasAllThatTheToolkitGives(t *testing.T) {
	for _, layout := range []machine.Layout{machine.Debian, machine.Ubuntu, machine.RHEL, machine.Cloud} {
		t.Run(string(layout), func(t *testing.T) {
			testrig.Isolated(t, testrig.V2, func(t *testing.T) {
				h := newHost(t, layout)
				h.machine.ReplaceNVML(2)
				h.Accelgate(t, "refresh").Must(t) // which makes the nodes of nvidia-uvm
				paths := h.toolkitPaths(t)
				if len(paths) < 60 {
					t.Fatalf("the toolkit gives only %q", paths)
				}
				// A path may be missing only if the manual says why.
				_, differences, _ := strings.Cut(testrig.ReadFile(t, testrig.Root(t)+"/docs/migrating.md"), "## Paths that differ")
				maps.DeleteFunc(paths, func(name, _ string) bool { return strings.Contains(differences, "| `"+name+"` |") })
				script, want := "", map[string]string{}
				for name, source := range paths {
					script, want[name] = script+fmt.Sprintf("test -e %[1]s && echo %[1]s: present\n", name), "present"
					if info, err := os.Stat(source); err == nil && !strings.HasSuffix(name, "x86_64.json") {
						script += fmt.Sprintf("echo %[1]s: $(stat -Lc %%s %[1]s)\n", name)
						want[name] = fmt.Sprint(info.Size())
					}
				}
				script += `echo "vulkan: $(sed -n 's/.*"library_path".*"\(.*\)".*/\1/p' /etc/vulkan/icd.d/*)"
					echo "visible: $(grep -o '0x[0-9a-f]*' /etc/nvidia/nvidia-application-profiles-rc.d/10-container.conf)"`
				want["vulkan"], want["visible"] = "libGLX_nvidia.so.0", "0x1"
				h.EachIntegration(t, func(t *testing.T, way testrig.Integration) {
					bundle := way.Bundle(t, testrig.Busybox(t), "gpu=0", "sh", "-c", script)
					bundle.Setenv(everything)
					testrig.CheckVerdicts(t, way.Run(t, bundle).Must(t), want)
				})
			})
		})
	}
}

// The real nvidia-smi, run by root, resets the mode of /dev/nvidiactl to the one in the module's parameters.
func TestClosedNodesStayOpenInside(t *testing.T) {
	testrig.Isolated(t, testrig.V2, func(t *testing.T) {
		h := newHost(t, machine.Debian)
		h.machine.Write("/proc/driver/nvidia/params", "ModifyDeviceFiles: 1\nDeviceFileUID: 0\nDeviceFileGID: 0\nDeviceFileMode: 384\n")
		const script = `nvidia-smi >/dev/null; echo "mode: $(stat -c %a /dev/nvidiactl)"; grep Modify /proc/driver/nvidia/params`
		want := map[string]string{"mode": "666", "ModifyDeviceFiles": "0"}
		h.EachIntegration(t, func(t *testing.T, way testrig.Integration) {
			bundle := way.Bundle(t, fullImage(t), "gpu=0", "sh", "-c", script)
			if bundle.Spec.Hooks == nil {
				bundle.Spec.Hooks = &specs.Hooks{}
			}
			// This kernel has no such module, so an earlier hook puts its directory in the container's /proc.
			//nolint:staticcheck // it has to come before the hook that Docker calls
			bundle.Spec.Hooks.Prestart = slices.Insert(bundle.Spec.Hooks.Prestart, 0, specs.Hook{Path: "/bin/sh", Args: []string{"sh", "-c",
				`nsenter -m -t "$(grep -o '"pid":[0-9]*' | cut -d: -f2)" mount --bind "$0" "$1"`,
				h.machine.Path("/proc/driver"), bundle.Spec.Root.Path + "/proc/driver"}, Env: os.Environ()})
			testrig.CheckVerdicts(t, way.Run(t, bundle).Must(t), want)
		})
		t.Run("run", func(t *testing.T) {
			h.Accelgate(t, "refresh").Must(t)
			testrig.Check(t, unix.Mount(h.machine.Path("/proc/driver"), "/proc/driver", "", unix.MS_BIND, ""))
			testrig.CheckVerdicts(t, h.Accelgate(t, "run", "--devices", "gpu=0", "--", "sh", "-c", script).Must(t), want)
			// Without the mask the same command closes the node, so the check above can fail.
			unmasked := h.Accelgate(t, "run", "--devices", "gpu=0", "--", "sh", "-c", "umount /proc/driver/nvidia/params; "+script)
			testrig.CheckVerdicts(t, unmasked.Must(t), map[string]string{"mode": "600"})
		})
	})
}

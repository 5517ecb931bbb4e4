//go:build gpu

package gpu_test

import (
	"cmp"
	"encoding/json"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"slices"
	"strings"
	"syscall"
	"testing"

	"github.com/opencontainers/runtime-spec/specs-go"
	"golang.org/x/sys/unix"
	cdi "tags.cncf.io/container-device-interface/specs-go"

	"accelgate/internal/testrig"
)

// ownConfig keeps the test's state apart from the machine's, and names the runc that came with it.
func ownConfig(t *testing.T) string {
	dir := testrig.Dir(t)
	testrig.WriteFile(t, dir+"/config.toml",
		fmt.Sprintf("state_dir = %q\ndata_dir = %q\n[runtime]\npath = %q\n", dir+"/state", dir+"/data", dir+"/runc"), 0o644)
	testrig.CopyFile(t, beside(t, "runc"), dir+"/runc") // the wrapper wants a runtime that only root can change
	t.Setenv("ACCELGATE_CONFIG", dir+"/config.toml")
	return dir + "/config.toml"
}

// integrations each give a bundle a request, and return the runtime to start it with.
func integrations(t *testing.T) map[string]func(b *testrig.Bundle, request string) string {
	config := ownConfig(t)
	return map[string]func(*testrig.Bundle, string) string{
		"wrapper": func(b *testrig.Bundle, request string) string {
			b.Setenv("ACCELGATE_DEVICES=" + request)
			return beside(t, "accelgate-runtime")
		},
		"hook": func(b *testrig.Bundle, request string) string {
			b.Setenv("ACCELGATE_DEVICES=" + request)
			args := []string{"accelgate-hook", "--config", config, "prestart"}
			b.Spec.Hooks = &specs.Hooks{CreateRuntime: []specs.Hook{{Path: beside(t, "accelgate-hook"), Args: args}}}
			return beside(t, "runc")
		},
		"CDI": func(b *testrig.Bundle, request string) string {
			if index, named := strings.CutPrefix(request, "gpu="); named {
				injectCDI(t, b.Spec, index)
			}
			return beside(t, "runc")
		},
	}
}

// injectCDI does an engine's part for the name accelgate/gpu=NAME.
func injectCDI(t *testing.T, spec *specs.Spec, name string) {
	file := testrig.Dir(t) + "/gpu.json"
	must(t, beside(t, "accelgate"), "cdi", "generate", "--vendor", "accelgate", "--output", file)
	var generated cdi.Spec
	testrig.Check(t, json.Unmarshal([]byte(testrig.ReadFile(t, file)), &generated))
	device := generated.Devices[slices.IndexFunc(generated.Devices, func(d cdi.Device) bool { return d.Name == name })]
	spec.Hooks = &specs.Hooks{}
	for _, edits := range []cdi.ContainerEdits{generated.ContainerEdits, device.ContainerEdits} {
		spec.Process.Env = append(spec.Process.Env, edits.Env...)
		for _, node := range edits.DeviceNodes {
			var stat unix.Stat_t
			testrig.Check(t, unix.Stat(cmp.Or(node.HostPath, node.Path), &stat))
			major, minor := int64(unix.Major(stat.Rdev)), int64(unix.Minor(stat.Rdev))
			spec.Linux.Devices = append(spec.Linux.Devices, specs.LinuxDevice{Path: node.Path, Type: "c", Major: major, Minor: minor})
			spec.Linux.Resources.Devices = append(spec.Linux.Resources.Devices,
				specs.LinuxDeviceCgroup{Allow: true, Type: "c", Major: &major, Minor: &minor, Access: "rwm"})
		}
		for _, mount := range edits.Mounts {
			spec.Mounts = append(spec.Mounts, specs.Mount{Source: mount.HostPath, Destination: mount.ContainerPath, Options: mount.Options})
		}
		for _, hook := range edits.Hooks {
			if hook.HookName == "createRuntime" {
				spec.Hooks.CreateRuntime = append(spec.Hooks.CreateRuntime, specs.Hook{Path: hook.Path, Args: hook.Args, Env: hook.Env})
			}
		}
	}
}

func inContainer(t *testing.T, integrate func(*testrig.Bundle, string) string, request string) testrig.Result {
	rootfs := testrig.Dir(t)
	must(t, "cp", "-a", beside(t, "rootfs")+"/.", rootfs)
	bundle := testrig.NewBundle(t, rootfs, "/cudacall")
	return testrig.Runtime{Path: integrate(bundle, request), Root: testrig.Dir(t)}.Run(t, bundle)
}

func TestCUDAInAContainerSeesOnlyTheGrantedGPU(t *testing.T) {
	for name, integrate := range integrations(t) {
		for index, id := range query(t, "uuid") {
			if seen := inContainer(t, integrate, fmt.Sprint("gpu=", index)).Must(t); seen != id+"\n" {
				t.Errorf("by the %s, with gpu=%d, CUDA sees %q, want only %s", name, index, seen, id)
			}
		}
	}
}

func TestCUDAInAContainerFailsWithNone(t *testing.T) {
	for _, integrate := range integrations(t) {
		inContainer(t, integrate, "none").MustFail(t, "no CUDA:")
	}
}

// The nodes are closed only in a mount namespace of this test's, so the machine's own keep their modes.
func TestAUserReachesClosedNodesOnlyThroughRun(t *testing.T) {
	const nobody = 65534
	dir := filepath.Dir(ownConfig(t))
	want := query(t, "uuid")[0]
	must(t, beside(t, "accelgate"), "refresh")
	testrig.CopyFile(t, beside(t, "cudacall"), dir+"/cudacall") // where that user can run it
	runtime.LockOSThread()                                      // never unlocked, so the namespace ends with the test
	testrig.Check(t, unix.Unshare(unix.CLONE_NEWNS))
	testrig.Check(t, unix.Mount("", "/", "", unix.MS_PRIVATE|unix.MS_REC, ""))
	nodes, _ := filepath.Glob("/dev/nvidia[0-9]*") // the pattern is well formed
	for _, node := range nodes {
		var stat unix.Stat_t
		testrig.Check(t, unix.Stat(node, &stat))
		closed := dir + "/" + filepath.Base(node)
		testrig.Check(t, unix.Mknod(closed, unix.S_IFCHR|0o600, int(stat.Rdev)))
		testrig.Check(t, unix.Mount(closed, node, "", unix.MS_BIND, ""))
		defer func() { testrig.Check(t, unix.Unmount(node, unix.MNT_DETACH)) }()
	}
	bare := exec.Command(dir + "/cudacall")
	bare.SysProcAttr = &syscall.SysProcAttr{Credential: &syscall.Credential{Uid: nobody, Gid: nobody}}
	testrig.Finish(t, bare).MustFail(t, "no CUDA:")
	queued := exec.Command(beside(t, "accelgate"), "run", "--devices", "gpu=0", "--", dir+"/cudacall")
	queued.Dir, queued.Env = "/", append(os.Environ(), fmt.Sprint("SUDO_UID=", nobody), fmt.Sprint("SUDO_GID=", nobody), "SUDO_USER=nobody")
	if seen := testrig.Finish(t, queued).Must(t); seen != want+"\n" {
		t.Errorf("CUDA sees %q, want only %s", seen, want)
	}
}

func TestACountOfTwoTakesAnNVLinkPair(t *testing.T) {
	ownConfig(t)
	matrix := map[string][]string{} // each GPU's row of nvidia-smi's table
	for _, line := range must(t, "nvidia-smi", "topo", "--matrix") {
		if fields := strings.Fields(line); strings.HasPrefix(line, "GPU") {
			matrix[fields[0]] = fields[1:]
		}
	}
	if !slices.ContainsFunc(matrix["GPU0"], func(link string) bool { return strings.HasPrefix(link, "NV") }) {
		t.Skip("GPU 0 has no NVLink to another")
	}
	var plan struct{ Devices []struct{ Index int } }
	testrig.Check(t, json.Unmarshal([]byte(strings.Join(must(t, beside(t, "accelgate"), "plan", "--json", "gpu:2"), "\n")), &plan))
	if link := matrix[fmt.Sprint("GPU", plan.Devices[0].Index)][plan.Devices[1].Index]; !strings.HasPrefix(link, "NV") {
		t.Errorf("gpu:2 would get %v, which nvidia-smi shows as %s", plan.Devices, link)
	}
}

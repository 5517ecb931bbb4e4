package yarncontainers

import (
	"fmt"
	"net"
	"net/http"
	"os"
	"path/filepath"
	"runtime"
	"strings"
	"syscall"
	"testing"

	"golang.org/x/sys/unix"

	"accelgate/internal/testrig"
	"accelgate/internal/testrig/machine"
	"accelgate/internal/testrig/yarn"
)

// No NodeManager runs here, as if its web service were behind TLS or Kerberos.
func TestDevicesWithoutTheWebService(t *testing.T) {
	testrig.EachMode(t, func(t *testing.T) {
		n := newNode(t, testrig.NewHost(t, 2, 2))
		n.startDocker(t, "ENV "+greed)

		script := n.dockerJob(t, n.probeScript(), keys{"runtime": "nvidia"})
		script.keys["cgroup-parent"], script.variables = "/"+n.Hierarchy+"/"+script.id, "NVIDIA_VISIBLE_DEVICES=1\n"
		script.allocateFPGA(t, 0)
		n.checkProbe(t, script.output(t), "gpu1", "fpga0")

		entry := n.dockerJob(t, "", keys{"runtime": "nvidia"}).entryPoint(strings.Fields(n.probeScript())...)
		entry.variables = "NVIDIA_VISIBLE_DEVICES=1\n"
		entry.allocateFPGA(t, 1)
		entry.refused(t, "cannot be asked which GPUs")

		runc := n.runcJob(t, n.probeScript())
		runc.env = append(runc.env, strings.Fields(greed)...)
		runc.allocateFPGA(t, 1)
		n.checkProbe(t, runc.output(t), "fpga1")
		wantIn(t, runc.log("accelgate.err"), "no GPU")

		unknown := n.dockerJob(t, "", keys{"runtime": "nvidia"})
		unknown.variables = "NVIDIA_VISIBLE_DEVICES=all\n"
		unknown.refused(t, `index "all"`)
	})
}

func TestNodesOpenWhateverTheirModeAndName(t *testing.T) {
	testrig.Isolated(t, testrig.CurrentMode(), func(t *testing.T) {
		host := testrig.NewHost(t, 0, 2)
		const odd = "/dev/xfpga/0000:3b:00.0"
		testrig.WriteFile(t, host.Config, strings.Replace(testrig.ReadFile(t, host.Config), ":/dev/fpga1", ":"+odd, 1), 0o644)
		n := newNode(t, host)
		n.startDocker(t)
		for index, path := range []string{"/dev/fpga0", odd} {
			testrig.Check(t, os.Chmod(host.Devices[index].Path, 0o660))
			docker := n.dockerJob(t, "probe "+path, nil)
			docker.allocateFPGA(t, index)
			wantText(t, docker.output(t), path+": open")
			runc := n.runcJob(t, "probe "+path)
			runc.allocateFPGA(t, index)
			wantText(t, runc.output(t), path+": open")
		}
	})
}

const cudaProgram = `#include <stdio.h>
const char *fake_version(void);
int main(void) { return puts(fake_version()) < 0; }`

func TestJobsLoadTheDriver(t *testing.T) {
	testrig.Isolated(t, testrig.CurrentMode(), func(t *testing.T) {
		const version = "550.54.15"
		m := machine.At(t, testrig.Dir(t))
		m.InstallNVIDIA(version, "12.4")
		m.AddNVIDIA(machine.NVIDIA{Address: "0000:10:00.0", Minor: 1})
		m.AddNVIDIA(machine.NVIDIA{Address: "0000:11:00.0", Minor: 0})
		host := testrig.NewHost(t, 0, 0)
		host.NodeDir, host.Discovery = m.Path("/dev"), fmt.Sprintf("root = %q\nproviders = [\"nvidia-smi\"]", m.Root)
		host.Save(t)
		n := newNode(t, host)
		n.Schedule(t, "gpu")
		source := testrig.Dir(t) + "/cuda.c"
		testrig.WriteFile(t, source, cudaProgram, 0o644)
		for _, compiler := range []string{"gcc", "musl-gcc"} {
			testrig.Run(t, compiler, "-o", n.rootfs+"/bin/by-"+compiler, source, m.Path(machine.LibraryDir+"/libcuda.so")).Must(t)
		}
		musl := strings.TrimSpace(testrig.Run(t, "sh", "-c", "echo /lib/ld-musl-*.so.1").Must(t))
		testrig.CopyFile(t, musl, n.rootfs+musl)
		testrig.WriteFile(t, n.rootfs+"/etc/ld.so.conf", "", 0o644)
		testrig.Run(t, "ldconfig", "-r", n.rootfs).Must(t)
		kinds := n.startCluster(t)
		n.docker.Import(t, "trusted/newer", n.rootfs, "ENV NVIDIA_REQUIRE_CUDA=cuda>=99.0")

		// Hadoop's own jobs set the variable, so the driver cannot depend on it.
		const script = "export LD_LIBRARY_PATH=$PWD; by-gcc; by-musl-gcc; test -x /usr/bin/nvidia-smi && probe /dev/nvidiactl /host/nvidia0 /host/nvidia1"
		for _, kind := range []string{"docker", "runc"} {
			output := n.Run(t, yarn.Job{GPUs: 1, Env: kinds[kind], Script: script}).Must(t)
			wantIn(t, output, version+"\n"+version+"\n")
			// YARN hands out its first GPU, whose minor is 1.
			testrig.CheckVerdicts(t, output, map[string]string{"/dev/nvidiactl": "open", "/host/nvidia1": "open", "/host/nvidia0": "refused"})
		}
		kinds["docker"]["YARN_CONTAINER_RUNTIME_DOCKER_IMAGE"] = "trusted/newer"
		wantExit(t, n.Run(t, yarn.Job{GPUs: 1, Env: kinds["docker"], Script: "true"}), exitDocker, "cuda>=99.0")
		n.awaitNoContainer(t)
	})
}

func TestYARNsNumberFindsTheDevice(t *testing.T) {
	testrig.Isolated(t, testrig.CurrentMode(), func(t *testing.T) {
		n := newNode(t, testrig.NewHost(t, 3, 0))
		n.startDocker(t)
		check := func(number, want string) {
			t.Helper()
			j := n.dockerJob(t, n.probeScript(), keys{"runtime": "nvidia"})
			j.variables = "NVIDIA_VISIBLE_DEVICES=" + number + "\n"
			n.checkProbe(t, j.output(t), want)
		}
		n.host.Tables = "[policy]\nallowed = 'gpu=1-2'"
		n.host.Save(t)
		check("1", "gpu2") // the shim's second
		n.Set(t, yarn.Site, yarn.Plugins+".gpu.path-to-discovery-executables", "/usr/bin/nvidia-smi")
		check("1", "gpu1")
		n.Set(t, yarn.Site, yarn.Plugins+".gpu.allowed-gpu-devices", "0:2,1:1")
		check("0", "gpu2")
		n.Set(t, yarn.Site, yarn.Plugins, "")
		n.Set(t, yarn.Site, yarn.NodeManager+"pluggable-device-framework.device-classes", "com.nvidia.NvidiaGPUPluginForRuntimeV2")
		check("2", "gpu2") // a minor
	})
}

func TestAPluginsNodeIsLeasedLikeAnyDevice(t *testing.T) {
	testrig.Isolated(t, testrig.CurrentMode(), func(t *testing.T) {
		n := newNode(t, testrig.NewHost(t, 2, 0))
		n.startDocker(t)
		gpu := n.host.Devices[1]
		n.SetExecutor(t, "docker", "docker.allowed.devices", gpu.Path)
		passed := keys{"devices": gpu.Path + ":" + gpu.Inside()}
		n.checkProbe(t, n.dockerJob(t, n.probeScript(), passed).output(t), "gpu1")
		n.host.Accelgate(t, "drain", "gpu=1").Must(t)
		n.dockerJob(t, "", passed).refused(t, "drained")
	})
}

func TestALeaseOutlivesAKilledExecutor(t *testing.T) {
	testrig.Isolated(t, testrig.CurrentMode(), func(t *testing.T) {
		n := newNode(t, testrig.NewHost(t, 1, 0))
		n.startDocker(t)
		j := n.dockerJob(t, hold, keys{"runtime": "nvidia"})
		j.variables = "NVIDIA_VISIBLE_DEVICES=0\n"
		j.startHeld(t, j.command(t)).Stop(syscall.SIGKILL)
		n.host.Accelgate(t, "run", "--devices", "gpu:1", "--", "true").MustFail(t, " free")
		j.release(t)
		testrig.Eventually(t, "the lease to end", func() bool { return len(n.host.Leases(t)) == 0 })
	})
}

// serveGPUs imitates the NodeManager's web service as an account, in the test's own network namespace.
func serveGPUs(t *testing.T, account, address, answer string) {
	t.Helper()
	var listener net.Listener
	listening := make(chan error)
	go func() {
		runtime.LockOSThread() // never unlocked, so the thread ends with its uid; a socket belongs to its maker's fsuid
		err := unix.Setfsuid(yarn.ID(account))
		if err == nil {
			listener, err = net.Listen("tcp4", address)
		}
		if listening <- err; err == nil {
			_ = http.Serve(listener, http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) { fmt.Fprint(w, answer) }))
		}
	}()
	testrig.Check(t, <-listening)
	t.Cleanup(func() { testrig.Check(t, listener.Close()) })
}

// The port is in yarn-site.xml only, and a tenant listens on it too, at another address.
func TestOnlyTheNodeManagersListenerIsAsked(t *testing.T) {
	testrig.Isolated(t, testrig.CurrentMode(), func(t *testing.T) {
		n := newNode(t, testrig.NewHost(t, 2, 0))
		j := n.runcJob(t, n.probeScript())
		answer := `{"assignedGpuDevices": [{"minorNumber": %d, "containerId": "` + j.id + `"}]}`
		n.Set(t, yarn.Site, yarn.NodeManager+"webapp.address", "127.0.0.3:18042")
		serveGPUs(t, yarn.Tenant, "127.0.0.1:18042", fmt.Sprintf(answer, 0))
		serveGPUs(t, yarn.Daemons, "127.0.0.3:18042", fmt.Sprintf(answer, 1))
		n.checkProbe(t, j.output(t), "gpu1")
	})
}

// allocate moves the launch script to where a NodeManager has it, and writes the Java class's file beside it.
func (j *job) allocate(t *testing.T, devices ...string) {
	t.Helper()
	script := j.private(t, filepath.Join(app, j.id, "launch_container.sh"), testrig.ReadFile(t, j.script))
	give(t, yarn.Daemons, filepath.Dir(filepath.Dir(script)))
	j.script = script
	list := strings.Join(devices, ",")
	j.private(t, filepath.Join(app, j.id, "accelgate-devices.json"),
		fmt.Sprintf(`{"version":1,"container":%q,"managed":[%s],"devices":[%[2]s]}`, j.id, list))
}

// No NodeManager runs here, no module is called, and yarn-site.xml is malformed.
func TestContainersGetExactlyTheReportedDevices(t *testing.T) {
	testrig.Isolated(t, testrig.CurrentMode(), func(t *testing.T) {
		n := newNode(t, testrig.NewHost(t, 2, 2))
		n.startDocker(t, "ENV "+greed)
		testrig.WriteFile(t, yarn.ConfDir+"/yarn-site.xml", "<", 0o644)
		gpu1 := `{"resource":"yarn.io/gpu","source":"gpu-plugin","minor":1}`
		fpga0 := fmt.Sprintf(`{"resource":"yarn.io/fpga","source":"fpga-plugin","major":%d,"minor":2}`, n.host.Devices[2].Major)

		script := n.dockerJob(t, n.probeScript(), keys{"runtime": "nvidia"})
		script.variables = "NVIDIA_VISIBLE_DEVICES=0\n"
		script.allocate(t, gpu1, fpga0)
		n.checkProbe(t, script.output(t), "gpu1", "fpga0")

		entry := n.dockerJob(t, "", keys{"runtime": "nvidia"}).entryPoint(strings.Fields(n.probeScript())...)
		entry.variables = "NVIDIA_VISIBLE_DEVICES=0,1\n"
		entry.allocate(t)
		n.checkProbe(t, entry.output(t))

		runc := n.runcJob(t, n.probeScript())
		runc.allocate(t, gpu1, fpga0)
		n.checkProbe(t, runc.output(t), "gpu1", "fpga0")
		wantText(t, runc.log("accelgate.err"), "")

		other := n.dockerJob(t, "", nil)
		other.allocate(t, `{"resource":"example.com/disk","source":"device-plugin","path":"/dev/null"}`)
		other.refused(t, "only devices of accelgate's inventory")
	})
}

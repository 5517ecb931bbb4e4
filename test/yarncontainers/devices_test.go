package yarncontainers

import (
	"fmt"
	"os"
	"strings"
	"syscall"
	"testing"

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
		n.checkProbe(t, entry.output(t), "fpga1")
		wantIn(t, entry.log("accelgate.err"), "no GPU", "gpu.nodemanager-web-port")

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
const char *standin_version(void);
int main(void) { return puts(standin_version()) < 0; }`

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

func TestYARNsNumberFindsTheCard(t *testing.T) {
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
		check("1", "gpu2") // the stand-in's second
		n.Set(t, yarn.Site, yarn.Plugins+".gpu.path-to-discovery-executables", "/usr/bin/nvidia-smi")
		check("1", "gpu1")
		n.Set(t, yarn.Site, yarn.Plugins+".gpu.allowed-gpu-devices", "0:2,1:1")
		check("0", "gpu2")
		n.Set(t, yarn.Site, yarn.Plugins, "")
		n.Set(t, yarn.Site, yarn.NodeManager+"pluggable-device-framework.device-classes", "com.nvidia.NvidiaGPUPluginForRuntimeV2")
		check("2", "gpu2") // a minor
	})
}

func TestAPluginsNodeIsLeasedLikeAnyCard(t *testing.T) {
	testrig.Isolated(t, testrig.CurrentMode(), func(t *testing.T) {
		n := newNode(t, testrig.NewHost(t, 2, 0))
		n.startDocker(t)
		card := n.host.Devices[1]
		n.SetExecutor(t, "docker", "docker.allowed.devices", card.Path)
		passed := keys{"devices": card.Path + ":" + card.Inside()}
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
		n.host.Accelgate(t, "run", "--devices", "gpu:1", "--", "true").MustFail(t, j.id)
		j.release(t)
		testrig.Eventually(t, "the lease to end", func() bool { return len(n.host.Leases(t)) == 0 })
	})
}

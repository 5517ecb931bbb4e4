package containers

import (
	"encoding/json"
	"fmt"
	"os"
	"os/exec"
	"slices"
	"strings"
	"testing"

	"accelgate/internal/testrig"
)

func with(command []string, flags ...string) []string { return slices.Concat(flags, command) }

// The current engines run in the last mode of each list.
func everyMode() []testrig.Mode { return []testrig.Mode{testrig.V1, testrig.V2, testrig.Hybrid} }
func v1AndV2() []testrig.Mode   { return []testrig.Mode{testrig.V1, testrig.V2} }

func TestDocker(t *testing.T) {
	testrig.EachEngines(t, everyMode(), func(t *testing.T, _ testrig.Engines) {
		host, docker := testrig.NewHost(t, 3, 2), testrig.StartConfiguredDocker(t)
		docker.Import(t, "busybox", testrig.Busybox(t))
		run := func(t *testing.T, request string, flags ...string) testrig.Result {
			return docker.Run(t, slices.Concat(flags,
				with(host.Probe(), "--runtime", "accelgate", "-e", "ACCELGATE_DEVICES="+request, "busybox"))...)
		}
		t.Run("run", func(t *testing.T) {
			host.CheckProbe(t, run(t, "gpu=1,fpga=0").Must(t), "gpu1", "fpga0")
			host.CheckProbe(t, run(t, "gpu=2", "--tty", "--read-only").Must(t), "gpu2")
			host.CheckProbe(t, run(t, "").Must(t))
		})
		t.Run("update and restart", func(t *testing.T) {
			docker.Call(t, with(idle(), "run", "--detach", "--name", "job", "--network", "none", "--stop-timeout", "0",
				"--runtime", "accelgate", "-e", "ACCELGATE_DEVICES=gpu=1,fpga=0", "busybox")...).Must(t)
			update := []string{"update", "--restart", "on-failure", "job"}
			if hasCPUController() {
				update = []string{"update", "--cpu-shares", "512", "--cpus", "0.5", "job"}
			}
			for _, step := range [][]string{update, {"restart", "job"}} {
				docker.Call(t, step...).Must(t)
				host.CheckProbe(t, docker.Call(t, with(host.Probe(), "exec", "job")...).Must(t), "gpu1", "fpga0")
			}
			docker.Call(t, "rm", "--force", "job").Must(t)
			host.CheckNoLeases(t)
		})
		t.Run("refusal", func(t *testing.T) { run(t, "gpu=7").MustFail(t, "gpu=7") })
		// toolkit#1537
		t.Run("broken discovery", func(t *testing.T) {
			cause := breakDiscovery(t, host)
			run(t, "gpu=0").MustFail(t, cause)
			run(t, "").Must(t)
		})
	})
}

func TestDockerGPUs(t *testing.T) {
	testrig.EachEngines(t, v1AndV2(), func(t *testing.T, _ testrig.Engines) {
		host, docker := newNVIDIAHost(t, 3), testrig.StartConfiguredDocker(t)
		docker.Import(t, "cuda", debianImage(t), "ENV NVIDIA_VISIBLE_DEVICES=all",
			"ENV LD_LIBRARY_PATH=/usr/local/nvidia/lib64")
		for flags, minors := range map[string][]int{
			`--gpus all`:                          {0, 1, 2},
			`--gpus 2`:                            {0, 1},
			`--gpus "device=0,2"`:                 {0, 2},
			`--gpus device=1 --read-only`:         {1},
			`--gpus device=1 --runtime accelgate`: {1},
			`--runtime accelgate`:                 {0, 1, 2},
		} {
			t.Run(flags, func(t *testing.T) {
				host.checkWorkload(t,
					docker.Run(t, with(host.workload(), strings.Fields(flags+" cuda")...)...).Must(t), minors...)
			})
		}
		t.Run("compose", func(t *testing.T) { host.checkWorkload(t, compose(t, host.workload()), 2) })
		t.Run("refusal", func(t *testing.T) { docker.Run(t, "--gpus", "device=7", "cuda", "true").MustFail(t, "gpu=7") })
		// nvidia-docker#1506
		t.Run("variables turned off", func(t *testing.T) {
			host.Tables = "[policy]\naccept_env = false"
			host.Save(t)
			host.checkProbe(t, docker.Run(t, with(host.probe(), "--runtime", "accelgate", "cuda")...).Must(t))
			docker.Run(t, "--gpus", "1", "cuda", "true").MustFail(t, "policy.accept_env is off")
		})
	})
}

// compose runs a service of the image "cuda" that reserves GPU 2.
func compose(t *testing.T, command []string) string {
	encoded, err := json.Marshal(command)
	testrig.Check(t, err)
	file := testrig.Dir(t) + "/compose.yaml"
	testrig.WriteFile(t, file, fmt.Sprintf(`services:
  job:
    image: cuda
    network_mode: none
    command: %s
    deploy:
      resources:
        reservations:
          devices:
            - {driver: nvidia, device_ids: ["2"], capabilities: [gpu]}
`, encoded), 0o644)
	client := exec.Command(testrig.Tool(t, "docker-compose"), "--host", testrig.DockerHost, "--file", file, "run", "--rm", "-T", "job")
	client.Env = append(os.Environ(), "PYTHONPATH="+testrig.Cache+"/debian/usr/lib/python3/dist-packages")
	return testrig.Finish(t, client).Must(t)
}

func TestDockerWithRemappedUsers(t *testing.T) {
	testrig.EachEngines(t, []testrig.Mode{testrig.V2}, func(t *testing.T, _ testrig.Engines) {
		newNVIDIAHost(t, 2)
		addAccount(t)
		docker := testrig.StartConfiguredDocker(t, "--userns-remap", account)
		docker.Import(t, "cuda", debianImage(t))
		for _, flags := range []string{"--gpus device=1", "--runtime accelgate -e ACCELGATE_DEVICES=gpu=1"} {
			command := shell("probe /dev/nvidia0 /dev/nvidia1 /dev/nvidiactl; load libcuda.so.1")
			testrig.CheckVerdicts(t, docker.Run(t, with(command, strings.Fields(flags+" cuda")...)...).Must(t), map[string]string{
				"/dev/nvidia0": "absent", "/dev/nvidia1": "open", "/dev/nvidiactl": "open", "libcuda.so.1": driverVersion,
			})
		}
	})
}

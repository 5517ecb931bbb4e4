package containers

import (
	"fmt"
	"os"
	"regexp"
	"strings"
	"testing"

	"accelgate/internal/testrig"
)

// installNVML gives the host an NVML that can limit memory, and returns a function that lists the new limits.
func (h *nvidiaHost) installNVML(t *testing.T) (calls func() string) {
	log := testrig.Dir(t) + "/limits"
	h.machine.ReplaceNVML(h.gpus, fmt.Sprintf("-DLIMITS=%q", log))
	return func() string {
		text, _ := os.ReadFile(log) // there is none until the first call
		testrig.Check(t, os.RemoveAll(log))
		return strings.TrimSpace(string(text))
	}
}

func TestAMemoryLimitReachesNVMLWithTheContainersCgroup(t *testing.T) {
	eachIntegrationOnNVIDIA(t, 2, func(t *testing.T, host *nvidiaHost, way testrig.Integration) {
		bundle := func(request string, variables ...string) *testrig.Bundle {
			b := way.Bundle(t, testrig.Busybox(t), request, host.probe()...)
			b.Setenv(variables...)
			return b
		}
		checkRefused(t, host.Host, way, bundle("gpu=0", "NVIDIA_GPU_MEMORY_LIMIT=1"), "lacks nvmlDeviceSetMemoryLimits_v1")
		calls := host.installNVML(t)
		host.Accelgate(t, "refresh").Must(t)
		for _, c := range []struct{ request, variables, want string }{
			{"gpu=1", "NVIDIA_GPU_MEMORY_LIMIT=2", "1 2097152 2097152"},
			{"gpu=1", "NVIDIA_GPU_MEMORY_REQUEST=1", "1 1048576 18446744073709551615"},
			{"gpu=1", "NVIDIA_GPU_MEMORY_REQUEST=1 NVIDIA_GPU_MEMORY_LIMIT=2", "1 1048576 2097152"},
			{"gpu:1+share=1G", "", "1 1000000000 1000000000"},
			{"gpu:1+share=1G", "NVIDIA_GPU_MEMORY_LIMIT=9999", "1 1000000000 1000000000"},
		} {
			b := bundle(c.request, strings.Fields(c.variables)...)
			host.checkProbe(t, way.Run(t, b).Must(t), 1)
			if got, want := calls(), c.want+" /sys/fs/cgroup"+b.Spec.Linux.CgroupsPath; got != want {
				t.Errorf("%s with %q: NVML got %q, want %q", c.request, c.variables, got, want)
			}
		}
		if way.Run(t, bundle("gpu=1")).Must(t); calls() != "" {
			t.Error("a limit was set that nobody asked for")
		}
		way.Run(t, bundle("gpu=0", "NVIDIA_GPU_MEMORY_LIMIT=99999")).MustFail(t, "NVML refuses the limit")
		checkRefused(t, host.Host, way, bundle("gpu=0", "NVIDIA_GPU_MEMORY_LIMIT=4G"), "whole number of MiB")
	})
}

func TestAPodsContainerGetsItsShareAgainAfterARestart(t *testing.T) {
	testrig.Isolated(t, testrig.V2, func(t *testing.T) {
		host, wrapper, pod := newNVIDIAHost(t, 2), testrig.Wrapper(t), testrig.Cgroup(t)+"/pod1234"
		calls := host.installNVML(t)
		inPod := func(kind string, command ...string) *testrig.Bundle {
			b := testrig.NewBundle(t, testrig.Busybox(t), command...)
			b.Spec.Linux.CgroupsPath = pod + "/" + b.ID
			b.Spec.Annotations = map[string]string{
				"io.kubernetes.cri.sandbox-uid": "1234", "io.kubernetes.cri.container-type": kind, "io.kubernetes.cri.container-name": "train",
			}
			b.Setenv("ACCELGATE_DEVICES=gpu:1+share=1G")
			return b
		}
		pause := inPod("sandbox", "sleep", "600")
		wrapper.Start(t, pause).Must(t)
		defer wrapper.Delete(t, pause)
		for range 2 {
			b := inPod("container", host.probe()...)
			host.checkProbe(t, wrapper.Run(t, b).Must(t), 1)
			if got, want := calls(), "1 1000000000 1000000000 /sys/fs/cgroup"+b.Spec.Linux.CgroupsPath; got != want {
				t.Errorf("NVML got %q, want %q", got, want)
			}
		}
		if leases := host.Leases(t); len(leases) != 1 {
			t.Errorf("the pod has the leases %+v, want one", leases)
		}
	})
}

func TestARunGetsItsShareAndStatusShowsIdleHolders(t *testing.T) {
	testrig.Isolated(t, testrig.V2, func(t *testing.T) {
		host := newNVIDIAHost(t, 2)
		calls := host.installNVML(t)
		cgroup := host.Accelgate(t, "run", "--devices", "gpu:1+share=2Gi", "--", "sed", "-n", "s/^0:://p", "/proc/self/cgroup").Must(t)
		if got, want := calls(), "1 2147483648 2147483648 /sys/fs/cgroup"+strings.TrimSpace(cgroup); got != want {
			t.Errorf("NVML got %q, want %q", got, want)
		}
		host.Accelgate(t, "hold", "--devices", "gpu:1", "busy").Must(t)
		host.Accelgate(t, "hold", "--devices", "gpu:1", "lazy").Must(t)
		shown := host.Accelgate(t, "status").Must(t) + host.Accelgate(t, "status", "--prometheus").Must(t)
		for _, pattern := range []string{
			`lazy \(idle\) .* 0% `, `busy +root .* 40% `, `lease_idle\{container="lazy",user="root"\} 1`, `lease_idle\{container="busy",user="root"\} 0`,
			`utilization_percent\{kind="gpu",index="1".* 40\n`,
		} {
			if !regexp.MustCompile(pattern).MatchString(shown) {
				t.Errorf("want %s in:\n%s", pattern, shown)
			}
		}
	})
}

func TestAShareIsRefusedOnCgroupV1(t *testing.T) {
	testrig.Isolated(t, testrig.V1, func(t *testing.T) {
		host := newNVIDIAHost(t, 1)
		host.installNVML(t)
		host.Accelgate(t, "run", "--devices", "gpu:1+share=1G", "--", "true").MustFail(t, "needs cgroup v2")
	})
}

func TestAWaiterGetsTheDriverOfTheMomentAtWhichItStarts(t *testing.T) {
	testrig.Isolated(t, testrig.V2, func(t *testing.T) {
		host := newNVIDIAHost(t, 1)
		host.Accelgate(t, "hold", "--devices", "gpu:1", "first").Must(t)
		waiter := testrig.Start(t, host.Command(t, "run", "--wait", "--devices", "gpu:1", "--", debianImage(t)+"/bin/load", "libcuda.so.1"))
		testrig.Eventually(t, "it to wait", func() bool { return waiter.Errors() != "" })
		host.machine.InstallNVIDIA(newerVersion, "12.6")
		host.Accelgate(t, "release", "first").Must(t)
		testrig.CheckVerdicts(t, waiter.Wait().Must(t), map[string]string{"libcuda.so.1": newerVersion})
	})
}

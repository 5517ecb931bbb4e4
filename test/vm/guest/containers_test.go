//go:build vm

package guest

import (
	"slices"
	"strings"
	"testing"

	"accelgate/internal/testrig"
)

// keepsItsDevice starts a container that asks for gpu1, and probes it after each event.
func keepsItsDevice(t *testing.T, host *testrig.Host, engine []string, args []string, events ...[]string) {
	t.Helper()
	call := func(args ...string) testrig.Result {
		return testrig.Run(t, engine[0], slices.Concat(engine[1:], args)...)
	}
	t.Cleanup(func() { call("kill", "job"); call("rm", "--force", "job") })
	call(slices.Concat([]string{"run", "--detach", "--name", "job", "--network", "none", "--cap-add", "MKNOD"}, args, []string{"sleep", "3000"})...).Must(t)
	for _, event := range slices.Concat([][]string{{"true"}, {"systemctl", "daemon-reload"}}, events) {
		t.Log("after", strings.Join(event, " "))
		testrig.Run(t, event[0], event[1:]...).Must(t)
		host.CheckProbe(t, call(append([]string{"exec", "job"}, host.Probe()...)...).Must(t), "gpu1")
	}
	testrig.Run(t, "accelgate", "run", "--devices", "gpu:2", "--", "true").MustFail(t, "gpu")
}

func TestBootedDockerKeepsDevicesAcrossDaemonReload(t *testing.T) {
	host, docker := machine(t), []string{"docker"}
	t.Run("wrapper", func(t *testing.T) {
		keepsItsDevice(t, host, docker, []string{"--runtime", "accelgate", "-e", "ACCELGATE_DEVICES=gpu=1", image},
			[]string{"docker", "update", "--cpus", "1", "job"}, []string{"systemctl", "daemon-reload"})
	})
	t.Run("hook", func(t *testing.T) {
		keepsItsDevice(t, host, docker, []string{"--gpus", "device=1", image}, []string{"systemctl", "daemon-reexec"})
	})
	// The kernel then blinds the constants of the program that the hook reads back.
	t.Run("hook with bpf_jit_harden=2", func(t *testing.T) {
		const setting = "net.core.bpf_jit_harden"
		testrig.Run(t, "busybox", "sysctl", "-w", setting+"=2").Must(t)
		defer testrig.Run(t, "busybox", "sysctl", "-w", setting+"=0")
		keepsItsDevice(t, host, docker, []string{"--gpus", "device=1", image})
	})
}

func TestBootedCrun(t *testing.T) {
	host := machine(t)
	host.Runtime = "/usr/bin/crun"
	host.Save(t)
	defer machine(t).Save(t)
	testrig.WriteFile(t, "/srv/hooks/accelgate.json",
		`{"version": "1.0.0", "hook": {"path": "/usr/bin/accelgate-hook", "args": ["accelgate-hook", "prestart"]},
		"when": {"always": true}, "stages": ["prestart"]}`, 0o644)
	request := []string{"-e", "ACCELGATE_DEVICES=gpu=1", "--rootfs", rootfs}
	for _, manager := range []string{"systemd", "cgroupfs"} {
		podman := []string{"podman", "--cgroup-manager", manager}
		t.Run(manager+" wrapper", func(t *testing.T) {
			keepsItsDevice(t, host, append(podman, "--runtime", "accelgate"), request)
		})
		t.Run(manager+" hook", func(t *testing.T) {
			keepsItsDevice(t, host, append(podman, "--runtime", "crun", "--hooks-dir", "/srv/hooks"), request)
		})
	}
	t.Run("systemd CDI", func(t *testing.T) {
		keepsItsDevice(t, host, []string{"podman", "--runtime", "crun"}, []string{"--device", "accelgate/gpu=1", "--rootfs", rootfs})
	})
}

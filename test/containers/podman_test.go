package containers

import (
	"fmt"
	"os"
	"strconv"
	"strings"
	"syscall"
	"testing"

	"accelgate/internal/testrig"
)

func TestPodman(t *testing.T) {
	testrig.EachEngines(t, everyMode(), func(t *testing.T, _ testrig.Engines) {
		host, rootfs := newNVIDIAHost(t, 2), debianImage(t)
		hooks := testrig.Dir(t)
		testrig.WriteFile(t, hooks+"/accelgate.json", fmt.Sprintf(
			`{"version":"1.0.0","hook":{"path":%q,"args":["accelgate-hook","prestart"]},"when":{"always":true},"stages":["prestart"]}`,
			testrig.Program(t, "accelgate-hook")), 0o644)
		for name, podman := range map[string]testrig.Podman{
			"wrapper": testrig.NewPodman(t, testrig.Program(t, "accelgate-runtime")),
			"hook":    testrig.NewPodman(t, testrig.Tool(t, "runc"), "--hooks-dir", hooks),
		} {
			t.Run(name, func(t *testing.T) {
				host.checkWorkload(t, podman.Run(t, with(host.workload(), "-e", "ACCELGATE_DEVICES=gpu=1", rootfs)...).Must(t), 1)
				podman.Run(t, "--annotation", "accelgate.devices=gpu=7", rootfs, "true").MustFail(t, "gpu=7")
				host.CheckNoLeases(t)
			})
		}
	})
}

func TestPodmanByCDI(t *testing.T) {
	testrig.EachEngines(t, v1AndV2(), func(t *testing.T, _ testrig.Engines) {
		host, podman := newNVIDIAHost(t, 3), testrig.NewPodman(t, testrig.Tool(t, "runc"))
		generate := func(t *testing.T) {
			testrig.Check(t, os.MkdirAll("/etc/cdi", 0o755))
			host.Accelgate(t, "cdi", "generate", "--output", "/etc/cdi/accelgate.json").Must(t)
		}
		run := func(t *testing.T, command []string, flags ...string) testrig.Result {
			return podman.Run(t, with(command, append(flags, debianImage(t))...)...)
		}
		generate(t)
		t.Run("one", func(t *testing.T) {
			host.checkWorkload(t, run(t, host.workload(), "--device", "accelgate/gpu=0").Must(t), 0)
		})
		t.Run("two", func(t *testing.T) {
			host.checkWorkload(t,
				run(t, host.workload(), "--device", "accelgate/gpu=0", "--device", "accelgate/gpu=2", "--read-only").Must(t), 0, 2)
		})
		t.Run("the image's all adds nothing", func(t *testing.T) {
			wrapped := testrig.NewPodman(t, testrig.Program(t, "accelgate-runtime"))
			host.checkWorkload(t, wrapped.Run(t, with(host.workload(),
				"--device", "accelgate/gpu=1", "-e", "NVIDIA_VISIBLE_DEVICES=all", debianImage(t))...).Must(t), 1)
		})
		t.Run("held", func(t *testing.T) {
			way := host.ByWrapper(t)
			holder := way.Bundle(t, testrig.Busybox(t), "gpu:3", idle()...)
			way.Start(t, holder).Must(t)
			run(t, []string{"true"}, "--device", "accelgate/gpu=0").MustFail(t, "held")
			way.Delete(t, holder).Must(t)
		})
		t.Run("NVIDIA's names", func(t *testing.T) {
			host.Accelgate(t, "cdi", "generate", "--vendor", "nvidia.com", "--output", "/etc/cdi/nvidia.json").Must(t)
			host.checkWorkload(t, run(t, host.workload(), "--device", "nvidia.com/gpu=all").Must(t), 0, 1, 2)
		})
		// podman#26233
		t.Run("after an upgrade", func(t *testing.T) {
			host.machine.InstallNVIDIA(newerVersion, "12.6")
			generate(t)
			testrig.CheckVerdicts(t, run(t, host.workload(), "--device", "accelgate/gpu=0").Must(t),
				map[string]string{"libcuda.so.1": newerVersion})
		})
		host.CheckNoLeases(t)
	})
}

const (
	account   = "accelgate-tenant"
	accountID = 47110
)

// addAccount adds a user with subordinate ids to the Isolated test's own /etc.
func addAccount(t *testing.T) {
	for file, line := range map[string]string{
		"/etc/passwd": fmt.Sprintf("%s:x:%d:%[2]d::/nonexistent:/bin/sh\n", account, accountID),
		"/etc/group":  fmt.Sprintf("%s:x:%d:\n", account, accountID),
	} {
		testrig.WriteFile(t, file, testrig.ReadFile(t, file)+line, 0o644)
	}
	testrig.WriteFile(t, "/etc/subuid", account+":200000:65536\n", 0o644)
	testrig.WriteFile(t, "/etc/subgid", account+":200000:65536\n", 0o644)
}

// toolkit#580
func TestOneConfigServesRootlessAndRootful(t *testing.T) {
	testrig.EachEngines(t, []testrig.Mode{testrig.V1}, func(t *testing.T, _ testrig.Engines) {
		host, wrapper := newNVIDIAHost(t, 2), testrig.Program(t, "accelgate-runtime")
		rootful := testrig.NewPodman(t, wrapper)
		host.checkWorkload(t, rootful.Run(t, with(host.workload(), "-e", "ACCELGATE_DEVICES=gpu=0", debianImage(t))...).Must(t), 0)

		addAccount(t)
		home, rootfs := testrig.Dir(t), debianImage(t)
		testrig.Run(t, "chown", "-hR", account+":", home, rootfs).Must(t)
		testrig.Check(t, os.Chmod(home, 0o700))
		t.Cleanup(func() { // podman leaves a process that holds its user namespace
			if pid, err := strconv.Atoi(strings.TrimSpace(testrig.ReadFile(t, home+"/libpod/tmp/pause.pid"))); err == nil {
				testrig.Check(t, syscall.Kill(pid, syscall.SIGKILL))
			}
		})
		rootless := func(request string) testrig.Result {
			return testrig.Run(t, "setpriv", with(shell("probe /dev/nvidia0 /dev/nvidia1 /dev/nvidiactl; load libcuda.so.1"),
				"--reuid", account, "--regid", account, "--clear-groups",
				"env", "-i", "-C", home, "HOME="+home, "XDG_RUNTIME_DIR="+home, "PATH=/usr/bin:/bin",
				testrig.Tool(t, "podman"), "--storage-driver", "vfs", "--runtime", wrapper,
				"run", "--rm", "--network", "none", "-e", "ACCELGATE_DEVICES="+request, "--rootfs", rootfs)...)
		}
		testrig.CheckVerdicts(t, rootless("gpu=1").Must(t), map[string]string{
			"/dev/nvidia0": "absent", "/dev/nvidia1": "open", "/dev/nvidiactl": "open", "libcuda.so.1": driverVersion,
		})
		rootless("gpu:1").MustFail(t, "rootless")
	})
}

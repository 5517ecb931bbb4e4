// Package install tests what an operator installs: setup, the manual, make install and,
// with the tag "packages", the deb and the rpm.
package install

import (
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"syscall"
	"testing"

	"accelgate/internal/testrig"
)

const wrapper = "/usr/bin/accelgate-runtime"

// engine is a real program, and the file that it reads.
type engine struct {
	name, file string
	// load returns what the engine says of its runtimes, and whether it took its settings.
	load func(t *testing.T) (report string, accepted bool)
}

// installPrograms puts the programs where the packages do, for one Isolated test.
func installPrograms(t *testing.T) {
	t.Helper()
	testrig.InstallPrograms(t)
	testrig.CopyFile(t, testrig.Program(t, "container-executor"), executor)
}

// samples lists our own files that match, and real people's where they lie beside the checkout.
func samples(t *testing.T, pattern string) []string {
	t.Helper()
	own, err := filepath.Glob("../../testdata/" + pattern)
	testrig.Check(t, err)
	field, err := filepath.Glob(filepath.Join(testrig.Root(t), "../shared/field", pattern))
	testrig.Check(t, err)
	return append(own, field...)
}

// check has the engine read each file before and after setup, and then undoes setup.
func (e engine) check(t *testing.T, files []string) {
	for _, file := range files {
		t.Run(filepath.Base(file), func(t *testing.T) {
			original := testrig.ReadFile(t, file)
			testrig.Check(t, os.RemoveAll(filepath.Dir(e.file)))
			testrig.WriteFile(t, e.file, original, 0o644)
			before, accepted := e.load(t)
			if !accepted {
				t.Fatalf("%s refuses the file as it is:\n%s", e.name, before)
			}
			for _, flags := range [][]string{nil, {"--config-file", e.file, "--as", "nvidia", "--default"}} {
				setup := append([]string{"setup", e.name}, flags...)
				testrig.Run(t, "accelgate", setup...).Must(t)
				after, accepted := e.load(t)
				if !accepted || before != "" && !strings.Contains(after, wrapper) {
					t.Errorf("%s does not have the runtime:\n%s\nfrom:\n%s", e.name, after, testrig.ReadFile(t, e.file))
				}
				testrig.Run(t, "accelgate", append(setup[:min(len(setup), 4)], "--undo")...).Must(t)
				left := testrig.Run(t, "find", filepath.Dir(e.file), "-name", "*accelgate*").Must(t)
				if got := testrig.ReadFile(t, e.file); got != original || left != "" {
					t.Errorf("undo left %q and:\n%s", left, got)
				}
			}
		})
	}
}

// ask starts a daemon, waits until it answers or ends, and stops it after the question.
func ask(t *testing.T, daemon, ping []string, question func() string) (string, bool) {
	t.Helper()
	process := testrig.Start(t, exec.Command(daemon[0], daemon[1:]...))
	testrig.Eventually(t, daemon[0], func() bool { return process.Ended() || testrig.Run(t, ping[0], ping[1:]...).Code == 0 })
	if process.Ended() {
		return process.Wait().String(), false
	}
	defer process.Stop(syscall.SIGTERM)
	return question(), true
}

func TestDockerReadsWhatSetupWrote(t *testing.T) {
	testrig.Isolated(t, testrig.V2, func(t *testing.T) {
		installPrograms(t)
		testrig.NewHost(t, 1, 0)
		testrig.StartContainerd(t, "")
		docker := []string{testrig.Tool(t, "docker"), "--host", testrig.DockerHost, "info", "--format", "{{json .Runtimes}}"}
		engine{"docker", "/etc/docker/daemon.json", func(t *testing.T) (string, bool) {
			return ask(t, []string{
				"dockerd", "--host", testrig.DockerHost, "--containerd", testrig.ContainerdSocket, "--data-root", testrig.Dir(t),
				"--storage-driver", "vfs", "--iptables=false", "--ip-forward=false", "--ip-masq=false", "--cgroup-parent", testrig.Cgroup(t),
			}, append(docker[:3:3], "version"), func() string { return testrig.Run(t, docker[0], docker[1:]...).Must(t) })
		}}.check(t, samples(t, "engines/docker-*"))
	})
}

// checkContainerd holds a containerd to the files of the config versions that it knows.
func checkContainerd(t *testing.T, program string, skip *regexp.Regexp) {
	installPrograms(t)
	var files []string
	for _, file := range samples(t, "engines/containerd-*") {
		if skip == nil || !skip.MatchString(testrig.ReadFile(t, file)) {
			files = append(files, file)
		}
	}
	const config = "/etc/containerd/config.toml"
	engine{"containerd", config, func(t *testing.T) (string, bool) {
		ping := []string{"ctr", "--address", testrig.ContainerdSocket, "--connect-timeout", "200ms", "version"}
		return ask(t, []string{program, "--config", config, "--root", testrig.Dir(t)}, ping, func() string {
			if strings.Contains(testrig.ReadFile(t, config), `disabled_plugins = ["cri"]`) {
				return ""
			}
			// containerd runs on when its CRI plugin refuses the settings, so ask that plugin.
			var info testrig.Result
			testrig.Eventually(t, "the CRI plugin", func() bool {
				info = testrig.Run(t, "crictl", "--runtime-endpoint", "unix://"+testrig.ContainerdSocket, "info")
				return !strings.Contains(info.Stderr, "not initialized")
			})
			return info.Must(t)
		})
	}}.check(t, files)
}

func TestContainerdReadsWhatSetupWrote(t *testing.T) {
	testrig.Isolated(t, testrig.V2, func(t *testing.T) {
		checkContainerd(t, testrig.Tool(t, "containerd"), regexp.MustCompile(`(?m)^version = [34]`))
	})
}

func TestPodmanReadsWhatSetupWrote(t *testing.T) {
	testrig.Isolated(t, testrig.V2, func(t *testing.T) {
		installPrograms(t)
		testrig.NewHost(t, 1, 0)
		storage := testrig.Dir(t)
		engine{"podman", "/etc/containers/containers.conf", func(t *testing.T) (string, bool) {
			info := func(runtime string) testrig.Result {
				return testrig.Run(t, "podman", "--root", storage, "--runroot", "/run/storage", "--storage-driver", "vfs", "--conmon", testrig.Tool(t, "conmon"),
					"--cgroup-manager", "cgroupfs", "--events-backend", "none", "--network-backend", "cni",
					"--runtime", runtime, "info", "--format", "{{.Host.OCIRuntime.Path}}")
			}
			result := info("accelgate")
			if result.Code != 0 {
				result = info("runc")
			}
			return result.Stdout + result.Stderr, result.Code == 0
		}}.check(t, samples(t, "engines/containers-*"))
	})
}

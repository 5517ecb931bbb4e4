package containers

import (
	"crypto/sha256"
	"encoding/json"
	"fmt"
	"runtime"
	"strings"
	"testing"

	"accelgate/internal/testrig"
)

func TestCtr(t *testing.T) {
	testrig.EachEngines(t, everyMode(), func(t *testing.T, _ testrig.Engines) {
		host, containerd, rootfs := newNVIDIAHost(t, 2), testrig.StartContainerd(t, ""), debianImage(t)
		run := func(request, id string) testrig.Result {
			return containerd.Ctr(t, with(host.workload(), "run", "--rm", "--runc-binary", testrig.Program(t, "accelgate-runtime"),
				"--cgroup", testrig.Cgroup(t), "--cpu-shares", "0", "--env", "ACCELGATE_DEVICES="+request, "--rootfs", rootfs, id)...)
		}
		host.checkWorkload(t, run("gpu=1", "granted").Must(t), 1)
		run("gpu=7", "refused").MustFail(t, "gpu=7")
		host.CheckNoLeases(t)
	})
}

const criImage = "localhost/cuda:1"

// cri plays a kubelet.
type cri struct{ testrig.Containerd }

func startCRI(t *testing.T, rootfs string) cri {
	c := cri{testrig.StartContainerd(t, fmt.Sprintf(`
[plugins."io.containerd.grpc.v1.cri"]
sandbox_image = %q
disable_apparmor = true
restrict_oom_score_adj = true
[plugins."io.containerd.grpc.v1.cri".containerd]
snapshotter = "native"
default_runtime_name = "accelgate"
[plugins."io.containerd.grpc.v1.cri".containerd.runtimes.accelgate]
runtime_type = "io.containerd.runc.v2"
options = {BinaryName = %q}
`, criImage, testrig.Program(t, "accelgate-runtime")))}

	// An archive as docker save writes it. Like CUDA's images, this one asks for every GPU.
	dir := testrig.Dir(t)
	testrig.Run(t, "tar", "-C", rootfs, "-cf", dir+"/layer.tar", ".").Must(t)
	testrig.WriteFile(t, dir+"/config.json", fmt.Sprintf(`{"architecture":%q,"os":"linux",
		"config":{"Cmd":["/bin/sleep","3600"],"Env":["NVIDIA_VISIBLE_DEVICES=all"]},
		"rootfs":{"type":"layers","diff_ids":["sha256:%x"]}}`,
		runtime.GOARCH, sha256.Sum256([]byte(testrig.ReadFile(t, dir+"/layer.tar")))), 0o644)
	testrig.WriteFile(t, dir+"/manifest.json",
		fmt.Sprintf(`[{"Config":"config.json","RepoTags":[%q],"Layers":["layer.tar"]}]`, criImage), 0o644)
	testrig.Run(t, "tar", "-C", dir, "-cf", dir+"/image.tar", "manifest.json", "config.json", "layer.tar").Must(t)
	c.Ctr(t, "-n", "k8s.io", "images", "import", "--no-unpack", dir+"/image.tar").Must(t)
	testrig.Eventually(t, "the CRI plugin to see the image", func() bool { return c.call(t, "inspecti", criImage).Code == 0 })
	return c
}

func (cri) call(t *testing.T, args ...string) testrig.Result {
	const endpoint = "unix://" + testrig.ContainerdSocket
	return testrig.Run(t, testrig.Tool(t, "crictl"),
		with(args, "--runtime-endpoint", endpoint, "--image-endpoint", endpoint, "--timeout", "2m")...)
}

// run starts a pod whose container also has the given JSON members, and runs the command in it.
func (c cri) run(t *testing.T, members string, command []string) string {
	const onNodesNetwork = `"security_context":{"namespace_options":{"network":2,"pid":1}}`
	dir := testrig.Dir(t)
	podFile, containerFile := dir+"/pod.json", dir+"/container.json"
	testrig.WriteFile(t, podFile, fmt.Sprintf(`{"metadata":{"name":"pod","namespace":"default","uid":"1"},
		"linux":{"cgroup_parent":%q,%s}}`, testrig.Cgroup(t), onNodesNetwork), 0o644)
	testrig.WriteFile(t, containerFile, fmt.Sprintf(`{"metadata":{"name":"job"},"image":{"image":%q},%s,"linux":{%s}}`,
		criImage, members, onNodesNetwork), 0o644)

	pod := strings.TrimSpace(c.call(t, "runp", podFile).Must(t))
	defer c.call(t, "rmp", "--force", pod)
	container := strings.TrimSpace(c.call(t, "create", pod, containerFile, podFile).Must(t))
	c.call(t, "start", container).Must(t)
	output := c.call(t, with(command, "exec", "--sync", container)...).Must(t)
	c.call(t, "stop", "--timeout", "0", container).Must(t)
	return output
}

// The requests are as NVIDIA's device plugin passes them, by its strategies envvar and volume-mounts.
func TestCRI(t *testing.T) {
	const uuid = "GPU-5ad1e000-0000-4000-8000-000000000001"
	variable := func(value string) string {
		encoded, err := json.Marshal(value)
		testrig.Check(t, err)
		return fmt.Sprintf(`"envs":[{"key":"NVIDIA_VISIBLE_DEVICES","value":%s}]`, encoded)
	}
	// The machine's own mode has the cpu controller, which a pod needs.
	testrig.EachEngines(t, []testrig.Mode{testrig.CurrentMode()}, func(t *testing.T, _ testrig.Engines) {
		host := newNVIDIAHost(t, 3)
		kubelet := startCRI(t, debianImage(t))
		host.checkWorkload(t, kubelet.run(t, variable(uuid), host.workload()), 1)

		host.Tables = "[policy]\naccept_env = false\naccept_mounts = true"
		host.Save(t)
		const mounts = "/var/run/nvidia-container-devices"
		host.checkWorkload(t, kubelet.run(t, variable(mounts)+
			fmt.Sprintf(`,"mounts":[{"host_path":"/dev/null","container_path":"%s/%s"}]`, mounts, uuid), host.workload()), 1)
		host.checkProbe(t, kubelet.run(t, variable("all"), host.probe()))
	})
}

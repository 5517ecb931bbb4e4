package yarncontainers

import (
	"fmt"
	"maps"
	"slices"
	"strings"
	"testing"

	"accelgate/internal/testrig"
	"accelgate/internal/testrig/yarn"
)

const (
	runtimes = yarn.NodeManager + "runtime.linux."
	// greed is how a job or an image asks a runtime for every device.
	greed = "NVIDIA_VISIBLE_DEVICES=all ACCELGATE_DEVICES=gpu=all,fpga=all XILINX_VISIBLE_DEVICES=all"
)

// publishRuncImage lays an image out as Hadoop's stock plugins read it, and returns its name.
func (n *node) publishRuncImage(t *testing.T) string {
	t.Helper()
	root := testrig.Dir(t)
	layer := testrig.ReadFile(t, squash(t, n.rootfs, testrig.Dir(t)+"/layer"))
	config := fmt.Sprintf(`{"config": {"Env": ["PATH=/bin", "%s"]}}`, strings.ReplaceAll(greed, " ", `", "`))
	manifest := manifestOf(config, layer)
	hash := func(content string) string { return strings.TrimPrefix(digestOf(content), "sha256:") }
	testrig.WriteFile(t, root+"/layers/"+hash(layer)+".sqsh", layer, 0o644)
	testrig.WriteFile(t, root+"/config/"+hash(config), config, 0o644)
	testrig.WriteFile(t, root+"/manifests/"+hash(manifest), manifest, 0o644)
	const plugins = "org.apache.hadoop.yarn.server.nodemanager.containermanager.linux.runtime.runc."
	n.Set(t, yarn.Site, runtimes+"runc.image-toplevel-dir", root)
	n.Set(t, yarn.Site, runtimes+"runc.image-tag-to-manifest-plugin", plugins+"ImageTagToManifestPlugin")
	n.Set(t, yarn.Site, runtimes+"runc.manifest-to-resources-plugin", plugins+"HdfsManifestToResourcesPlugin")
	n.Set(t, yarn.Site, runtimes+"runc.layer-mounts-to-keep", "0")
	return hash(manifest)
}

// startCluster returns the environment variables that choose each kind of container.
func (n *node) startCluster(t *testing.T) map[string]map[string]string {
	t.Helper()
	n.startDocker(t, "ENV "+greed)
	runcImage := n.publishRuncImage(t)
	n.Set(t, yarn.Site, runtimes+"allowed-runtimes", "default,docker,runc")
	n.Set(t, yarn.Site, runtimes+"docker.capabilities", "MKNOD")
	n.Set(t, yarn.Site, runtimes+"docker.allowed-container-runtimes", "nvidia")
	n.Set(t, yarn.Site, yarn.Plugins+".gpu.docker-plugin", "nvidia-docker-v2")
	n.SetExecutor(t, "docker", "docker.allowed.capabilities", "MKNOD")
	n.Start(t)
	kinds := map[string]map[string]string{}
	for kind, name := range map[string]string{"docker": image, "runc": runcImage} {
		prefix := "YARN_CONTAINER_RUNTIME_" + strings.ToUpper(kind)
		kinds[kind] = map[string]string{
			"YARN_CONTAINER_RUNTIME_TYPE": kind, prefix + "_IMAGE": name, prefix + "_MOUNTS": n.host.NodeDir + ":/host:ro",
		}
		for variable := range strings.FieldsSeq(greed) {
			name, value, _ := strings.Cut(variable, "=")
			kinds[kind][name] = value
		}
	}
	return kinds
}

// allocated returns the NodeManager's own record of a job's devices, and wants that many GPUs and FPGAs in it.
func (n *node) allocated(t *testing.T, job *yarn.Application, gpus, fpgas int) []string {
	t.Helper()
	nodes := map[string]string{}
	for _, device := range n.host.Devices {
		nodes[device.Name()] = device.Path
	}
	names := n.Allocated(t, job.Container, nodes)
	if all := strings.Join(names, " "); strings.Count(all, "gpu") != gpus || strings.Count(all, "fpga") != fpgas {
		t.Errorf("%s asked for %d GPUs and %d FPGAs, and the NodeManager recorded %q", job.Container, gpus, fpgas, names)
	}
	return names
}

// entryPoint makes a Docker job run its command as the image's entry point, with no launch script.
func entryPoint(docker map[string]string) map[string]string {
	env := maps.Clone(docker)
	env["YARN_CONTAINER_RUNTIME_DOCKER_RUN_OVERRIDE_DISABLE"] = "true"
	return env
}

func (n *node) awaitNoContainer(t *testing.T) {
	t.Helper()
	var left string
	defer func() {
		if left != "" {
			t.Logf("these containers are left:\n%s", left)
		}
	}()
	testrig.Eventually(t, "the containers to go", func() bool {
		left = n.docker.Call(t, "ps", "--all", "--format", "Docker: {{.Names}} {{.Status}}").Must(t) +
			testrig.Run(t, testrig.Tool(t, "runc"), "--root", n.runRoot+"/state", "list", "--quiet").Stdout
		return left == ""
	})
	n.awaitNothingLeft(t)
	n.AwaitFreed(t)
}

// Before 3.5.0, a NodeManager with both plugins fails every container before it calls the executor.
func TestUnderTheNodeManager(t *testing.T) {
	for version, fpgas := range map[string]int{"3.4.2": 0, "3.5.0": 1} {
		t.Run(version, func(t *testing.T) {
			testrig.Isolated(t, testrig.CurrentMode(), func(t *testing.T) { runJobs(t, version, fpgas) })
		})
	}
}

// runJobs gives that many FPGAs to each job that has a GPU.
func runJobs(t *testing.T, version string, fpgas int) {
	n := newNode(t, testrig.NewHost(t, 3, 3*fpgas))
	n.Version = version
	kinds := n.startCluster(t)
	held := n.probeScript() + "; echo ready; " + yarn.Hold + "; echo said >&2; exit 7"

	t.Run("each job has its own devices, logs and exit code", func(t *testing.T) {
		var jobs []*yarn.Application
		var taken []string
		for _, kind := range []string{"docker", "runc", "docker"} {
			job := n.Submit(t, yarn.Job{GPUs: 1, FPGAs: fpgas, Env: kinds[kind], Script: held})
			output := job.WaitFor(t, "ready")
			allocated := n.allocated(t, job, 1, fpgas)
			n.checkProbe(t, output, allocated...)
			jobs, taken = append(jobs, job), append(taken, allocated...)
		}
		slices.Sort(taken)
		if len(slices.Compact(taken)) != len(n.host.Devices) {
			t.Errorf("the jobs have only %q between them", taken)
		}
		leases := n.host.Accelgate(t, "status", "--json").Must(t)
		for _, job := range jobs {
			wantIn(t, leases, job.Container)
			job.Release(t)
			wantExit(t, job.Wait(t), 7, "said")
		}
		n.awaitNoContainer(t)
	})

	for _, kind := range []string{"docker", "runc"} {
		t.Run(kind+" gives nothing unasked", func(t *testing.T) {
			job := n.Submit(t, yarn.Job{Env: kinds[kind], Script: n.probeScript()})
			n.checkProbe(t, job.Wait(t).Must(t), n.allocated(t, job, 0, 0)...)
		})
		t.Run(kind+" leaves nothing of a killed job", func(t *testing.T) {
			job := n.Submit(t, yarn.Job{GPUs: 2, FPGAs: fpgas, Env: kinds[kind], Script: "trap '' TERM; " + held})
			n.checkProbe(t, job.WaitFor(t, "ready"), n.allocated(t, job, 2, fpgas)...)
			if kind == "runc" && !strings.Contains(strings.Join(n.leftovers(t), " "), "/sys/block/loop") {
				t.Errorf("no loop device among %q", n.leftovers(t))
			}
			job.Kill(t)
			job.Wait(t)
			n.awaitNoContainer(t)
		})
	}

	t.Run("an entry point cannot name its own GPUs", func(t *testing.T) {
		env := entryPoint(kinds["docker"])
		env["YARN_CONTAINER_RUNTIME_DOCKER_CONTAINER_RUNTIME"], env["NVIDIA_VISIBLE_DEVICES"] = "nvidia", "0,1,2"
		for gpus := range 2 {
			job := n.Submit(t, yarn.Job{GPUs: gpus, Env: env, Command: strings.ReplaceAll(n.probeScript(), " ", ",")})
			job.Wait(t).Must(t)
			n.checkProbe(t, job.Log("stdout.txt"), n.allocated(t, job, gpus, 0)...)
		}
	})

	t.Run("a restarted NodeManager recovers its jobs", func(t *testing.T) {
		n.awaitNoContainer(t) // a NodeManager that is killed forgets the removals that it had yet to do
		var jobs []*yarn.Application
		for _, kind := range []string{"docker", "runc", "docker"} {
			job := n.Submit(t, yarn.Job{GPUs: 1, FPGAs: fpgas, Env: kinds[kind], Script: held})
			n.checkProbe(t, job.WaitFor(t, "ready"), n.allocated(t, job, 1, fpgas)...)
			jobs = append(jobs, job)
		}
		n.KillNodeManager()
		jobs[2].Release(t) // this one ends unseen
		n.StartNodeManager(t)
		for _, job := range jobs {
			job.Release(t)
			wantExit(t, job.Wait(t), 7)
		}
		n.awaitNoContainer(t)
	})
}

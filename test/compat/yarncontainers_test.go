package compat

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/moby/sys/mountinfo"

	"accelgate/internal/testrig"
)

// enable allows Docker or runc jobs. The GPU module goes: with it, such a launch needs a real NodeManager.
func (n *nodeManager) enable(engine string, lines ...string) {
	policy := strings.Replace(testrig.ReadFile(n.t, executorCfg), "[gpu]\nmodule.enabled=true\n", "", 1)
	policy += fmt.Sprintf("[%[1]s]\nmodule.enabled=true\n%[1]s.binary=%[2]s\n"+
		"%[1]s.allowed.ro-mounts=%[3]s\n%[1]s.allowed.rw-mounts=%[4]s\n",
		engine, testrig.Tool(n.t, engine), n.host.NodeDir, n.local)
	testrig.WriteFile(n.t, executorCfg, policy+strings.Join(lines, "\n"), 0o400)
}

// A relaunch names only the container. Its command and environment come from what the release saved.
func TestDockerJobOfTheReleaseIsRelaunchedToday(t *testing.T) {
	eachInstalledRelease(t, func(t *testing.T, _ version) {
		n := newNodeManager(t)
		n.enable("docker", "docker.trusted.registries=trusted", "docker.allowed.networks=host")
		testrig.StartDocker(t).Import(t, "trusted/job", testrig.Busybox(t))
		job := n.newJob()
		logs := filepath.Join(n.logs, application, job.id)
		launch := func(keys ...string) string {
			file := n.private("docker.cmd", "[docker-command-execution]\n  name="+job.id+"\n  "+strings.Join(keys, "\n  ")+"\n")
			testrig.Check(t, os.RemoveAll(logs))
			job.exclude("fpga", "2").call("alice", "alice", "4", application, job.id, job.work, n.private("launch.sh", ""),
				n.private("tokens", "secret"), "--http", job.pidFile, n.local, n.logs, file).Must(t)
			return testrig.ReadFile(t, logs+"/stdout.txt")
		}
		want := map[string]string{"/dev/fpga1": "open", "/tmp/fpga0": "refused", "saved": "yes"}
		testrig.CheckVerdicts(t, launch("docker-command=run", "image=trusted/job", "net=host", "user=64201:64201",
			"use-entry-point=true", "detach=false", "log-dir="+logs, "mounts="+n.host.NodeDir+":/tmp:ro",
			"environ="+n.private("docker.env", "SAVED=yes\n"),
			"launch-command=sh,-c,echo saved: $SAVED; probe /dev/fpga1 /tmp/fpga0"), want)

		upgrade(t)
		testrig.CheckVerdicts(t, launch("docker-command=start"), want)
		n.call("--remove-docker-container", job.id).Must(t)
		n.host.CheckNoLeases(t)
	})
}

// Today's executor must see which layer mounts the release's job uses, and remove them once it has ended.
func TestRuncJobOfTheReleaseKeepsItsLayers(t *testing.T) {
	eachInstalledRelease(t, func(t *testing.T, _ version) {
		n, runRoot, layer := newNodeManager(t), testrig.Dir(t)+"/runc", testrig.Dir(t)+"/layer.sqsh"
		n.enable("runc", "runc.run-root="+runRoot)
		testrig.Run(t, "mksquashfs", testrig.Busybox(t), layer, "-quiet", "-noD", "-noF", "-processors", "1").Must(t)
		job := n.newJob().exclude("fpga", "2")
		script := n.private("launch.sh",
			"touch running; until [ -e end ]; do sleep 0.02; done; probe /dev/fpga1 /tmp/fpga0 >verdicts; exit 3\n")
		request := fmt.Sprintf(`{"version": "0.1", "runAsUser": "alice", "username": "alice", "containerId": %q, "applicationId": %q,
			"pidFile": %q, "containerScriptPath": %q, "containerCredentialsPath": %q, "localDirs": [%q], "logDirs": [%q],
			"layers": [{"mediaType": "application/vnd.squashfs", "path": %q}], "reapLayerKeepCount": 5,
			"ociRuntimeConfig": {"linux": {"cgroupsPath": %q}, "mounts": [
				{"type": "bind", "source": %q, "destination": "/tmp", "options": ["ro", "rbind", "rprivate"]},
				{"type": "bind", "source": %[11]q, "destination": %[11]q, "options": ["rw", "rbind", "rprivate"]}],
				"process": {"cwd": %[11]q, "env": ["PATH=/bin"], "args": ["sh", "launch_container.sh"]}}}`,
			job.id, application, job.pidFile, script, n.private("tokens", "secret"), n.local, n.logs, layer,
			strings.TrimPrefix(n.hierarchy, "/sys/fs/cgroup")+"/"+job.id, n.host.NodeDir, job.work)
		job.executor = testrig.Start(t, n.command("--run-runc-container", n.private("runc.json", request)))
		testrig.Eventually(t, "the job to run", func() bool {
			if job.executor.Ended() {
				t.Fatal(job.executor.Wait())
			}
			_, err := os.Stat(job.work + "/running")
			return err == nil
		})
		layersAfterReaping := func() int {
			n.call("--reap-runc-layer-mounts", "0").Must(t)
			mounts, err := mountinfo.GetMounts(func(mount *mountinfo.Info) (skip, stop bool) {
				return mount.FSType != "squashfs" || !strings.HasPrefix(mount.Mountpoint, runRoot), false
			})
			testrig.Check(t, err)
			return len(mounts)
		}

		upgrade(t)
		if left := layersAfterReaping(); left != 1 {
			t.Errorf("%d layers are mounted while the job runs, want 1", left)
		}
		job.end()
		testrig.CheckVerdicts(t, testrig.ReadFile(t, job.work+"/verdicts"),
			map[string]string{"/dev/fpga1": "open", "/tmp/fpga0": "refused"})
		if left := layersAfterReaping(); left != 0 {
			t.Errorf("%d layers are mounted after the job, want none", left)
		}
		n.host.CheckNoLeases(t)
	})
}

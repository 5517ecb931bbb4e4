package executor_test

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"accelgate/internal/testrig"
)

// listed is a device as the Java class writes it for Hadoop's own plugins.
func (n *deviceNode) listed(index int) string {
	device := n.host.Devices[index]
	if device.Kind == "gpu" {
		return gpuWithMinor(int(device.Minor))
	}
	return fmt.Sprintf(`{"resource":"yarn.io/fpga","source":"fpga-plugin","major":%d,"minor":%d}`, device.Major, device.Minor)
}

func gpuWithMinor(minor int) string {
	return fmt.Sprintf(`{"resource":"yarn.io/gpu","source":"gpu-plugin","minor":%d}`, minor)
}

func (j *job) allocationFile() string { return filepath.Dir(j.script) + "/accelgate-devices.json" }

// allocate moves the launch script to where a NodeManager has it, and writes the Java class's file beside it.
func (j *job) allocate(managed []string, own ...string) *job {
	n := j.n
	dir := n.mkdir(n.mkdir(n.locals[0]+"/nmPrivate/"+j.app, yarn, 0o755)+"/"+j.id, yarn, 0o755)
	j.script = n.write(dir+"/launch_container.sh", testrig.ReadFile(n.t, j.script), yarn)
	n.write(j.allocationFile(), fmt.Sprintf(`{"version":1,"container":%q,"managed":[%s],"devices":[%s],"later":true}`,
		j.id, strings.Join(managed, ","), strings.Join(own, ",")), yarn)
	return j
}

func TestJobsGetExactlyTheReportedDevices(t *testing.T) {
	onEachCgroupVersion(t, 3, 3, func(t *testing.T, n *deviceNode) {
		n.site(".gpu.allowed-gpu-devices", "<") // a launch that read it would fail
		// YARN does not manage gpu2, and the call leaves fpga0 too, as if another job had it.
		managed := []string{n.listed(0), n.listed(1), n.listed(3), n.listed(4), n.listed(5)}
		j := n.deviceJob(n.probe()+untilReleased).without("gpu", "0").without("fpga", "").allocate(managed, n.listed(1), n.listed(4), n.listed(5))
		executor := j.start()
		n.wantOpen(executor.Output(), "gpu1", "fpga1", "fpga2")
		wantText(t, "the status", n.held(), j.id+" gpu1 fpga1 fpga2")
		wantGone(t, j.allocationFile())
		n.wantOpen(n.deviceJob(n.probe()).allocate(managed).run().Must(t))

		n.host.Accelgate(t, "drain", "gpu=0").Must(t)
		wantExit(t, n.deviceJob("").allocate(managed, n.listed(0)).run(), 27, "YARN allocated gpu=0, which is drained")
		wantExit(t, n.deviceJob("").allocate(managed, gpuWithMinor(9)).run(), 27, "minor 9, which this node lacks")
		wantExit(t, n.deviceJob("").without("fpga", "3").allocate(managed, n.listed(3)).run(), 27, "a module call has denied it")

		j.release()
		wantText(t, "stderr", executor.Wait().Stderr, "")
		n.wantTidy(j)
		wantGone(t, n.host.StateDir+"/yarn/"+j.id)
		n.host.CheckNoLeases(t)
	})
}

func TestTheReportNeedsNoSettingInThePolicy(t *testing.T) {
	onEachCgroupVersion(t, 0, 0, func(t *testing.T, n *deviceNode) {
		dev, major := n.twoNodeGPUs()
		n.node.configure("")
		other := testrig.Dir(t)
		var managed []string
		for i, path := range []string{dev + "/render0", dev + "/render1", other + "/nic0", other + "/nic1"} {
			minor := []uint32{2, 3, 8, 9}[i]
			if !exists(path) {
				testrig.Mknod(t, path, major, minor)
			}
			managed = append(managed, fmt.Sprintf(`{"resource":"a.com/b","source":"device-plugin","major":%d,"minor":%d,"path":%q}`, major, minor, path))
		}
		want := secondGPUOnly(dev)
		want[other+"/nic0"], want[other+"/nic1"] = "open", "refused"
		j := n.deviceJob(n.probe(dev+"/*", other+"/*")).allocate(managed, managed[1], managed[2])
		testrig.CheckVerdicts(t, j.run().Must(t), want)
		wantGone(t, n.host.StateDir+"/yarn/"+j.id)

		wantExit(t, n.job("").allocate(managed).run(), 27, "the device cgroup is unknown")
		wantExit(t, n.job("").allocate(nil).run(), 0) // a node with no plugin has no device cgroup
	})
}

func TestTheReportServesAnExecutorInstalledAlone(t *testing.T) {
	onEachCgroupVersion(t, 2, 2, func(t *testing.T, n *deviceNode) {
		testrig.Check(t, os.Remove(n.host.Config))
		testrig.Check(t, os.Remove(n.dir+"/bin/accelgate"))
		n.configure(fmt.Sprint("[gpu]\ngpu.major-device-number=", n.host.Devices[0].Major))
		managed := []string{n.listed(0), n.listed(1), n.listed(2), n.listed(3)}
		n.wantOpen(n.deviceJob(n.probe()).allocate(managed, managed[1], managed[2]).run().Must(t), "gpu1", "fpga0")
	})
}

func TestReportedMIGInstancesAreIsolated(t *testing.T) {
	testrig.EachMode(t, func(t *testing.T) {
		n, probe, only := migNode(t)
		managed := []string{gpuWithMinor(12), gpuWithMinor(21)}
		first := n.deviceJob(probe+untilReleased).without("gpu", "21").allocate(managed, managed[0])
		testrig.CheckVerdicts(t, first.start().Output(), only(12))
		testrig.CheckVerdicts(t, n.deviceJob(probe).allocate(managed, managed[1]).run().Must(t), only(21))
		testrig.CheckVerdicts(t, n.deviceJob(probe).allocate(managed).run().Must(t), only(0))
	})
}

func TestAReportThatCannotBeTrustedFailsTheLaunch(t *testing.T) {
	testrig.Isolated(t, testrig.CurrentMode(), func(t *testing.T) {
		n := newDeviceNode(t, 1, 0)
		private := n.locals[0] + "/nmPrivate"
		rewrite := func(j *job, old, replacement string) {
			n.write(j.allocationFile(), strings.Replace(testrig.ReadFile(t, j.allocationFile()), old, replacement, 1), yarn)
		}
		for phrase, spoil := range map[string]func(j *job){
			"must be owned by the NodeManager": func(j *job) {
				testrig.Check(t, os.Chmod(n.write(j.allocationFile(), testrig.ReadFile(t, j.allocationFile()), alice), 0o644))
			},
			"not writable by group or others": func(*job) { n.mkdir(private, yarn, 0o777) },
			"is not in nmPrivate/": func(j *job) {
				testrig.Check(t, os.Rename(filepath.Dir(j.script), private+"/elsewhere"))
				j.script = private + "/elsewhere/launch_container.sh"
			},
			"symbolic link": func(j *job) {
				n.link(n.private("target", testrig.ReadFile(t, j.allocationFile())), j.allocationFile(), yarn)
			},
			"is for the container":  func(j *job) { rewrite(j, j.id, j.id+"0") },
			"larger than the limit": func(j *job) { rewrite(j, "{", strings.Repeat(" ", 1<<20)+"{") },
			"malformed":             func(j *job) { rewrite(j, "{", "") },
			"version 2":             func(j *job) { rewrite(j, `"version":1`, `"version":2`) },
		} {
			n.mkdir(private, yarn, 0o700)
			j := n.deviceJob("echo ran").without("gpu", "").allocate([]string{n.listed(0)}, n.listed(0))
			spoil(j)
			result := j.run()
			wantExit(t, result, 27, "accelgate-devices.json", phrase)
			wantText(t, "the output", said(result.Stdout), "")
		}
		n.host.CheckNoLeases(t)
	})
}

// This is what happens when the Java class and its device plugin are removed under a running job.
func TestAReportedDeviceIsNotGivenToASecondJob(t *testing.T) {
	testrig.Isolated(t, testrig.CurrentMode(), func(t *testing.T) {
		n := newDeviceNode(t, 1, 1)
		managed := []string{n.listed(0), n.listed(1)}
		n.deviceJob(untilReleased).allocate(managed, managed...).start()
		n.site(".gpu.allowed-gpu-devices", "0:0")
		wantExit(t, n.deviceJob("").without("gpu", "").run(), 27, "another YARN job still runs on it")
		n.wantOpen(n.deviceJob(n.probe()).without("gpu", "0").without("fpga", "").run().Must(t))
	})
}

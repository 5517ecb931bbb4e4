package compat

import (
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strconv"
	"strings"
	"syscall"
	"testing"

	"golang.org/x/sys/unix"

	"accelgate/internal/testrig"
)

const (
	yarnUID, hadoopGID = 64100, 64100
	application        = "application_1700000000000_0001"
	executorCfg        = "/usr/lib/accelgate/etc/hadoop/container-executor.cfg"
)

// nodeManager calls the installed executor as YARN's NodeManager does.
type nodeManager struct {
	t                      *testing.T
	host                   *testrig.Host
	local, logs, hierarchy string
	jobs                   int
}

// newNodeManager has two GPUs with the minors 0 and 1, and two FPGAs with 2 and 3.
func newNodeManager(t *testing.T) *nodeManager {
	testrig.WriteFile(t, "/etc/passwd",
		"root:x:0:0::/root:/bin/sh\nyarn:x:64100:64100::/:/bin/sh\nalice:x:64201:64201::/:/bin/sh\n", 0o644)
	testrig.WriteFile(t, "/etc/group", "root:x:0:\nhadoop:x:64100:\nalice:x:64201:\n", 0o644)
	testrig.WriteFile(t, "/etc/nsswitch.conf", "passwd: files\ngroup: files\n", 0o644)
	dir, cgroup := testrig.Dir(t), testrig.Cgroup(t)
	n := &nodeManager{t: t, host: testrig.NewHost(t, 2, 2), local: dir + "/local", logs: dir + "/logs"}
	root, hierarchy := "/sys/fs/cgroup", cgroup+"/yarn"
	if testrig.CurrentMode() == testrig.V2 {
		root, hierarchy = root+cgroup, "yarn"
	}
	n.hierarchy = filepath.Join(root, "devices", hierarchy)
	for _, path := range []string{n.logs, n.local, n.local + "/usercache", n.local + "/nmPrivate", n.hierarchy} {
		n.mkdir(path)
	}
	testrig.WriteFile(t, executorCfg, fmt.Sprintf("yarn.nodemanager.linux-container-executor.group=hadoop\n"+
		"[gpu]\nmodule.enabled=true\n[fpga]\nmodule.enabled=true\n[cgroups]\nroot=%s\nyarn-hierarchy=%s\n", root, hierarchy), 0o400)
	return n
}

func (n *nodeManager) mkdir(path string) {
	testrig.Check(n.t, errors.Join(os.MkdirAll(path, 0o755), os.Chown(path, yarnUID, hadoopGID)))
}

func (n *nodeManager) private(name, content string) string {
	path := n.local + "/nmPrivate/" + name
	testrig.WriteFile(n.t, path, content, 0o600)
	testrig.Check(n.t, os.Chown(path, yarnUID, hadoopGID))
	return path
}

func (n *nodeManager) command(args ...string) *exec.Cmd {
	command := exec.Command(executorPath, args...)
	command.Env, command.Dir = []string{"PATH=/usr/bin:/bin"}, "/"
	command.SysProcAttr = &syscall.SysProcAttr{Credential: &syscall.Credential{Uid: yarnUID, Gid: hadoopGID}}
	return command
}

func (n *nodeManager) call(args ...string) testrig.Result {
	return testrig.Finish(n.t, n.command(args...))
}

type job struct {
	*nodeManager
	id, work, pidFile string
	prelude           string // the first line of its script
	executor          *testrig.Process
}

// allocate makes a job with its two module calls. The lists are of the minors to exclude.
func (n *nodeManager) allocate(gpus, fpgas string) *job {
	n.t.Helper()
	return n.newJob().exclude("gpu", gpus).exclude("fpga", fpgas)
}

// exclude makes the job's cgroup and calls one module.
func (j *job) exclude(kind, minors string) *job {
	j.t.Helper()
	j.mkdir(j.hierarchy + "/" + j.id)
	args := []string{"--module-" + kind, "--container_id", j.id}
	if minors != "" {
		args = append(args, "--excluded_"+kind+"s", minors)
	}
	j.call(args...).Must(j.t)
	return j
}

func (n *nodeManager) newJob() *job {
	n.jobs++
	id := fmt.Sprintf("container_e01_1700000000000_0001_01_%06d", n.jobs)
	return &job{
		nodeManager: n, id: id,
		work:    filepath.Join(n.local, "usercache/alice/appcache", application, id),
		pidFile: n.local + "/nmPrivate/" + id + ".pid",
	}
}

// launch leaves the job running, and checks which devices it can open.
func (j *job) launch(devices ...string) *job {
	j.t.Helper()
	script := "#!/bin/bash\n" + j.prelude + "\n" + strings.Join(probe(j.t, j.host), " ") +
		"\necho running; until [ -e end ]; do sleep 0.02; done; exit 3\n"
	j.executor = awaitRunning(j.t, testrig.Start(j.t, j.command("alice", "alice", "1", application, j.id, j.work,
		j.private(j.id+".sh", script), j.private(j.id+".tokens", "secret"), "--http", j.pidFile, j.local, j.logs,
		"cgroups="+j.hierarchy+"/"+j.id+"/cgroup.procs")))
	wantOpen(j.t, j.host, j.executor.Output(), devices...)
	return j
}

// end lets the job exit. An executor that cannot read the job's state only warns, so silence is checked too.
func (j *job) end() {
	j.t.Helper()
	testrig.WriteFile(j.t, j.work+"/end", "", 0o644)
	if result := j.executor.Wait(); result.Code != 3 || result.Stderr != "" || testrig.ReadFile(j.t, j.pidFile+".exitcode") != "3" {
		j.t.Errorf("want the job's exit code 3, and no warning: %s", result)
	}
	j.cleanUp()
}

// cleanUp does what the NodeManager does after a job. On cgroup v2 the executor has removed the cgroup.
func (j *job) cleanUp() {
	j.t.Helper()
	testrig.Check(j.t, errors.Join(os.Remove(j.pidFile), os.RemoveAll(j.pidFile+".exitcode")))
	if testrig.CurrentMode() == testrig.V1 {
		testrig.Check(j.t, os.Remove(j.hierarchy+"/"+j.id))
	}
	if _, err := os.Stat(j.hierarchy + "/" + j.id); err == nil {
		j.t.Errorf("the cgroup of %s is left", j.id)
	}
}

func eachNodeManager(t *testing.T, body func(t *testing.T, n *nodeManager)) {
	t.Helper()
	eachRelease(t, func(t *testing.T, old version) {
		for _, mode := range []testrig.Mode{testrig.V1, testrig.V2} {
			t.Run(string(mode), func(t *testing.T) {
				onRelease(t, mode, old, func(t *testing.T) { body(t, newNodeManager(t)) })
			})
		}
	})
}

func TestJobAllocatedByTheReleaseIsLaunchedToday(t *testing.T) {
	eachNodeManager(t, func(t *testing.T, n *nodeManager) {
		job := n.allocate("0", "3")
		upgrade(t)
		job.launch("gpu1", "fpga0")
		wantRefused(t, n.host, "gpu:2", "fpga:2")
		job.end()
		n.host.CheckNoLeases(t)
	})
}

func TestJobOfTheReleaseRunsBesideTodays(t *testing.T) {
	eachNodeManager(t, func(t *testing.T, n *nodeManager) {
		oldJob := n.allocate("1", "3").launch("gpu0", "fpga0")

		upgrade(t)
		n.call("--checksetup").Must(t)
		// The NodeManager does not exclude an FPGA that another job holds; only that job's state tells of it.
		n.allocate("0", "").launch("gpu1", "fpga1").end()
		wantRefused(t, n.host, "gpu:2", "fpga:2")
		n.call("alice", "alice", "2", testrig.ReadFile(t, oldJob.pidFile), "0").Must(t)

		// The release's executor cleans up among files that today's has written.
		newJob := n.allocate("0", "2").launch("gpu1", "fpga1")
		oldJob.end()
		wantOpen(t, n.host, runProbe(t, n.host, "gpu:1,fpga:1").Must(t), "gpu0", "fpga0")
		newJob.end()
		n.host.CheckNoLeases(t)
	})
}

func TestJobOfTheReleaseIsSignalledToday(t *testing.T) {
	eachNodeManager(t, func(t *testing.T, n *nodeManager) {
		job := n.allocate("1", "2,3").launch("gpu0")
		upgrade(t)
		n.call("alice", "alice", "2", testrig.ReadFile(t, job.pidFile), "9").Must(t)
		if result := job.executor.Wait(); result.Code != 128+9 {
			t.Errorf("want the code of SIGKILL: %s", result)
		}
		job.cleanUp()
		n.allocate("1", "2,3").launch("gpu0").end()
		n.host.CheckNoLeases(t)
	})
}

// With its executor gone, only the saved pids tell that the job still runs, and later that it has ended.
func TestJobThatOutlivedTheReleasesExecutor(t *testing.T) {
	eachNodeManager(t, func(t *testing.T, n *nodeManager) {
		testrig.Check(t, unix.Prctl(unix.PR_SET_CHILD_SUBREAPER, 1, 0, 0, 0)) // the host's init may leave a zombie for long
		orphan := n.allocate("1", "3")
		orphan.prelude = "setsid sleep 1000 &"
		orphan.launch("gpu0", "fpga0").executor.Stop(syscall.SIGKILL)

		upgrade(t)
		n.allocate("0", "").launch("gpu1", "fpga1").end()
		wantRefused(t, n.host, "gpu:2", "fpga:2")
		leader, err := strconv.Atoi(testrig.ReadFile(t, orphan.pidFile))
		testrig.Check(t, err)
		n.call("alice", "alice", "2", strconv.Itoa(leader), "9").Must(t)
		_, err = unix.Wait4(leader, nil, 0, nil)
		testrig.Check(t, err)

		// The process that the job left behind keeps its lease, until the next launch kills it.
		wantRefused(t, n.host, "gpu:2")
		n.allocate("1", "3").launch("gpu0", "fpga0").end()
		n.host.CheckNoLeases(t)
	})
}

// Each option and command in the release's usage text is called with too few and with bad arguments.
func TestExecutorExitCodes(t *testing.T) {
	eachInstalledRelease(t, func(t *testing.T, _ version) {
		n := newNodeManager(t)
		usage := n.call().Stderr
		calls := [][]string{
			{}, {"--no-such-option"}, {"alice", "alice", "99"}, {"root", "root", "5", "/"}, {"nobody-at-all", "alice", "5", "/"},
		}
		options := regexp.MustCompile(`--[a-z-]+\b`).FindAllString(usage, -1)
		numbers := regexp.MustCompile(`[( ](\d+) [a-z]`).FindAllStringSubmatch(usage, -1)
		if len(options) == 0 || len(numbers) == 0 {
			t.Fatalf("no options or commands in the release's usage text:\n%s", usage)
		}
		for _, option := range options {
			calls = append(calls, []string{option}, []string{option, n.local + "/absent"})
		}
		for _, number := range numbers {
			calls = append(calls, []string{"alice", "alice", number[1]}, []string{"alice", "alice", number[1], n.local + "/absent"})
		}
		calls = append(calls, []string{"alice", "alice", "2", strconv.Itoa(1<<22 + 1), "0"}) // above every pid

		run := func() (results []testrig.Result) {
			for _, args := range calls {
				results = append(results, n.call(args...))
			}
			policy := testrig.ReadFile(t, executorCfg)
			const features = "feature.tc.enabled=1\nfeature.terminal.enabled=1\n"
			for _, other := range []string{"not a setting\n", features + policy, policy} {
				testrig.WriteFile(t, executorCfg, other, 0o400)
				results = append(results,
					n.call("--checksetup"), n.call("--tc-read-state", "/absent"), n.call("--exec-container", "/absent"))
			}
			testrig.Check(t, syscall.Chmod(executorPath, 0o6055))
			return append(results, n.call("--checksetup"))
		}
		before := run()
		upgrade(t)
		for i, result := range run() {
			sameExit(t, before[i], result)
		}
	})
}

package yarn_test

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"accelgate/internal/testrig"
	"accelgate/internal/testrig/yarn"
)

// The subtests share a cluster, whose start costs more than any of them.
func TestJobs(t *testing.T) {
	onV1AndV2(t, func(t *testing.T) {
		n := newNode(t, 2, 2)
		n.Start(t)
		t.Run("each opens its own GPU", func(t *testing.T) { n.twoAtOnce(t, yarn.Job{GPUs: 1}, "gpu0 gpu1") })
		t.Run("each opens its own FPGA", func(t *testing.T) { n.twoAtOnce(t, yarn.Job{FPGAs: 1}, "fpga0 fpga1") })
		t.Run("asking for none is refused all", n.asksForNone)
		t.Run("several of each kind", n.asksForAll)
		t.Run("a freed device goes to the next in line", n.queues)
		t.Run("exit codes leave the node healthy", n.exitCodes)
		t.Run("a killed application leaves nothing", n.killed)
		t.Run("distributed shell", n.distributedShell)
		t.Run("NodeManager restart", n.outlivesRestart)
		t.Run("the daemons use nothing in the host's temporary directory", n.avoidsTmp)
	})
}

// The ResourceManager keeps its node attributes open, and the NodeManager maps a library that it has unpacked.
func (n node) avoidsTmp(t *testing.T) {
	for _, pid := range n.Pids() {
		open := testrig.Run(t, "ls", "-l", fmt.Sprintf("/proc/%d/fd", pid)).Stdout
		for line := range strings.Lines(open + testrig.ReadFile(t, fmt.Sprintf("/proc/%d/maps", pid))) {
			if strings.Contains(line, " /tmp/") && !strings.Contains(line, " /tmp/#") { // the rig's unnamed file for stdout
				t.Errorf("a daemon uses %s", line)
			}
		}
		if !strings.Contains(open, n.Dir) {
			t.Errorf("no file of the cluster's among:\n%s", open)
		}
	}
}

func (n node) twoAtOnce(t *testing.T, job yarn.Job, want string) {
	job.Script = "echo user: $(id -un)"
	first, second := n.hold(t, job), n.hold(t, job)
	equal(t, "the two jobs' devices", sorted(first.devices, second.devices), want)
	for _, h := range []holder{first, second} {
		equal(t, "the user", testrig.Verdicts(h.Log("stdout"))["user"], yarn.Runner)
		equal(t, "accelgate status", n.leased(t, h.Container), h.devices)
	}
	first.finish(t)
	second.finish(t)
	n.host.CheckNoLeases(t)
}

func (n node) asksForNone(t *testing.T) {
	job := n.Submit(t, yarn.Job{Script: n.probe(t) + "; echo path: $PATH"})
	output := job.Wait(t).Must(t)
	equal(t, "the devices", n.checkOpened(t, job.Container, output), "")
	if path := testrig.Verdicts(output)["path"]; path == "" || strings.Contains(path, yarn.Shims) {
		t.Errorf("want a PATH without the shims, got %q", path)
	}
}

func (n node) asksForAll(t *testing.T) {
	h := n.hold(t, yarn.Job{GPUs: 2, FPGAs: 2})
	equal(t, "the devices", h.devices, "fpga0,fpga1,gpu0,gpu1")
	equal(t, "accelgate status", n.leased(t, h.Container), h.devices)
	h.finish(t)
}

// Ten jobs contend for two devices of each kind, so starts and ends overlap.
func (n node) queues(t *testing.T) {
	counts := []int{1, 1, 1, 1, 1, 1, 2, 1, 1, 2}
	var jobs []*yarn.Application
	for _, count := range counts {
		jobs = append(jobs, n.Submit(t, yarn.Job{GPUs: count, FPGAs: count, Script: n.probe(t)}))
	}
	for i, job := range jobs {
		opened := n.checkOpened(t, job.Container, job.Wait(t).Must(t))
		if strings.Count(opened, "gpu") != counts[i] || strings.Count(opened, "fpga") != counts[i] {
			t.Errorf("%s opened %q, want %d of each kind", job.Container, opened, counts[i])
		}
	}
}

// From the executor itself, 22 and 24 mean that the node is misconfigured.
func (n node) exitCodes(t *testing.T) {
	for script, want := range map[string]int{"exit 0": 0, "exit 42": 42, "kill -SEGV $$": 139, "exit 22": 1, "exit 24": 1} {
		equal(t, script, n.Run(t, yarn.Job{Script: script}).Code, want)
	}
	equal(t, "a later job's exit code", n.Run(t, yarn.Job{Script: "true"}).Code, 0)
	equal(t, "the node's state", n.Node(t).State, "RUNNING")
}

func (n node) killed(t *testing.T) {
	h := n.hold(t, yarn.Job{GPUs: 1, FPGAs: 1, Script: `
		mkdir -p locked/inner && touch locked/inner/file && chmod 0 locked/inner locked
		(trap '' TERM; sleep 1000) &
		setsid sleep 1000 &
		echo work: $PWD`})
	traces := func() []string {
		found := processesOf(t, h.Container)
		for _, path := range []string{
			testrig.Verdicts(h.Log("stdout"))["work"],
			filepath.Join(n.LocalDir, "usercache", yarn.Tenant, "appcache", h.ID),
			filepath.Join(n.LocalDir, "nmPrivate", h.ID),
			filepath.Join(n.CgroupDir, h.Container),
		} {
			if _, err := os.Lstat(path); err == nil {
				found = append(found, path)
			}
		}
		return found
	}
	left := traces()
	if len(left) < 8 {
		t.Fatalf("want the executor, three of the job's processes and four directories, found %q", left)
	}
	defer func() { equal(t, "what is left", strings.Join(left, "\n"), "") }()
	h.Kill(t)
	testrig.Eventually(t, "the job's traces to go", func() bool { left = traces(); return len(left) == 0 })
	n.host.CheckNoLeases(t)
}

// processesOf lists those with the container's id in their arguments or environment.
func processesOf(t *testing.T, container string) []string {
	processes, err := filepath.Glob("/proc/[0-9]*")
	testrig.Check(t, err)
	var found []string
	for _, process := range processes {
		arguments, _ := os.ReadFile(process + "/cmdline") // it may have just ended
		environment, _ := os.ReadFile(process + "/environ")
		if strings.Contains(string(arguments)+string(environment), container) {
			found = append(found, fmt.Sprintf("%s %q", process, arguments))
		}
	}
	return found
}

// Hadoop's own application goes through the localizer, and has a master that asks for containers.
func (n node) distributedShell(t *testing.T) {
	if strings.HasPrefix(n.Version, "3.3.") {
		t.Skip("this NodeManager cannot start the master of a newer distributed shell")
	}
	meeting := testrig.Dir(t)
	testrig.Check(t, os.Chmod(meeting, 0o777))
	testrig.WriteFile(t, meeting+"/job.sh", fmt.Sprintf(`cd %s; %s >$CONTAINER_ID.out; chmod 644 $CONTAINER_ID.out
		until [ $(ls *.out | wc -l) = 2 ]; do sleep 0.1; done`, meeting, n.probe(t)), 0o755)
	jars, err := filepath.Glob(yarn.Jars("shell") + "distributedshell*")
	testrig.Check(t, err)
	testrig.Finish(t, n.Java(t, yarn.Runner, yarn.Jars("shell"), "org.apache.hadoop.yarn.applications.distributedshell.Client",
		"-jar", jars[0], "-shell_command", "bash "+meeting+"/job.sh", "-num_containers", "2",
		"-master_memory", "256", "-container_resources", "memory-mb=128,vcores=1,yarn.io/gpu=1")).Must(t)

	outputs, err := filepath.Glob(meeting + "/*.out")
	testrig.Check(t, err)
	var opened []string
	for _, output := range outputs {
		opened = append(opened, n.checkOpened(t, strings.TrimSuffix(filepath.Base(output), ".out"), testrig.ReadFile(t, output)))
	}
	equal(t, "the two containers' devices", sorted(opened...), "gpu0 gpu1")
}

func (n node) outlivesRestart(t *testing.T) {
	kept, ending := n.hold(t, yarn.Job{GPUs: 1, FPGAs: 1}), n.hold(t, yarn.Job{GPUs: 1, FPGAs: 1})
	n.KillNodeManager()
	ending.Release(t)
	testrig.Eventually(t, "a job to end with no NodeManager", func() bool { return len(processesOf(t, ending.Container)) == 0 })
	equal(t, "accelgate status", n.leased(t, kept.Container), kept.devices)
	n.restartNodeManager(t)
	equal(t, "the exit code of the job that ended meanwhile", ending.Wait(t).Code, heldCode)

	next := n.hold(t, yarn.Job{GPUs: 1, FPGAs: 1})
	equal(t, "the next job's devices", next.devices, ending.devices)
	kept.finish(t)
	next.finish(t)
	n.host.CheckNoLeases(t)
	n.AwaitFreed(t)
}

// With limit-users off, the NodeManager sends what it sends under Kerberos.
func TestJobsRunAsTheirSubmitter(t *testing.T) {
	testrig.Isolated(t, testrig.V2, func(t *testing.T) {
		n := newNode(t, 2, 0)
		n.Set(t, yarn.Site, yarn.LinuxExecutor+"nonsecure-mode.limit-users", "false")
		n.Start(t)
		input := testrig.Dir(t) + "/input"
		testrig.WriteFile(t, input, "localized", 0o644)

		const identity = "echo user: $(id -un); echo groups: $(id -Gn); "
		first := n.hold(t, yarn.Job{GPUs: 1, Files: []string{input}, Script: identity + "echo input: $(cat input); echo work: $PWD"})
		firstSaw := testrig.Verdicts(first.Log("stdout"))
		peek := "echo peek: $(ls " + firstSaw["work"] + " 2>&1)"
		second := n.hold(t, yarn.Job{GPUs: 1, User: yarn.OtherTenant, Script: identity + peek})
		secondSaw := testrig.Verdicts(second.Log("stdout"))

		equal(t, "the two jobs' devices", sorted(first.devices, second.devices), "gpu0 gpu1")
		equal(t, "the first user", firstSaw["user"], yarn.Tenant)
		equal(t, "the first's groups", firstSaw["groups"], yarn.Tenant+" "+yarn.ExtraGroup)
		equal(t, "the localized file", firstSaw["input"], "localized")
		equal(t, "the second user", secondSaw["user"], yarn.OtherTenant)
		equal(t, "the second's groups", secondSaw["groups"], yarn.OtherTenant)
		if !strings.HasSuffix(secondSaw["peek"], "Permission denied") {
			t.Errorf("one tenant listed the other's work directory: %s", secondSaw["peek"])
		}
		first.finish(t)
		second.finish(t)

		for _, user := range []string{"root", yarn.Daemons} {
			n.Run(t, yarn.Job{User: user, Script: "true"}).MustFail(t, user)
		}
		equal(t, "the node's state", n.Node(t).State, "RUNNING")
	})
}

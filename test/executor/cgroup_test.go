package executor_test

import (
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"golang.org/x/sys/unix"

	"accelgate/internal/testrig"
)

// deviceNode is a node whose NodeManager has a device hierarchy.
type deviceNode struct {
	*node
	host      *testrig.Host
	top       string // the directory of a cgroup that is the test's own
	hierarchy string
	cgroups   string // the [cgroups] section
}

// onEachCgroupVersion gives body that many fake devices, an inventory of them, and every module.
func onEachCgroupVersion(t *testing.T, gpus, fpgas int, body func(t *testing.T, n *deviceNode)) {
	t.Helper()
	for _, mode := range []testrig.Mode{testrig.V1, testrig.V2} {
		t.Run(string(mode), func(t *testing.T) {
			testrig.Isolated(t, mode, func(t *testing.T) { body(t, newDeviceNode(t, gpus, fpgas)) })
		})
	}
}

func newDeviceNode(t *testing.T, gpus, fpgas int) *deviceNode {
	n := &deviceNode{node: newNode(t), host: testrig.NewHost(t, gpus, fpgas)}
	testrig.Check(t, os.Symlink(testrig.Program(t, "accelgate"), n.dir+"/bin/accelgate"))
	own := testrig.Cgroup(t)
	root, hierarchy := "/sys/fs/cgroup", own+"/yarn"
	n.top = root + "/devices" + own
	if testrig.CurrentMode() == testrig.V2 {
		root, hierarchy = root+own, "yarn"
		n.top = root
	}
	n.hierarchy = n.mkdir(filepath.Join(root, "devices", hierarchy), yarn, 0o755)
	n.cgroups = fmt.Sprintf("[cgroups]\nroot=%s\nyarn-hierarchy=%s\n", root, hierarchy)
	n.configure("")
	return n
}

func (n *deviceNode) configure(lines string) {
	n.node.configure(lines + "\n[gpu]\nmodule.enabled=TRUE\n[fpga]\nmodule.enabled=true\n[devices]\nmodule.enabled=true\n" + n.cgroups)
}

// probe is a line of script that tries every device.
func (n *deviceNode) probe(more ...string) string {
	command := testrig.Probe(n.t)
	for _, device := range n.host.Devices {
		command += " " + device.Path
	}
	return command + " " + strings.Join(more, " ")
}

// deviceJob is a job with its cgroup made, as the NodeManager makes it.
func (n *deviceNode) deviceJob(script string) *job {
	j := n.job(script)
	j.resource = "cgroups=" + n.mkdir(n.cgroupOf(j), yarn, 0o755) + "/cgroup.procs"
	return j
}

func (n *deviceNode) cgroupOf(j *job) string { return n.hierarchy + "/" + j.id }

// wantTidy ends a job as the NodeManager does, which can remove only an empty cgroup, and only on v1.
func (n *deviceNode) wantTidy(j *job) {
	n.t.Helper()
	if testrig.CurrentMode() == testrig.V1 {
		testrig.Check(n.t, os.Remove(n.cgroupOf(j)))
	}
	wantGone(n.t, n.cgroupOf(j))
}

func (j *job) moduleArgs(kind, excluded string) []string {
	args := []string{"--module-" + kind, "--container_id", j.id}
	if excluded != "" {
		args = append(args, "--excluded_"+strings.TrimSuffix(kind, "s")+"s", excluded)
	}
	return args
}

func (j *job) without(kind, excluded string) *job {
	j.n.t.Helper()
	wantExit(j.n.t, j.n.call(j.moduleArgs(kind, excluded)...), 0)
	return j
}

// wantOpen holds a probe's output to this: the named devices open, and the kernel refuses all others.
func (n *deviceNode) wantOpen(output string, names ...string) {
	n.t.Helper()
	want := map[string]string{}
	for _, device := range n.host.Devices {
		want[device.Path] = "refused"
		if slices.Contains(names, device.Name()) {
			want[device.Path] = "open"
		}
	}
	testrig.CheckVerdicts(n.t, output, want)
}

func TestJobJoinsEveryCgroupWithAllItsThreads(t *testing.T) {
	testrig.Isolated(t, testrig.V1, func(t *testing.T) {
		n, own := newNode(t), testrig.Cgroup(t)
		for range 10 { // "tasks" moves one thread, which need not be the one that runs the job
			j := n.job("cat /proc/self/cgroup")
			j.resource = "cgroups=none%" + n.mkdir("/sys/fs/cgroup/freezer"+own, yarn, 0o755) + "/tasks%" +
				n.mkdir("/sys/fs/cgroup/devices"+own, yarn, 0o755) + "/cgroup.procs"
			if output := j.run().Must(t); !strings.Contains(output, ":freezer:"+own+"\n") || !strings.Contains(output, ":devices:"+own+"\n") {
				t.Fatalf("the job is in\n%s", output)
			}
		}
	})
}

func TestMountCgroups(t *testing.T) {
	testrig.Isolated(t, testrig.V1, func(t *testing.T) {
		n, own := newNode(t), testrig.Cgroup(t)
		n.configure("feature.mount-cgroup.enabled=true\n[cgroups]\nroot=" + n.dir + "/cgroups\n")
		point := n.mkdir(n.dir+"/cgroups/freezer", 0, 0o755)
		mount := func(hierarchy, pair string) testrig.Result { return n.call("--mount-cgroups", hierarchy, pair) }

		for _, hierarchy := range []string{"", "/", ".", own + "/.."} {
			wantExit(t, mount(hierarchy, "freezer="+point), 3, "hierarchy")
		}
		wantExit(t, mount(own, "none,name="+point), 3, "controllers")
		wantExit(t, mount(own, "freezer="+n.dir+"/cgroups"), 3, "not empty")
		n.link(point, n.locals[0]+"/link", yarn)
		wantExit(t, mount(own, "freezer="+n.locals[0]+"/link"), 3, "symbolic link")
		n.mkdir("/sys/fs/cgroup/freezer"+own, 0, 0o755)
		wantExit(t, mount(own, "freezer="+point), 3, "belongs to uid 0")
		wantEmpty(t, point)

		wantExit(t, mount(own+"/yarn", "freezer="+point), 0)
		defer func() { testrig.Check(t, unix.Unmount(point, 0)) }()
		wantOwner(t, point+own+"/yarn", yarn, hadoop, 0o750)
		wantOwner(t, point+own+"/yarn/tasks", yarn, hadoop, 0o644)
		testrig.Finish(t, asYarn("/bin/mkdir", point+own+"/yarn/container")).Must(t)
	})
}

package yarncontainers

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"syscall"
	"testing"

	"github.com/moby/sys/mountinfo"

	"accelgate/internal/testrig"
	"accelgate/internal/testrig/yarn"
)

const (
	app   = "application_1700000000000_0001"
	image = "trusted/job"

	exitDocker, exitOff, exitRuncSetup, exitRuncRun = 29, 32, 76, 77
)

// node is an installed executor that lets both kinds of container run. Its cluster is started only by some tests.
type node struct {
	*yarn.Cluster
	host    *testrig.Host
	docker  testrig.Docker
	rootfs  string
	runRoot string
	jobs    int
}

func newNode(t *testing.T, host *testrig.Host) *node {
	t.Helper()
	n := &node{Cluster: yarn.New(t, host), host: host, rootfs: jobRoot(t), runRoot: testrig.Dir(t) + "/run: root,1"}
	for _, section := range []string{"docker", "runc"} {
		n.SetExecutor(t, section, "module.enabled", "true")
		n.SetExecutor(t, section, section+".binary", testrig.Tool(t, section))
		n.SetExecutor(t, section, section+".allowed.rw-mounts", n.LocalDir+","+n.LogDir)
		n.SetExecutor(t, section, section+".allowed.ro-mounts", host.NodeDir)
	}
	n.SetExecutor(t, "runc", "runc.run-root", n.runRoot)
	n.SetExecutor(t, "docker", "docker.trusted.registries", "trusted")
	n.SetExecutor(t, "docker", "docker.allowed.networks", "host")
	n.SetExecutor(t, "docker", "docker.allowed.runtimes", "nvidia")
	return n
}

func (n *node) startDocker(t *testing.T, changes ...string) {
	t.Helper()
	n.docker = testrig.StartConfiguredDocker(t, "--default-runtime", "accelgate")
	n.docker.Import(t, image, n.rootfs, changes...)
}

// set changes one key of the policy until the test ends.
func (n *node) set(t *testing.T, section, key, value string) {
	t.Helper()
	before := regexp.MustCompile(`(?m)^\[` + section + `\]\n(?:.+\n)*?` + regexp.QuoteMeta(key) + `=(.*)`).
		FindStringSubmatch(testrig.ReadFile(t, yarn.ConfDir+"/container-executor.cfg"))
	n.SetExecutor(t, section, key, value)
	t.Cleanup(func() { n.SetExecutor(t, section, key, append(before, "", "")[1]) })
}

// jobRoot has what YARN's launch script needs.
func jobRoot(t *testing.T) string {
	t.Helper()
	root := testrig.Busybox(t)
	for _, program := range []string{"/bin/bash", "/usr/bin/find"} {
		addProgram(t, root, program)
	}
	return root
}

func addProgram(t *testing.T, root, program string) {
	t.Helper()
	inside := root + "/bin/" + filepath.Base(program)
	testrig.Check(t, os.RemoveAll(inside))
	testrig.CopyFile(t, program, inside)
	for _, library := range regexp.MustCompile(`/\S+`).FindAllString(testrig.Run(t, "ldd", program).Must(t), -1) {
		testrig.CopyFile(t, library, root+library)
	}
}

func asNodeManager(program string, args ...string) *exec.Cmd {
	command := exec.Command(program, args...)
	id := uint32(yarn.ID(yarn.Daemons))
	command.Dir, command.SysProcAttr = "/", &syscall.SysProcAttr{Credential: &syscall.Credential{Uid: id, Gid: id}}
	return command
}

func call(t *testing.T, args ...string) testrig.Result {
	t.Helper()
	return testrig.Finish(t, asNodeManager(yarn.Executor, args...))
}

// private writes a file of the NodeManager's.
func (n *node) private(t *testing.T, name, content string) string {
	t.Helper()
	path := filepath.Join(n.LocalDir, "nmPrivate", name)
	testrig.WriteFile(t, path, content, 0o600)
	give(t, yarn.Daemons, path, filepath.Dir(path))
	return path
}

func give(t *testing.T, account string, paths ...string) {
	t.Helper()
	for _, path := range paths {
		testrig.Check(t, os.Lchown(path, yarn.ID(account), yarn.ID(account)))
	}
}

// job is what both kinds of launch have.
type job struct {
	*node
	id, appDir, work, logs, script, tokens, pidFile string
}

// hold is a line of script that waits for release.
const hold = "echo running; until [ -e release ]; do sleep 0.05; done"

// newJob's script prints to the log "stdout".
func (n *node) newJob(t *testing.T, script string) job {
	t.Helper()
	n.jobs++
	j := job{node: n, id: fmt.Sprintf("container_e01_1700000000000_0001_01_%06d", n.jobs)}
	j.appDir = filepath.Join(n.LocalDir, "usercache", yarn.Tenant, "appcache", app)
	j.work, j.logs = filepath.Join(j.appDir, j.id), filepath.Join(n.LogDir, app, j.id)
	j.script = n.private(t, j.id+".sh", fmt.Sprintf("exec >%s/stdout 2>&1\n%s\n", j.logs, script))
	j.tokens, j.pidFile = n.private(t, j.id+".tokens", "secret"), filepath.Dir(j.script)+"/"+j.id+".pid"
	return j
}

func (j job) log(name string) string {
	text, _ := os.ReadFile(filepath.Join(j.logs, name))
	return string(text)
}

// startHeld returns when a script has come to hold.
func (j job) startHeld(t *testing.T, command *exec.Cmd) *testrig.Process {
	t.Helper()
	process := testrig.Start(t, command)
	testrig.Eventually(t, "the job to run", func() bool {
		return process.Ended() || strings.Contains(j.log("stdout"), "running\n") && exists(j.pidFile)
	})
	if process.Ended() {
		t.Fatal(process.Wait(), j.log("stdout"))
	}
	return process
}

func (j job) release(t *testing.T) { testrig.WriteFile(t, j.work+"/release", "", 0o644) }

// allocateFPGA calls the module as the NodeManager does, after making the container's cgroup.
func (j job) allocateFPGA(t *testing.T, index int) {
	t.Helper()
	var excluded []string
	for _, device := range j.host.Devices {
		if device.Kind == "fpga" && device.Index != index {
			excluded = append(excluded, fmt.Sprint(device.Minor))
		}
	}
	testrig.Finish(t, asNodeManager("/bin/mkdir", "-p", filepath.Join(j.CgroupDir, j.id))).Must(t)
	call(t, "--module-fpga", "--container_id", j.id, "--excluded_fpgas", strings.Join(excluded, ",")).Must(t)
}

// probeScript tries each device by its own path, and by the host's node, which needs a mount of NodeDir on /host.
func (n *node) probeScript() string {
	script := "probe"
	for _, device := range n.host.Devices {
		script += " " + device.Inside() + " /host/" + device.Name()
	}
	return script
}

// checkProbe wants the named devices to open, and the kernel to refuse all others.
func (n *node) checkProbe(t *testing.T, output string, granted ...string) {
	t.Helper()
	want := map[string]string{}
	for _, device := range n.host.Devices {
		want[device.Inside()], want["/host/"+device.Name()] = "absent", "refused"
	}
	for _, name := range granted {
		want["/dev/"+name], want["/host/"+name] = "open", "open"
	}
	testrig.CheckVerdicts(t, output, want)
}

// leftovers lists the executor's mounts, and the loop devices of this node's files.
func (n *node) leftovers(t *testing.T) (left []string) {
	t.Helper()
	for _, dir := range []string{n.runRoot, n.host.StateDir} {
		mounts, err := mountinfo.GetMounts(mountinfo.PrefixFilter(dir))
		testrig.Check(t, err)
		for _, mount := range mounts {
			left = append(left, mount.Mountpoint)
		}
	}
	loops, err := filepath.Glob("/sys/block/loop*/loop/backing_file")
	testrig.Check(t, err)
	for _, loop := range loops {
		if file, _ := os.ReadFile(loop); strings.Contains(string(file), n.Dir) {
			left = append(left, loop)
		}
	}
	return left
}

func (n *node) awaitNothingLeft(t *testing.T) {
	t.Helper()
	testrig.Eventually(t, "mounts and loop devices to go", func() bool { return len(n.leftovers(t)) == 0 })
}

func exists(path string) bool {
	_, err := os.Lstat(path)
	return err == nil
}

func wantExit(t *testing.T, result testrig.Result, code int, phrases ...string) {
	t.Helper()
	if result.Code != code {
		t.Fatalf("want exit %d: %s", code, result)
	}
	wantIn(t, result.Stderr, phrases...)
}

func wantIn(t *testing.T, text string, phrases ...string) {
	t.Helper()
	for _, phrase := range phrases {
		if !strings.Contains(text, phrase) {
			t.Errorf("want %q in:\n%s", phrase, text)
		}
	}
}

func wantText(t *testing.T, got, want string) {
	t.Helper()
	if got = strings.TrimSpace(got); got != want {
		t.Errorf("got %q, want %q", got, want)
	}
}

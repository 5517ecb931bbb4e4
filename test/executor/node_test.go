// Package executor_test calls the built container-executor as a NodeManager does:
// installed setuid, from an unprivileged account, in a mount namespace with accounts of its own.
package executor_test

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"strings"
	"syscall"
	"testing"

	"accelgate/internal/testrig"
)

const (
	yarn, hadoop = 64100, 64100
	alice, bob   = 64201, 64202
	lab          = 64300

	app = "application_1700000000000_0001"

	groupKey = "yarn.nodemanager.linux-container-executor.group=hadoop\n"

	passwd = `root:x:0:0::/root:/bin/sh
toor:x:0:0::/root:/bin/sh
service:x:400:400::/:/bin/sh
yarn:x:64100:64100::/:/bin/sh
hdfs:x:64101:64100::/:/bin/sh
alice:x:64201:64201::/:/bin/sh
bob:x:64202:64202::/:/bin/sh
minusone:x:4294967295:64202::/:/bin/sh
`
	groups = "root:x:0:\nhadoop:x:64100:\nalice:x:64201:\nbob:x:64202:\nlab:x:64300:alice\n"
)

// node is one installation, with two local and two log disks.
type node struct {
	t            *testing.T
	dir, program string
	cfg          string
	locals, logs []string
	jobs         int
}

func onNode(t *testing.T, body func(t *testing.T, n *node)) {
	t.Helper()
	testrig.Isolated(t, testrig.CurrentMode(), func(t *testing.T) { body(t, newNode(t)) })
}

// newNode has only the setuid program and a container-executor.cfg: no config.toml, no accelgate.
func newNode(t *testing.T) *node {
	t.Helper()
	testrig.WriteFile(t, "/etc/passwd", passwd, 0o644)
	testrig.WriteFile(t, "/etc/group", groups, 0o644)
	testrig.WriteFile(t, "/etc/nsswitch.conf", "passwd: files\ngroup: files\n", 0o644)
	testrig.Check(t, errors.Join(os.RemoveAll("/etc/accelgate"), os.RemoveAll("/etc/hadoop")))
	dir := testrig.Dir(t)
	n := &node{t: t, dir: dir, program: dir + "/bin/container-executor", cfg: dir + "/etc/hadoop/container-executor.cfg"}
	testrig.CopyFile(t, testrig.Program(t, "container-executor"), n.program)
	n.install(hadoop, 0o6050)
	n.configure("")
	for _, disk := range []string{dir + "/disk 0", dir + "/disk1"} {
		n.locals, n.logs = append(n.locals, disk+"/local"), append(n.logs, disk+"/logs")
		n.mkdir(disk+"/logs", yarn, 0o755)
		n.mkdir(disk+"/local", yarn, 0o755)
		n.mkdir(disk+"/local/usercache", yarn, 0o755)
		n.mkdir(disk+"/local/nmPrivate", yarn, 0o700)
	}
	return n
}

func (n *node) install(gid int, mode uint32) {
	testrig.Check(n.t, errors.Join(os.Chown(n.program, 0, gid), syscall.Chmod(n.program, mode)))
}

func (n *node) configure(lines string) { testrig.WriteFile(n.t, n.cfg, groupKey+lines, 0o400) }

func (n *node) mkdir(path string, owner int, mode os.FileMode) string {
	testrig.Check(n.t, errors.Join(os.MkdirAll(path, 0o755), os.Chown(path, owner, owner), os.Chmod(path, mode)))
	return path
}

func (n *node) write(path, content string, owner int) string {
	testrig.WriteFile(n.t, path, content, 0o600)
	testrig.Check(n.t, os.Chown(path, owner, owner))
	return path
}

func (n *node) link(target, path string, owner int) {
	testrig.Check(n.t, errors.Join(os.RemoveAll(path), os.Symlink(target, path), os.Lchown(path, owner, owner)))
}

// private writes a file that only the NodeManager can read.
func (n *node) private(name, content string) string {
	return n.write(n.locals[0]+"/nmPrivate/"+name, content, yarn)
}

func asYarn(argv ...string) *exec.Cmd {
	command := exec.Command(argv[0], argv[1:]...)
	command.Env, command.Dir = []string{"PATH=/usr/bin:/bin"}, "/"
	command.SysProcAttr = &syscall.SysProcAttr{Credential: &syscall.Credential{Uid: yarn, Gid: hadoop}}
	return command
}

func (n *node) command(args ...string) *exec.Cmd {
	return asYarn(append([]string{n.program}, args...)...)
}

// after runs the executor from a shell that first does prelude.
func (n *node) after(prelude string, args ...string) *exec.Cmd {
	return asYarn(append([]string{"/bin/bash", "-c", prelude + `; exec "$@"`, "bash", n.program}, args...)...)
}

func (n *node) call(args ...string) testrig.Result { return testrig.Finish(n.t, n.command(args...)) }

// job is the arguments of a launch, in the newest shape.
type job struct {
	n                                       *node
	runAs, user, app, id                    string
	work, script, tokens, pidFile, resource string
	scheme, traffic                         []string
}

func (n *node) job(script string) *job {
	n.jobs++
	id := fmt.Sprintf("container_e01_1700000000000_0001_01_%06d", n.jobs)
	return &job{
		n: n, runAs: "alice", user: "alice", app: app, id: id,
		work:    filepath.Join(n.locals[0], "usercache/alice/appcache", app, id),
		script:  n.private(id+".sh", "#!/bin/bash\n"+script+"\n"),
		tokens:  n.private(id+".tokens", "secret"),
		pidFile: n.locals[0] + "/nmPrivate/" + id + ".pid", resource: "cgroups=none", scheme: []string{"--http"},
	}
}

// untilReleased is the end of a script that keeps its job running.
const untilReleased = "\necho running; until [ -e release ]; do sleep 0.02; done\n"

func (j *job) args() []string {
	args := append([]string{j.runAs, j.user, "1", j.app, j.id, j.work, j.script, j.tokens}, j.scheme...)
	args = append(args, j.pidFile, strings.Join(j.n.locals, "%"), strings.Join(j.n.logs, "%"), j.resource)
	return append(args, j.traffic...)
}

func (j *job) run() testrig.Result { return j.n.call(j.args()...) }

// start returns when a script that ends in untilReleased has got there.
func (j *job) start() *testrig.Process { return j.startBy(j.n.command(j.args()...)) }

func (j *job) startBy(command *exec.Cmd) *testrig.Process {
	return j.await(testrig.Start(j.n.t, command))
}

func (j *job) await(process *testrig.Process) *testrig.Process {
	t := j.n.t
	t.Helper()
	testrig.Eventually(t, "the job to run", func() bool { return strings.Contains(process.Output(), "running\n") || process.Ended() })
	if process.Ended() {
		t.Fatal(process.Wait())
	}
	t.Cleanup(func() {
		if !process.Ended() {
			j.release()
			process.Wait()
		}
	})
	return process
}

func (j *job) release() { testrig.WriteFile(j.n.t, j.work+"/release", "", 0o644) }

func (j *job) pid() int {
	pid, err := strconv.Atoi(testrig.ReadFile(j.n.t, j.pidFile))
	testrig.Check(j.n.t, err)
	return pid
}

func (j *job) exitCode() string { return testrig.ReadFile(j.n.t, j.pidFile+".exitcode") }

// said is what a call printed, as the NodeManager reads it.
func said(stdout string) string {
	var kept strings.Builder
	for line := range strings.Lines(stdout) {
		if !strings.HasPrefix(line, "main :") {
			kept.WriteString(line)
		}
	}
	return kept.String()
}

func wantExit(t *testing.T, result testrig.Result, code int, phrases ...string) {
	t.Helper()
	if result.Code != code {
		t.Fatalf("want exit %d: %s", code, result)
	}
	for _, phrase := range phrases {
		if !strings.Contains(result.Stderr, phrase) {
			t.Fatalf("want %q on stderr: %s", phrase, result)
		}
	}
}

func wantText(t *testing.T, what, got, want string) {
	t.Helper()
	if got != want {
		t.Errorf("%s is %q, want %q", what, got, want)
	}
}

func wantOwner(t *testing.T, path string, uid, gid int, mode uint32) {
	t.Helper()
	var stat syscall.Stat_t
	testrig.Check(t, syscall.Lstat(path, &stat))
	wantText(t, path, fmt.Sprintf("%d:%d %o", stat.Uid, stat.Gid, stat.Mode&0o7777), fmt.Sprintf("%d:%d %o", uid, gid, mode))
}

func exists(path string) bool {
	_, err := os.Lstat(path)
	return !errors.Is(err, fs.ErrNotExist)
}

func wantGone(t *testing.T, path string) {
	t.Helper()
	if exists(path) {
		t.Errorf("%s exists", path)
	}
}

func wantEmpty(t *testing.T, dir string) {
	t.Helper()
	if entries, err := os.ReadDir(dir); err != nil || len(entries) > 0 {
		t.Errorf("%s holds %v (%v), want nothing", dir, entries, err)
	}
}

// alive is false for a zombie too: this machine's init may be slow to reap.
func alive(pid int) bool {
	stat, err := os.ReadFile(fmt.Sprintf("/proc/%d/stat", pid))
	return err == nil && !strings.Contains(string(stat), ") Z ")
}

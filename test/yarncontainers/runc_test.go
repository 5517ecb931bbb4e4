package yarncontainers

import (
	"encoding/json"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"sync"
	"syscall"
	"testing"

	specs "github.com/opencontainers/runtime-spec/specs-go"

	"accelgate/internal/testrig"
	"accelgate/internal/testrig/yarn"
)

// runcJob has the JSON file that a NodeManager writes.
type runcJob struct {
	job
	runAs  string
	layers []string
	keep   int
	env    []string
	mounts []specs.Mount
	linux  string
}

func squash(t *testing.T, root, file string) string {
	t.Helper()
	testrig.Run(t, "mksquashfs", root, file, "-quiet", "-noappend", "-noD", "-noF", "-processors", "1").Must(t)
	return file
}

func (n *node) runcJob(t *testing.T, script string) *runcJob {
	t.Helper()
	base := n.Dir + "/base.sqsh"
	if !exists(base) {
		squash(t, n.rootfs, base)
	}
	j := &runcJob{job: n.newJob(t, script), runAs: yarn.Tenant, layers: []string{base}, env: []string{"PATH=/bin:/usr/bin"}}
	j.linux = fmt.Sprintf(`{"cgroupsPath": "/%s/runc-%s"}`, n.Hierarchy, j.id)
	return j.mount(j.work+"/private_slash_tmp", "/tmp", "rw").mount(j.logs, j.logs, "rw").mount(j.appDir, j.appDir, "rw").mount(n.host.NodeDir, "/host", "ro")
}

func (j *runcJob) mount(source, target, option string) *runcJob {
	j.mounts = append(j.mounts, specs.Mount{Type: "bind", Source: source, Destination: target, Options: []string{option, "rbind", "rprivate"}})
	return j
}

func (j *runcJob) command(t *testing.T) *exec.Cmd {
	t.Helper()
	mounts, err := json.Marshal(j.mounts)
	testrig.Check(t, err)
	env, err := json.Marshal(j.env)
	testrig.Check(t, err)
	var layers []string
	for _, layer := range j.layers {
		layers = append(layers, fmt.Sprintf(`{"mediaType": "application/vnd.squashfs", "path": %q}`, layer))
	}
	text := fmt.Sprintf(`{"version": "0.1", "runAsUser": %q, "username": %q, "containerId": %q, "applicationId": %q,
		"pidFile": %q, "containerScriptPath": %q, "containerCredentialsPath": %q, "localDirs": [%q], "logDirs": [%q],
		"layers": [%s], "reapLayerKeepCount": %d, "ociRuntimeConfig": {"mounts": %s, "linux": %s,
		"process": {"cwd": %q, "env": %s, "args": ["bash", %q]}}}`,
		j.runAs, yarn.Tenant, j.id, app, j.pidFile, j.script, j.tokens, j.LocalDir, j.LogDir,
		strings.Join(layers, ","), j.keep, mounts, j.linux, j.work, env, j.work+"/launch_container.sh")
	return asNodeManager(yarn.Executor, "--run-runc-container", j.private(t, j.id+".json", text))
}

func (j *runcJob) run(t *testing.T) testrig.Result {
	t.Helper()
	return testrig.Finish(t, j.command(t))
}

// output runs a job that must succeed.
func (j *runcJob) output(t *testing.T) string {
	t.Helper()
	if result := j.run(t); result.Code != 0 {
		t.Fatal(result, j.log("stdout"))
	}
	return j.log("stdout")
}

func (n *node) layer(t *testing.T, name, content string) string {
	t.Helper()
	root := testrig.Dir(t)
	testrig.WriteFile(t, root+"/file", content, 0o644)
	return squash(t, root, filepath.Join(n.Dir, name+".sqsh"))
}

func (n *node) mountedLayers(t *testing.T) string {
	t.Helper()
	return fmt.Sprint(strings.Count(strings.Join(n.leftovers(t), "\n"), "/layers/"))
}

func onRunc(t *testing.T, cases map[string]func(*testing.T, *node)) {
	t.Helper()
	testrig.Isolated(t, testrig.CurrentMode(), func(t *testing.T) { runCases(t, newNode(t, testrig.NewHost(t, 2, 2)), cases) })
}

func TestRuncLife(t *testing.T) {
	onRunc(t, map[string]func(*testing.T, *node){
		"a script's exit code and rights": func(t *testing.T, n *node) {
			j := n.runcJob(t, `id -u; id -G; echo "$A"; grep -E 'CapBnd|NoNewPrivs' /proc/self/status; touch /tmp/new; touch /new; exit 7`)
			j.env = append(j.env, "A=x=y #,\nz")
			wantExit(t, j.run(t), 7)
			wantText(t, j.log("stdout"), "4002\n4002 4010\nx=y #,\nz\nCapBnd:\t0000000000000000\nNoNewPrivs:\t1\ntouch: /new: Read-only file system")
			wantText(t, testrig.ReadFile(t, j.pidFile+".exitcode"), "7")
		},
		"layers stack, and stay as long as asked": func(t *testing.T, n *node) {
			lower, upper := n.layer(t, "lower", "lower"), n.layer(t, "upper", "upper")
			j := n.runcJob(t, "cat /file")
			j.layers, j.keep = append(j.layers, upper, lower, upper), 100
			wantText(t, j.output(t), "upper")
			wantText(t, n.mountedLayers(t), "3")
			held := n.runcJob(t, hold)
			held.keep = 100
			process := held.startHeld(t, held.command(t))
			for _, keep := range []string{"3", "2", "1"} {
				call(t, "--reap-runc-layer-mounts", keep).Must(t)
				wantText(t, n.mountedLayers(t), keep)
			}
			call(t, "--reap-runc-layer-mounts", "0").Must(t)
			wantText(t, n.mountedLayers(t), "1")
			held.release(t)
			process.Wait().Must(t)
			call(t, "--reap-runc-layer-mounts", "0").Must(t)
			n.awaitNothingLeft(t)
		},
		"jobs at once": func(t *testing.T, n *node) {
			var jobs sync.WaitGroup
			for range 8 {
				command := n.runcJob(t, "exit 3").command(t)
				jobs.Go(func() {
					if result := testrig.Finish(t, command); result.Code != 3 || strings.Contains(result.Stderr, "runc") {
						t.Error(result)
					}
				})
			}
			jobs.Wait()
			n.awaitNothingLeft(t)
		},
		"a killed executor": func(t *testing.T, n *node) {
			j := n.runcJob(t, hold+"; cat /bin/probe >/dev/null && echo finished")
			j.startHeld(t, j.command(t)).Stop(syscall.SIGKILL)
			call(t, "--reap-runc-layer-mounts", "0").Must(t)
			wantText(t, n.mountedLayers(t), "1")
			j.release(t)
			testrig.Eventually(t, "the reaper to clear up", func() bool {
				call(t, "--reap-runc-layer-mounts", "0").Must(t)
				return len(n.leftovers(t)) == 0
			})
			wantIn(t, j.log("stdout"), "finished")
			wantText(t, strings.Join(testrig.CgroupDirs("/"+n.Hierarchy+"/runc-"+j.id), " "), "")
		},
		"a seccomp profile": func(t *testing.T, n *node) {
			j := n.runcJob(t, "! mkdir /tmp/new")
			j.linux = strings.TrimSuffix(j.linux, "}") + `, "seccomp": {"defaultAction": "SCMP_ACT_ALLOW",
				"syscalls": [{"names": ["mkdir", "mkdirat"], "action": "SCMP_ACT_ERRNO", "comment": "no directories"}]}}`
			wantIn(t, j.output(t), "not permitted")
		},
		"the caller's descriptors keep their owner": func(t *testing.T, n *node) {
			path := n.private(t, "output", "")
			file, err := os.OpenFile(path, os.O_RDWR, 0)
			testrig.Check(t, err)
			defer file.Close()
			command := n.runcJob(t, "").command(t)
			command.Stdin, command.Stdout, command.Stderr = file, file, file
			testrig.Check(t, command.Run())
			wantText(t, testrig.Run(t, "stat", "-c", "%u", path).Must(t), fmt.Sprint(yarn.ID(yarn.Daemons)))
		},
		"bad requests": func(t *testing.T, n *node) {
			unreadable := n.layer(t, "unreadable", "")
			testrig.Check(t, os.Chmod(unreadable, 0o600))
			for phrase, bad := range map[string]struct {
				code  int
				spoil func(j *runcJob)
			}{
				"is root":           {255, func(j *runcJob) { j.runAs = "root" }},
				"linux may hold":    {exitRuncSetup, func(j *runcJob) { j.linux = `{"devices": [{"path": "/dev/gpu0"}]}` }},
				"own cgroup":        {exitRuncRun, func(j *runcJob) { j.linux = `{"cgroupsPath": "/system.slice"}` }},
				`option "suid"`:     {exitRuncRun, func(j *runcJob) { j.mount(n.LocalDir, "/x", "suid") }},
				"be a squashfs":     {exitRuncRun, func(j *runcJob) { j.layers = append(j.layers, j.script) }},
				"permission denied": {exitRuncRun, func(j *runcJob) { j.layers = append(j.layers, unreadable) }},
				`"bash"`:            {exitRuncRun, func(j *runcJob) { j.layers = []string{n.layer(t, "empty", "")} }},
			} {
				j := n.runcJob(t, "")
				bad.spoil(j)
				result := j.run(t)
				result.Stderr = strings.ReplaceAll(result.Stderr, `\"`, `"`)
				wantExit(t, result, bad.code, phrase)
				n.awaitNothingLeft(t)
			}
		},
	})
}

func runcPolicyCases() map[string]func(*testing.T, *node) {
	return map[string]func(*testing.T, *node){
		"module.enabled": func(t *testing.T, n *node) {
			n.set(t, "runc", "module.enabled", "false")
			j := n.runcJob(t, "echo ran")
			wantExit(t, j.run(t), exitOff, "feature.runc.enabled")
			wantExit(t, call(t, "--reap-runc-layer-mounts", "0"), exitOff)
			n.SetExecutor(t, "", "feature.runc.enabled", "true")
			defer n.SetExecutor(t, "", "feature.runc.enabled", "")
			wantText(t, j.output(t), "ran")
		},
		"runc.binary": func(t *testing.T, n *node) {
			binary := testrig.Dir(t) + "/runc"
			testrig.CopyFile(t, testrig.Tool(t, "runc-current"), binary)
			give(t, yarn.Daemons, binary)
			n.set(t, "runc", "runc.binary", binary)
			j := n.runcJob(t, "echo ran")
			wantExit(t, j.run(t), exitRuncSetup, "runc.binary")
			testrig.Check(t, os.Chown(binary, 0, 0))
			wantText(t, j.output(t), "ran")
		},
		"runc.run-root": func(t *testing.T, n *node) {
			n.set(t, "runc", "runc.run-root", n.LocalDir+"/run")
			j := n.runcJob(t, "echo ran")
			wantExit(t, j.run(t), exitRuncSetup, "runc.run-root")
			n.set(t, "runc", "runc.run-root", "")
			wantText(t, j.output(t), "ran")
			wantIn(t, testrig.Run(t, "stat", "-c", "%u %a", "/run/yarn-container-executor").Must(t), "0 700")
		},
		"runc.allowed.ro-mounts": func(t *testing.T, n *node) {
			dir := testrig.Dir(t) + "/a #b,c=d"
			testrig.WriteFile(t, dir+"/file", "read", 0o666)
			j := n.runcJob(t, "cat /data/file; ! touch /data/file").mount(dir, "/data", "ro")
			wantExit(t, j.run(t), exitRuncRun, "runc.allowed.ro-mounts")
			n.set(t, "runc", "runc.allowed.ro-mounts", n.host.NodeDir+","+filepath.Dir(dir))
			wantIn(t, j.output(t), "read", "Read-only")
		},
		"runc.allowed.rw-mounts": func(t *testing.T, n *node) {
			file := testrig.Dir(t) + "/file"
			testrig.WriteFile(t, file, "", 0o666)
			n.set(t, "runc", "runc.allowed.ro-mounts", "/")
			j := n.runcJob(t, "echo written >/file").mount(file, "/file", "rw")
			wantExit(t, j.run(t), exitRuncRun, "runc.allowed.rw-mounts")
			n.set(t, "runc", "runc.allowed.rw-mounts", n.Dir+","+file)
			j.output(t)
			wantText(t, testrig.ReadFile(t, file), "written")
		},
	}
}

func TestRuncPolicy(t *testing.T) { onRunc(t, runcPolicyCases()) }

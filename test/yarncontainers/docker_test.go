package yarncontainers

import (
	"fmt"
	"maps"
	"os"
	"os/exec"
	"slices"
	"strings"
	"syscall"
	"testing"

	"accelgate/internal/testrig"
	"accelgate/internal/testrig/yarn"
)

type keys map[string]string

// dockerJob has the command file that a NodeManager writes in script mode.
type dockerJob struct {
	job
	keys      keys
	variables string
}

func (n *node) dockerJob(t *testing.T, script string, changes keys) *dockerJob {
	t.Helper()
	j := &dockerJob{job: n.newJob(t, script)}
	j.keys = keys{
		"docker-command": "run", "name": j.id, "image": image, "net": "host", "detach": "true", "cap-drop": "ALL",
		"user": fmt.Sprintf("%d:%[1]d", yarn.ID(yarn.Tenant)), "workdir": j.work,
		"launch-command": "bash," + j.work + "/launch_container.sh",
	}
	maps.Copy(j.keys, changes)
	j.keys["mounts"] = fmt.Sprintf("%s:%[1]s:rw,%s:%[2]s:rw,%s:/host:ro,%s", j.logs, j.appDir, n.host.NodeDir, changes["mounts"])
	return j
}

// entryPoint makes the job run a command in place of its script.
func (j *dockerJob) entryPoint(command ...string) *dockerJob {
	maps.Copy(j.keys, keys{"use-entry-point": "true", "detach": "false", "log-dir": j.logs, "launch-command": strings.Join(command, ",")})
	delete(j.keys, "workdir")
	return j
}

func (n *node) commandFile(t *testing.T, name string, all keys) string {
	t.Helper()
	text := "[docker-command-execution]\n"
	for _, key := range slices.Sorted(maps.Keys(all)) {
		text += "  " + key + "=" + all[key] + "\n"
	}
	return n.private(t, name+".cmd", text)
}

func (j *dockerJob) command(t *testing.T) *exec.Cmd {
	t.Helper()
	if j.variables != "" {
		j.keys["environ"] = j.private(t, j.id+".env", j.variables)
	}
	return asNodeManager(yarn.Executor, yarn.Tenant, yarn.Tenant, "4", app, j.id, j.work, j.script, j.tokens, "--http",
		j.pidFile, j.LocalDir, j.LogDir, j.commandFile(t, j.id, j.keys))
}

func (j *dockerJob) run(t *testing.T) testrig.Result {
	t.Helper()
	return testrig.Finish(t, j.command(t))
}

// output runs a job that must succeed.
func (j *dockerJob) output(t *testing.T) string {
	t.Helper()
	result := j.run(t)
	output := j.log("stdout") + j.log("stdout.txt")
	if result.Code != 0 {
		t.Fatal(result, output, j.log("stderr.txt"))
	}
	return output
}

// refused wants the policy's exit code, a message with the phrases, and no container.
func (j *dockerJob) refused(t *testing.T, phrases ...string) {
	t.Helper()
	wantExit(t, j.run(t), exitDocker, phrases...)
	wantText(t, j.docker.Call(t, "ps", "--all", "--quiet", "--filter", "name="+j.id).Must(t), "")
}

func (j *dockerJob) inspect(t *testing.T, format string) string {
	t.Helper()
	return j.docker.Call(t, "inspect", "--format", format, j.id).Must(t)
}

func (n *node) runDocker(t *testing.T, all keys) testrig.Result {
	t.Helper()
	return call(t, "--run-docker", n.commandFile(t, "verb", all))
}

func onDocker(t *testing.T, cases map[string]func(*testing.T, *node)) {
	t.Helper()
	testrig.Isolated(t, testrig.CurrentMode(), func(t *testing.T) {
		n := newNode(t, testrig.NewHost(t, 2, 2))
		n.startDocker(t)
		runCases(t, n, cases)
	})
}

func runCases(t *testing.T, n *node, cases map[string]func(*testing.T, *node)) {
	t.Helper()
	for _, name := range slices.Sorted(maps.Keys(cases)) {
		t.Run(name, func(t *testing.T) { cases[name](t, n) })
	}
	n.awaitNothingLeft(t)
}

func TestDockerLife(t *testing.T) {
	onDocker(t, map[string]func(*testing.T, *node){
		"a script's exit code": func(t *testing.T, n *node) {
			j := n.dockerJob(t, "id -u; id -G; cat container_tokens; exit 7", keys{"group-add": fmt.Sprint(yarn.ID(yarn.ExtraGroup))})
			wantExit(t, j.run(t), 7)
			wantText(t, j.log("stdout"), "4002\n4002 4010\nsecret")
			wantText(t, testrig.ReadFile(t, j.pidFile+".exitcode"), "7")
			wantExit(t, n.dockerJob(t, "exit 24", nil).run(t), 1, "exited with code 24")
		},
		"an entry point's logs and text": func(t *testing.T, n *node) {
			j := n.dockerJob(t, "", nil).entryPoint("sh", "-c", `printf '%s|' "$A" "$B" "$@"; echo oops >&2; exit 3`, "sh", "--privileged", "a #b=c")
			j.variables = "A=x=y # not a comment, \"$(id)\" \nB=--privileged\n"
			wantExit(t, j.run(t), 3)
			wantText(t, j.log("stdout.txt"), `x=y # not a comment, "$(id)" |--privileged|--privileged|a #b=c|`)
			wantText(t, j.log("stderr.txt"), "oops")
		},
		"what cannot start leaves nothing": func(t *testing.T, n *node) {
			n.dockerJob(t, "", keys{"launch-command": "/absent"}).refused(t, "/absent")
			n.dockerJob(t, "", nil).entryPoint("/absent").refused(t, "did not start", "/absent")
			j := n.dockerJob(t, "sleep 600", nil)
			j.pidFile = n.LocalDir + "/given up/pid"
			wantExit(t, j.run(t), 26)
			wantText(t, n.docker.Call(t, "ps", "--all", "--quiet", "--filter", "name="+j.id).Must(t), "")
		},
		"inspect, kill and remove": func(t *testing.T, n *node) {
			j := n.dockerJob(t, "trap 'exit 42' USR1; "+hold, keys{"hostname": "worker-1"})
			j.keys["cgroup-parent"] = "/" + n.Hierarchy + "/" + j.id
			process := j.startHeld(t, j.command(t))
			wantText(t, j.inspect(t, "{{.State.Pid}}"), testrig.ReadFile(t, j.pidFile))
			for format, want := range map[string]string{
				"{{.State.Status}}": "running", "{{.State.Status}},{{.Config.StopSignal}}": "running,", "{{json .NetworkSettings.Ports}}": "{}",
				"{{range(.NetworkSettings.Networks)}}{{.IPAddress}},{{end}}{{.Config.Hostname}}": ",worker-1",
			} {
				wantText(t, call(t, "--inspect-docker-container", "--format="+format, j.id).Must(t), want)
				wantText(t, n.runDocker(t, keys{"docker-command": "inspect", "name": j.id, "format": format}).Must(t), want)
			}
			wantExit(t, call(t, "--inspect-docker-container", "--format={{.Config.Env}}", j.id), exitDocker, "not allowed")
			n.runDocker(t, keys{"docker-command": "kill", "name": j.id, "signal": "SIGUSR1"}).Must(t)
			wantExit(t, process.Wait(), 42)
			call(t, "--remove-docker-container", n.Hierarchy, j.id).Must(t)
			wantExit(t, call(t, "--inspect-docker-container", "--format={{.State.Status}}", j.id), exitDocker)
			wantText(t, strings.Join(testrig.CgroupDirs(j.keys["cgroup-parent"]), " "), "")
		},
		"stop, and the removal of a running job": func(t *testing.T, n *node) {
			for _, verb := range []keys{{"docker-command": "stop", "time": "0"}, {"docker-command": "rm"}} {
				j := n.dockerJob(t, hold, nil)
				process := j.startHeld(t, j.command(t))
				verb["name"] = j.id
				n.runDocker(t, verb).Must(t)
				wantExit(t, process.Wait(), 137)
			}
		},
		"the executor outlasts a stopping NodeManager": func(t *testing.T, n *node) {
			j := n.dockerJob(t, hold+"; exit 5", nil)
			process := j.startHeld(t, j.command(t))
			testrig.Check(t, syscall.Kill(process.Pid(), syscall.SIGTERM))
			j.release(t)
			wantExit(t, process.Wait(), 5)
		},
		"a shell": func(t *testing.T, n *node) {
			j := n.dockerJob(t, hold, nil)
			process := j.startHeld(t, j.command(t))
			file := n.commandFile(t, "shell", keys{"docker-command": "exec", "name": j.id, "launch-command": "/bin/bash,-i", "tty": "true", "interactive": "true"})
			wantExit(t, call(t, "--exec-container", file), exitOff, "feature.terminal.enabled")
			n.SetExecutor(t, "", "feature.terminal.enabled", "true")
			shell := asNodeManager(yarn.Executor, "--exec-container", file)
			shell.Stdin = strings.NewReader("echo uid=$(id -u); exit 4\n")
			result := testrig.Finish(t, shell)
			wantExit(t, result, 4)
			wantIn(t, result.Stdout, "uid=4002")
			j.release(t)
			process.Wait().Must(t)
		},
		"a relaunch keeps the container unless its devices change": func(t *testing.T, n *node) {
			j := n.dockerJob(t, "echo run >>/tmp/runs; echo runs: $(wc -l </tmp/runs); "+n.probeScript(), nil)
			for _, step := range []struct {
				fpga int
				runs string
			}{{0, "1"}, {0, "2"}, {1, "1"}} {
				j.allocateFPGA(t, step.fpga)
				output := j.output(t)
				n.checkProbe(t, output, fmt.Sprint("fpga", step.fpga))
				wantIn(t, output, "runs: "+step.runs)
				j.keys = keys{"docker-command": "start", "name": j.id}
			}
			call(t, "--remove-docker-container", j.id).Must(t)
			j.refused(t, "relaunched")
		},
		"a pull with the job's credentials": func(t *testing.T, n *node) {
			registry := startRegistry(t, n.rootfs, "tenant", "right")
			n.set(t, "docker", "docker.trusted.registries", registry.address)
			configure := func(password string) string {
				// A helper would run as root.
				config := fmt.Sprintf(`{"credsStore": "absent", "auths": {%q: {"auth": %q}}}`, registry.address, basic("tenant", password))
				return strings.TrimSuffix(n.private(t, password+"/config.json", config), "/config.json")
			}
			name := registry.address + "/team/job@" + registry.digest
			n.dockerJob(t, "", keys{"image": name, "docker-config": configure("wrong")}).refused(t, "unauthorized")
			wantText(t, n.dockerJob(t, "echo pulled", keys{"image": name, "docker-config": configure("right")}).output(t), "pulled")
			name = registry.address + "/team/job:1"
			n.runDocker(t, keys{"docker-command": "pull", "image": name, "docker-config": configure("right")}).Must(t)
			wantIn(t, n.runDocker(t, keys{"docker-command": "images", "image": name}).Must(t), `"Tag":"1"`)
		},
		"a mount's odd path, and a link": func(t *testing.T, n *node) {
			dir := n.LocalDir + `/a "b" #c=d`
			testrig.WriteFile(t, dir+"/file", "odd", 0o644)
			for name, target := range map[string]string{"inward": dir, "outward": yarn.ConfDir} {
				testrig.Check(t, os.Symlink(target, n.LocalDir+"/"+name))
				give(t, yarn.Daemons, n.LocalDir+"/"+name)
			}
			j := n.dockerJob(t, `cat '/x "y" #=/file' /linked/file; touch /scratch/new`,
				keys{"mounts": dir + `:/x "y" #=:ro,` + n.LocalDir + "/inward:/linked:ro", "tmpfs": "/scratch"})
			wantText(t, j.output(t), "oddodd")
			n.dockerJob(t, "", keys{"mounts": n.LocalDir + "/outward:/linked:ro"}).refused(t, yarn.ConfDir, "docker.allowed.ro-mounts")
		},
		"the caller is not trusted": func(t *testing.T, n *node) {
			n.dockerJob(t, "", keys{"user": "0:0"}).refused(t, "not the run-as user")
			n.dockerJob(t, "", keys{"name": "container_1_1_1_1"}).refused(t, "names the container")
			wantExit(t, n.runDocker(t, n.dockerJob(t, "", nil).keys), exitDocker, `does not take "run"`)
			wantExit(t, call(t, "--remove-docker-container", "database"), exitDocker, "not a container id")
			j := n.dockerJob(t, "", keys{"environ": n.private(t, "root.env", "SECRET=1\n")})
			testrig.Check(t, os.Chown(j.keys["environ"], 0, 0))
			wantExit(t, j.run(t), 30, "permission denied")
		},
	})
}

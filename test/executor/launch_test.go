package executor_test

import (
	"fmt"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"syscall"
	"testing"

	"accelgate/internal/testrig"
)

func TestLaunchMakesHadoopsFiles(t *testing.T) {
	onNode(t, func(t *testing.T, n *node) {
		j := n.job(`echo "$0"; pwd; cat container_tokens; echo; echo $$ $(cut -d' ' -f5,6 /proc/$$/stat); echo > written`)
		output := said(j.run().Must(t))
		wantText(t, "the output", output, fmt.Sprintf("%[1]s/launch_container.sh\n%[1]s\nsecret\n%[2]d %[2]d %[2]d\n", j.work, j.pid()))
		for i, local := range n.locals {
			for _, dir := range []string{"", "appcache", "appcache/" + app, "appcache/" + app + "/" + j.id} {
				wantOwner(t, filepath.Join(local, "usercache/alice", dir), alice, hadoop, 0o2750)
			}
			wantOwner(t, n.logs[i]+"/"+app, alice, hadoop, 0o2750)
			wantOwner(t, n.logs[i]+"/"+app+"/"+j.id, alice, hadoop, 0o2750)
		}
		for name, mode := range map[string]uint32{"tmp": 0o2750, "launch_container.sh": 0o700, "container_tokens": 0o600, "written": 0o640} {
			wantOwner(t, j.work+"/"+name, alice, hadoop, mode)
		}
		wantOwner(t, j.pidFile, yarn, hadoop, 0o700)
		wantOwner(t, j.pidFile+".exitcode", yarn, hadoop, 0o700)
		wantText(t, "the exit code", j.exitCode(), "0")
		wantExit(t, j.run(), 0) // a relaunch, over what the first left
	})
}

func TestLaunchShapes(t *testing.T) {
	onNode(t, func(t *testing.T, n *node) {
		before33 := n.job("echo ran")
		before33.scheme = nil
		wantText(t, "the output", said(before33.run().Must(t)), "ran\n")

		secure := n.job("cat yarn_provided.keystore yarn_provided.truststore")
		secure.scheme = []string{"--https", n.private("keys", "K"), n.private("trusted", "T")}
		wantText(t, "the stores", said(secure.run().Must(t)), "KT")
		wantOwner(t, secure.work+"/yarn_provided.keystore", alice, hadoop, 0o600)
		wantOwner(t, secure.work+"/yarn_provided.truststore", alice, hadoop, 0o600)

		noKerberos := n.job("id -un")
		noKerberos.user, noKerberos.work = "dr.who@EXAMPLE", strings.Replace(noKerberos.work, "alice", "dr.who@EXAMPLE", 1)
		wantText(t, "the user", said(noKerberos.run().Must(t)), "alice\n")
		wantOwner(t, n.locals[1]+"/usercache/dr.who@EXAMPLE", alice, hadoop, 0o2750)

		noShebang := n.job("")
		n.write(noShebang.script, "exit 5", yarn)
		wantExit(t, noShebang.run(), 5)

		n.logs = append([]string{n.dir + "/failed disk"}, n.logs...)
		wantExit(t, n.job("true").run(), 0)
	})
}

func TestExitCodes(t *testing.T) {
	onNode(t, func(t *testing.T, n *node) {
		for script, code := range map[string]int{"exit 3": 3, "exit 255": 255, "kill -9 $$": 137, "kill $$": 143} {
			j := n.job(script)
			result := j.run()
			wantExit(t, result, code)
			wantText(t, "stderr", result.Stderr, "")
			wantText(t, "the exit code", j.exitCode(), strconv.Itoa(code))
		}
		for _, code := range []string{"22", "24"} { // the NodeManager would mark the node unhealthy
			j := n.job("exit " + code)
			wantExit(t, j.run(), 1, "exited with code "+code)
			wantText(t, "the recovered exit code", j.exitCode(), code)
			wantExit(t, n.call(initializeArgs(n, "/bin/sh", "-c", "exit "+code)...), 1, "exited with code "+code)
		}
	})
}

func TestLaunchFailures(t *testing.T) {
	onNode(t, func(t *testing.T, n *node) {
		rootsSecret := n.write(n.dir+"/secret", "echo ran", 0)
		pipe := n.locals[0] + "/nmPrivate/pipe"
		testrig.Check(t, syscall.Mkfifo(pipe, 0o666))
		for _, c := range []struct {
			change func(*job)
			code   int
			phrase string
		}{
			{func(j *job) { j.id = "container_1_2_3_4/../.." }, 43, "not a container id"},
			{func(j *job) { j.app = "../" + app }, 43, "not an application id"},
			{func(j *job) { j.user = "../nmPrivate" }, 255, "not a user name"},
			{func(j *job) { j.script = rootsSecret }, 5, "permission denied"},
			{func(j *job) { j.tokens = rootsSecret }, 5, "permission denied"},
			{func(j *job) { j.tokens = pipe }, 5, "not a regular file"},
			{func(j *job) { j.work = "/etc/made-by-job" }, 35, "permission denied"},
			{func(j *job) { j.work += "/../elsewhere" }, 35, "no .."},
			{func(j *job) { j.pidFile = rootsSecret }, 26, "permission denied"},
			{func(j *job) { j.resource = "none" }, 1, "cgroups=none"},
			{func(j *job) { j.resource = "cgroups=" + rootsSecret }, 27, "cgroup.procs"},
			{func(j *job) { j.resource = "cgroups=" + n.write(n.dir+"/cgroup.procs", "", 0) }, 27, "not a cgroup"},
			{func(j *job) { j.traffic = []string{"/batch"} }, 32, "feature.tc.enabled"},
			{func(j *job) { n.write(j.script, "#!/absent\n", yarn) }, 7, "launch_container.sh"},
		} {
			j := n.job("echo ran")
			c.change(j)
			result := j.run()
			wantExit(t, result, c.code, c.phrase)
			wantText(t, "the output", said(result.Stdout), "")
		}
		wantText(t, "root's file", testrig.ReadFile(t, rootsSecret), "echo ran")
		wantText(t, "root's file", testrig.ReadFile(t, n.dir+"/cgroup.procs"), "")

		j := n.job("echo ran")
		n.logs = []string{n.dir}
		wantExit(t, j.run(), 36, "belongs to uid 0")
		wantText(t, "the exit code", j.exitCode(), "36")
		n.locals = []string{n.dir}
		wantExit(t, j.run(), 20, "belongs to uid 0")
	})
}

func TestJobHasNoPrivilegeAndNoDescriptor(t *testing.T) {
	onNode(t, func(t *testing.T, n *node) {
		j := n.job(`grep -E '^(Uid|Gid|Groups|CapPrm|CapEff|CapAmb):' /proc/$$/status; umask; cd /proc/$$/fd; echo *`)
		want := "Uid: 64201 64201 64201 64201 Gid: 64201 64201 64201 64201 Groups: 64201 64300 " +
			"CapPrm: 0000000000000000 CapEff: 0000000000000000 CapAmb: 0000000000000000 0027 " +
			"0 1 2 255 3" // bash has its script open, and the directory that it lists
		for _, prelude := range []string{
			"true", "exec 7</etc/passwd 200</etc/group", "exec 0<&- 2>&-", "umask 0", "umask 777", "trap '' CHLD HUP TERM",
			"export GODEBUG=gctrace=1,asyncpreemptoff=1 GOTRACEBACK=crash GOGC=1 GOMAXPROCS=64 TMPDIR=/absent LD_LIBRARY_PATH=/absent",
		} {
			testrig.Check(t, os.RemoveAll(n.locals[0]+"/usercache/alice"))
			output := said(testrig.Finish(t, n.after(prelude, j.args()...)).Must(t))
			wantText(t, "after "+prelude+", the job", strings.Join(strings.Fields(output), " "), want)
			wantOwner(t, j.work, alice, hadoop, 0o2750)
			wantOwner(t, j.pidFile, yarn, hadoop, 0o700)
		}
	})
}

// The executor ignores some signals for itself.
func TestJobIgnoresNoSignal(t *testing.T) {
	onNode(t, func(t *testing.T, n *node) {
		j := n.job("trap -p PIPE TERM; grep SigBlk /proc/self/status")
		wantText(t, "the job's signals", said(j.run().Must(t)), "SigBlk:\t0000000000000000\n")
	})
}

func TestLoweredLimitsFailClosed(t *testing.T) {
	onNode(t, func(t *testing.T, n *node) {
		ran := 0
		for _, limit := range []string{"-f 0", "-u 1", "-n 4", "-n 6", "-n 8", "-n 10", "-n 12", "-n 14", "-n 20", "-n 64", "-s 256", "-v 200000"} {
			j := n.job("echo $UID $EUID")
			result := testrig.Finish(t, n.after("ulimit "+limit, j.args()...))
			switch output := said(result.Stdout); {
			case result.Code == 0 && output == "64201 64201\n":
				ran++
			case result.Code == 0 || output != "":
				t.Errorf("under ulimit %s: %s", limit, result)
			}
		}
		if ran == 0 {
			t.Error("no job ran under any limit")
		}
	})
}

func TestJobInheritsFromTheNodeManager(t *testing.T) {
	onNode(t, func(t *testing.T, n *node) {
		// A getent on the caller's PATH would run as root if the executor looked there.
		testrig.WriteFile(t, n.dir+"/path/getent", "#!/bin/sh\nexit 1\n", 0o755)
		j := n.job(`echo "$ODD|$GOTRACEBACK|$GOMAXPROCS|$GODEBUG"; nice; ulimit -Sn; numactl --show | grep -E '^(policy|physcpubind)'`)
		command := asYarn(append([]string{"/bin/bash", "-c", `ulimit -Sn 500; exec nice -n 3 numactl --interleave=0 --physcpubind=0 "$@"`, "bash", n.program}, j.args()...)...)
		command.Env = []string{"PATH=" + n.dir + "/path:/usr/bin:/bin", "ODD=a=b \xff"}
		niceness, err := strconv.Atoi(strings.TrimSpace(testrig.Run(t, "nice").Must(t)))
		testrig.Check(t, err)
		wantText(t, "the job's inheritance", said(testrig.Finish(t, command).Must(t)),
			fmt.Sprintf("a=b \xff|||\n%d\n500\npolicy: interleave\nphyscpubind: 0 \n", min(19, niceness+3)))
	})
}

func TestJobOutlivesTheNodeManager(t *testing.T) {
	onNode(t, func(t *testing.T, n *node) {
		j := n.job("exec >/dev/null 2>&1; touch started" + untilReleased + "exit 22")
		command := n.command(j.args()...)
		reader, writer, err := os.Pipe()
		testrig.Check(t, err)
		command.Stdout, command.Stderr = writer, writer
		executor := testrig.Start(t, command)
		testrig.Eventually(t, "the job", func() bool { return exists(j.work+"/started") || executor.Ended() })
		testrig.Check(t, reader.Close())
		testrig.Check(t, writer.Close())
		waitForSmallWaiter(t, executor.Pid())
		for _, signal := range []syscall.Signal{syscall.SIGHUP, syscall.SIGINT, syscall.SIGTERM} {
			testrig.Check(t, syscall.Kill(executor.Pid(), signal))
		}
		testrig.Check(t, os.Remove(n.cfg)) // an upgrade under way
		j.release()
		wantExit(t, executor.Wait(), 1)
		wantText(t, "the exit code", j.exitCode(), "22")
	})
}

func waitForSmallWaiter(t *testing.T, pid int) {
	testrig.Eventually(t, "the executor to wait", func() bool {
		calls, _ := filepath.Glob(fmt.Sprintf("/proc/%d/task/*/syscall", pid))
		for _, path := range calls {
			if call, _ := os.ReadFile(path); strings.HasPrefix(string(call), fmt.Sprint(syscall.SYS_WAIT4, " ")) {
				return true
			}
		}
		return false
	})
}

func TestSignal(t *testing.T) {
	onNode(t, func(t *testing.T, n *node) {
		j := n.job("sleep 1000 & echo $! > child" + untilReleased)
		executor := j.start()
		pid := strconv.Itoa(j.pid())
		child, err := strconv.Atoi(strings.TrimSpace(testrig.ReadFile(t, j.work+"/child")))
		testrig.Check(t, err)
		wantExit(t, n.call("alice", "alice", "2", pid, "0"), 0)
		wantExit(t, n.call("bob", "bob", "2", pid, "9"), 9)
		wantExit(t, n.call("alice", "alice", "2", pid, "1000"), 8)
		for _, everyone := range []string{"1", "0", "-1"} {
			wantExit(t, n.call("alice", "alice", "2", everyone, "0"), 9)
		}
		wantExit(t, n.call("alice", "alice", "2", pid, "15"), 0)
		wantExit(t, executor.Wait(), 143)
		testrig.Eventually(t, "the whole group to end", func() bool { return !alive(child) })

		ended := n.job("true")
		wantExit(t, ended.run(), 0)
		wantExit(t, n.call("alice", "alice", "2", strconv.Itoa(ended.pid()), "0"), 9)
	})
}

func initializeArgs(n *node, localizer ...string) []string {
	return append([]string{
		"alice", "alice", "0", app, "container_1700000000000_0001_01_000001", n.private("c.tokens", "secret"),
		strings.Join(n.locals, "%"), strings.Join(n.logs, "%"),
	}, localizer...)
}

func TestInitialize(t *testing.T) {
	onNode(t, func(t *testing.T, n *node) {
		appDir := n.locals[0] + "/usercache/alice/appcache/" + app
		output := n.call(initializeArgs(n, "sh", "-c", `id -u; id -G; pwd; cat c.tokens; echo "$0"`, "; $(text)")...).Must(t)
		wantText(t, "the localizer's output", said(output), "64201\n64201 64300\n"+appDir+"\nsecret; $(text)\n")
		wantOwner(t, appDir+"/c.tokens", alice, hadoop, 0o600)
		wantOwner(t, n.locals[1]+"/usercache/alice/appcache/"+app, alice, hadoop, 0o2750)
		wantOwner(t, n.logs[1]+"/"+app+"/container_1700000000000_0001_01_000001", alice, hadoop, 0o2750)
		wantExit(t, n.call(initializeArgs(n, "/absent")...), 7, "/absent")
	})
}

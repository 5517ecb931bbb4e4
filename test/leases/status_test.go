package leases

import (
	"encoding/json"
	"fmt"
	"os"
	"os/exec"
	"regexp"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"

	"accelgate/internal/cli/status"
	"accelgate/internal/testrig"
)

func statusOf(t *testing.T, host *testrig.Host) (report status.Report) {
	t.Helper()
	testrig.Check(t, json.Unmarshal([]byte(host.Accelgate(t, "status", "--json").Must(t)), &report))
	return report
}

// wantAll takes patterns in which a space stands for any number of them.
func wantAll(t *testing.T, output string, patterns ...string) {
	t.Helper()
	for _, pattern := range patterns {
		if !regexp.MustCompile("(?m)" + strings.ReplaceAll(pattern, " ", " +")).MatchString(output) {
			t.Errorf("want %q in:\n%s", pattern, output)
		}
	}
}

func asNobody(t *testing.T, host *testrig.Host, args ...string) testrig.Result {
	command := host.Command(t, args...)
	command.SysProcAttr = &syscall.SysProcAttr{Credential: &syscall.Credential{Uid: 65534, Gid: 65534}}
	return testrig.Finish(t, command)
}

func TestStatusShowsHoldersAndTheQueue(t *testing.T) {
	testrig.Isolated(t, testrig.V2, func(t *testing.T) {
		host := testrig.NewHost(t, 4, 1)
		wantAll(t, host.Accelgate(t, "status", "--json").Must(t), `"leases": \[\]`)
		w, begun := containerWay(t, host, host.ByWrapper(t)), time.Now().Truncate(time.Second)
		job := w.prepare(t, "gpu:1+among=0,fpga=0", func(b *testrig.Bundle) {
			b.Spec.Process.Args[2] = ": '\x1b[2J\"\n'; " + b.Spec.Process.Args[2]
			b.Spec.Process.User.UID = 1234
		})()
		job.has(t, "gpu0", "fpga0")
		id := job.bundle.ID
		host.Accelgate(t, "drain", "gpu=1", "--reason", "ECC \x1b[2J errors").Must(t)
		testrig.Check(t, os.Remove(host.Devices[2].Path))
		waiter := testrig.Start(t, host.Command(t, "run", "--wait", "--devices", "gpu:2", "--", "echo", "my turn"))
		testrig.Eventually(t, "a place in the queue", func() bool { return waiter.Ended() || len(statusOf(t, host).Queue) == 1 })

		for _, table := range []string{host.Accelgate(t, "status").Must(t), asNobody(t, host, "status").Must(t)} {
			wantAll(t, table, `^gpu=0 exclusive `+id+`( \(idle\))? 1234 \w+s - runtime \d+ - - sh -c`, `^gpu=1 drained -`, `^gpu=2 unusable`,
				`^gpu=3 queued`, `^fpga=0 shared `+id, `^gpu=1 .* was drained by root .*: ECC \\x1b\[2J errors$`, `^1 gpu:2 .* echo my turn$`)
			if strings.Contains(table, "\x1b") {
				t.Errorf("an escape reaches the terminal: %q", table)
			}
		}
		held := statusOf(t, host).Leases[0]
		got := fmt.Sprint(held.Container, held.Exclusive, held.Devices, held.Devices[0].Exclusive, held.Devices[1].Exclusive)
		if got != id+"true [gpu=0 fpga=0] true false" || held.Since.Before(begun) || held.Since.After(time.Now()) {
			t.Errorf("the lease is %s, since %s", got, held.Since)
		}
		metrics := host.Accelgate(t, "status", "--prometheus").Must(t)
		wantAll(t, metrics, `^accelgate_device_state\{kind="gpu",index="0",id="fake-gpu0",state="exclusive"\} 1$`,
			`index="0",id="fake-gpu0",state="free"\} 0$`, `container="`+id+`",user="1234"\} \d+$`, `^accelgate_leases 1$`,
			`^accelgate_queue_length 1$`)
		for line := range strings.Lines(metrics) {
			wantAll(t, line, `^(# (HELP|TYPE) \w+ .+|\w+(\{(\w+="([^"\\]|\\["\\])*",?)+\})? \d+)$`)
		}
		asNobody(t, host, "plan", "gpu=0").MustFail(t, "held exclusively")
		asNobody(t, host, "drain", "gpu=3").MustFail(t, "sudo")

		job.end(t)
		result := waiter.Wait()
		wantAll(t, result.Must(t)+result.Stderr, "^my turn$", "waiting: gpu:2: 1 of 2 free$")
	})
}

func TestStatusShowsProcessesWithNoLease(t *testing.T) {
	testrig.Isolated(t, testrig.V2, func(t *testing.T) {
		// A fake device cannot be kept open, so this GPU has the numbers of /dev/random, which no other test uses.
		host := testrig.NewHost(t, 1, 0)
		node := host.Devices[0].Path
		testrig.Check(t, os.Remove(node))
		testrig.Mknod(t, node, 1, 8)
		way := host.ByWrapper(t)
		bundle := way.Bundle(t, testrig.Busybox(t), "gpu:1", "sh", "-c", "exec 3</dev/gpu0; sleep 1001 & wait")
		way.Start(t, bundle).Must(t)
		inside := fmt.Sprintf("/proc/%d/fd/3", way.State(t, bundle).Pid)
		testrig.Eventually(t, "the holder to open its GPU", func() bool { return syscall.Access(inside, 0) == nil })

		command := exec.Command("sleep", "1002")
		file, err := os.Open(node)
		testrig.Check(t, err)
		command.Stdin = file
		squatter := testrig.Start(t, command)
		testrig.Check(t, file.Close())

		unleased := statusOf(t, host).Devices[0].Unleased
		if !slices.Contains(unleased, status.Process{Pid: squatter.Pid(), User: "root", Command: "sleep 1002"}) ||
			slices.ContainsFunc(unleased, func(p status.Process) bool { return strings.Contains(p.Command, "1001") }) {
			t.Errorf("want the process outside and not the holder's: %+v", unleased)
		}
		wantAll(t, host.Accelgate(t, "status").Must(t),
			fmt.Sprintf(`^gpu=0 exclusive pid %d \(no lease\) root - .* sleep 1002$`, squatter.Pid()))
	})
}

func TestTheAuditLogHasEachGrantRefusalAndRelease(t *testing.T) {
	testrig.Isolated(t, testrig.V2, func(t *testing.T) {
		eachWay(t, 1, func(t *testing.T, w way) {
			first := w.start(t, "gpu:1", "gpu0")
			w.refuses(t, "gpu=0", "held")
			w.refuses(t, "gpu=9", "no such gpu")
			first.end(t)
			w.start(t, "gpu=0", "gpu0")
			var got []string
			for line := range strings.Lines(testrig.ReadFile(t, w.host.StateDir+"/audit.log")) {
				var event struct {
					Time                              time.Time
					Event, Container, Request, Reason string
					Devices                           []string
				}
				testrig.Check(t, json.Unmarshal([]byte(line), &event))
				if event.Time.IsZero() || event.Container == "" || (event.Reason != "") != (event.Event == "refusal") {
					t.Errorf("a field is wrong in %s", line)
				}
				got = append(got, fmt.Sprint(event.Event, " ", event.Request, event.Devices))
			}
			want := []string{"grant gpu:1[gpu=0]", "refusal gpu=0[]", "refusal gpu=9[]", "release gpu:1[gpu=0]", "grant gpu=0[gpu=0]"}
			if !slices.Equal(got, want) {
				t.Errorf("the log has %q, want %q", got, want)
			}
		})
	})
}

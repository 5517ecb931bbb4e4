package run_test

import (
	"fmt"
	"os"
	"strings"
	"syscall"
	"testing"

	"golang.org/x/sys/unix"

	"accelgate/internal/testrig"
)

// freeze puts a process into a new cgroup, and freezes that.
func freeze(t *testing.T, pid int) (thaw func()) {
	dir, file, frozen, thawed := "/sys/fs/cgroup"+testrig.Cgroup(t), "/cgroup.freeze", "1", "0"
	if testrig.CurrentMode() != testrig.V2 {
		dir, file, frozen, thawed = "/sys/fs/cgroup/freezer"+testrig.Cgroup(t), "/freezer.state", "FROZEN", "THAWED"
	}
	testrig.Check(t, os.MkdirAll(dir+"/below", 0o755))
	testrig.Check(t, os.WriteFile(dir+"/below/cgroup.procs", fmt.Append(nil, pid), 0))
	testrig.Check(t, os.WriteFile(dir+file, []byte(frozen), 0))
	thaw = func() { testrig.Check(t, os.WriteFile(dir+file, []byte(thawed), 0)) }
	t.Cleanup(thaw)
	return thaw
}

func TestAProcessStoppedWithTheLockHoldsNobodyUp(t *testing.T) {
	onV2(t, func(t *testing.T, h host) {
		h.hold(t, "gpu:1", "")
		// It is stopped as it closes the ledger: under the lock, and having read that gpu=1 is free.
		trace := testrig.Dir(t) + "/trace"
		command := h.script(t, "gpu:1", "true")
		command.Path, command.SysProcAttr = testrig.Tool(t, "strace"), &syscall.SysProcAttr{Setpgid: true}
		command.Args = append([]string{
			"strace", "-f", "-b", "execve", "-o", trace, "-P", h.StateDir + "/leases", "-e", "inject=close:signal=STOP:when=1",
		}, command.Args...)
		stopped := testrig.Start(t, command)
		testrig.Eventually(t, "it to stop", func() bool {
			text, _ := os.ReadFile(trace)
			return strings.Contains(string(text), "stopped by SIGSTOP")
		})

		h.hold(t, "gpu:1", "")
		testrig.Eventually(t, "it to continue and end", func() bool {
			_ = syscall.Kill(-stopped.Pid(), syscall.SIGCONT) // strace stops each of its threads once
			return stopped.Ended()
		})
		stopped.Wait().MustFail(t, "0 of 2 free")
		equal(t, "the leases", len(h.Leases(t)), 2)
	})
}

func TestAStoppedOrFrozenWaiterIsPassedAndKeepsItsPlace(t *testing.T) {
	testrig.EachMode(t, func(t *testing.T) {
		h := newHost(t)
		holder := h.hold(t, "gpu:1", "")
		waiter := testrig.Start(t, h.Command(t, "run", "--wait", "--devices", "gpu:2", "--", "true"))
		passesIt := func() bool { return h.Accelgate(t, "run", "--devices", "gpu:1", "--", "true").Code == 0 }
		staysBehindIt := func() bool { return strings.Contains(h.Accelgate(t, "plan", "gpu:1").Stderr, "1 ahead in the queue") }
		testrig.Eventually(t, "it to queue", staysBehindIt)

		testrig.Check(t, syscall.Kill(waiter.Pid(), syscall.SIGSTOP))
		testrig.Eventually(t, "a count to pass the stopped waiter", passesIt)
		testrig.Check(t, syscall.Kill(waiter.Pid(), syscall.SIGCONT))
		testrig.Eventually(t, "it to have its place again", staysBehindIt)

		thaw := freeze(t, waiter.Pid())
		testrig.Eventually(t, "a count to pass the frozen waiter", passesIt)
		thaw()
		testrig.Eventually(t, "it to have its place again", staysBehindIt)
		holder.Stop(syscall.SIGTERM)
		waiter.Wait().Must(t)
	})
}

func TestAWaiterWhoseOutputIsBlockedStillTakesItsTurn(t *testing.T) {
	onV2(t, func(t *testing.T, h host) {
		unread, full, err := os.Pipe()
		testrig.Check(t, err)
		defer unread.Close()
		defer full.Close()
		size, err := unix.FcntlInt(full.Fd(), unix.F_GETPIPE_SZ, 0)
		testrig.Check(t, err)
		_, err = full.Write(make([]byte, size))
		testrig.Check(t, err)

		holder := h.hold(t, "gpu:1", "")
		command := h.Command(t, "run", "--wait", "--devices", "gpu:2", "--", "true")
		command.Stderr = full
		waiter := testrig.Start(t, command)
		testrig.Eventually(t, "it to queue", func() bool { return h.Accelgate(t, "plan", "gpu:1").Code != 0 })
		holder.Stop(syscall.SIGTERM)
		waiter.Wait().Must(t)
	})
}

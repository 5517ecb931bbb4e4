package run_test

import (
	"bytes"
	"fmt"
	"os"
	"strconv"
	"strings"
	"syscall"
	"testing"
	"time"

	"accelgate/internal/testrig"
)

// members lists the processes in sandboxes.
func (h host) members() (pids []int) {
	for _, dir := range testrig.CgroupDirs(h.cgroup)[1:] {
		text, _ := os.ReadFile(dir + "/cgroup.procs") // it may have just gone
		for field := range strings.FieldsSeq(string(text)) {
			pid, _ := strconv.Atoi(field)
			pids = append(pids, pid)
		}
	}
	return pids
}

func TestNothingOutlivesTheCommand(t *testing.T) {
	const strays = "(trap '' TERM HUP; exec setsid sleep 1000) & sleep 1000 &"
	testrig.EachMode(t, func(t *testing.T) {
		h := newHost(t)
		t.Run("it exits", func(t *testing.T) {
			testrig.Finish(t, h.script(t, "gpu:2", strays)).Must(t)
			equal(t, "what is left", strings.Join(h.leftovers(), " "), "")
			h.CheckNoLeases(t)
		})
		t.Run("accelgate is killed", func(t *testing.T) {
			h.hold(t, "gpu:2", strays).Stop(syscall.SIGKILL)
			testrig.Eventually(t, "the pause process to clean up", func() bool { return len(h.leftovers()) == 0 })
			h.CheckNoLeases(t)
		})
		t.Run("every process is killed", func(t *testing.T) {
			process := h.hold(t, "gpu:2", strays)
			for _, signal := range []syscall.Signal{syscall.SIGSTOP, syscall.SIGKILL} {
				for _, pid := range h.members() {
					_ = syscall.Kill(pid, signal) // it may have just ended
				}
			}
			process.Wait()
			testrig.Eventually(t, "the sandbox to empty", func() bool { return len(h.members()) == 0 })
			equal(t, "something is left to sweep", len(h.leftovers()) > 0, true)
			testrig.Eventually(t, "a later run to sweep", func() bool {
				testrig.Finish(t, h.script(t, "none", "true")).Must(t)
				return len(h.leftovers()) == 0
			})
			h.CheckNoLeases(t)
		})
	})
}

func TestAKillDuringTheStartLeavesNothing(t *testing.T) {
	onV2(t, func(t *testing.T, h host) {
		began := time.Now()
		testrig.Finish(t, h.script(t, "gpu:2", "true")).Must(t)
		const rounds = 20
		step := time.Since(began) / rounds
		for round := range time.Duration(rounds) {
			process := testrig.Start(t, h.Command(t, "run", "--wait", "--devices", "gpu:2", "--", "sleep", "1000"))
			time.Sleep(round * step) //nolint:durationcheck // round is a count
			process.Stop(syscall.SIGKILL)
		}
		testrig.Eventually(t, "later runs to sweep", func() bool {
			h.Accelgate(t, "run", "--wait", "--devices", "gpu:2", "--", "true").Must(t)
			return len(h.leftovers()) == 0
		})
	})
}

// The sandbox's state file is made and then locked, with too little time between for the test above to hit.
func TestAKillAtEachLockLeavesNothing(t *testing.T) {
	onV2(t, func(t *testing.T, h host) {
		h.Accelgate(t, "refresh").Must(t)
		testrig.KillAtEach(t, "flock", func(prefix []string) {
			command := h.Command(t, "run", "--devices", "gpu:2", "--", "true")
			command.Path, command.Args = prefix[0], append(prefix, command.Args...)
			testrig.Finish(t, command)
			testrig.Eventually(t, "later runs to sweep", func() bool {
				h.Accelgate(t, "run", "--wait", "--devices", "gpu:2", "--", "true").Must(t)
				return len(h.leftovers()) == 0
			})
		})
	})
}

// libcontainer's init process waits for a message from its parent, and does not notice that it has died.
func TestAKillBeforeThePauseProcessStartsLeavesNothing(t *testing.T) {
	testrig.EachMode(t, func(t *testing.T) {
		h := newHost(t)
		command := h.Command(t, "run", "--devices", "gpu:2", "--", "true")
		command.Path = testrig.Tool(t, "strace")
		command.Args = append([]string{"strace", "-f", "-b", "execve", "-o", "/dev/null", "-e", "inject=shutdown:signal=KILL"},
			command.Args...)
		testrig.Finish(t, command)
		equal(t, "the processes that wait", len(h.members()), 1)
		h.CheckNoLeases(t)
		h.Accelgate(t, "run", "--devices", "gpu:2", "--", "true").Must(t)
		equal(t, "what is left", strings.Join(h.leftovers(), " "), "")
	})
}

func TestWaitQueuesFirstComeFirstServed(t *testing.T) {
	onV2(t, func(t *testing.T, h host) {
		holder := h.hold(t, "gpu:2", "")
		name := h.Leases(t)[0].Container
		h.Accelgate(t, "run", "--devices", "gpu:1", "--", "true").MustFail(t, "0 of 2 free")
		timedOut := h.Accelgate(t, "run", "--wait=100ms", "--devices", "gpu=0", "--", "true")
		timedOut.MustFail(t, "--wait=100ms has passed", "held exclusively")
		equal(t, "the message names the holder", strings.Contains(timedOut.Stderr, name), false)

		order := testrig.Dir(t) + "/order"
		var queued []*testrig.Process
		for position := range 4 {
			command := h.Command(t, "run", "--wait", "--devices", "gpu:2", "--", "sh", "-c", fmt.Sprint("echo ", position, " >>", order))
			notices, err := os.Create(fmt.Sprint(order, position))
			testrig.Check(t, err)
			command.Stderr = notices
			queued = append(queued, testrig.Start(t, command))
			testrig.Check(t, notices.Close())
			testrig.Eventually(t, "a notice", func() bool {
				text, _ := os.ReadFile(notices.Name())
				return bytes.Contains(text, []byte("waiting"))
			})
		}
		queued[1].Stop(syscall.SIGTERM)
		holder.Stop(syscall.SIGTERM)
		for _, position := range []int{0, 2, 3} {
			queued[position].Wait().Must(t)
		}
		equal(t, "the order", testrig.ReadFile(t, order), "0\n2\n3\n")
	})
}

func TestARunCleansUpAfterItsStateDirectoryIsRemoved(t *testing.T) {
	onV2(t, func(t *testing.T, h host) {
		process := h.hold(t, "gpu:2", "sleep 1000 &")
		testrig.Check(t, os.RemoveAll(h.StateDir))
		h.Accelgate(t, "run", "--devices", "gpu:1", "--", "true").MustFail(t, "0 of 2 free")
		if result := process.Stop(syscall.SIGTERM); result.Code != 143 || strings.Contains(result.Stderr, "accelgate") {
			t.Error(result)
		}
		equal(t, "the cgroups left", len(testrig.CgroupDirs(h.cgroup)), 1)
		h.CheckNoLeases(t)
	})
}

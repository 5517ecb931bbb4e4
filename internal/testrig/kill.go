package testrig

import (
	"fmt"
	"os"
	"strings"
	"testing"
)

// mutatingCalls are the system calls by which the programs change anything outside themselves.
const mutatingCalls = "write pwrite64 ftruncate renameat unlinkat mkdirat mknodat linkat symlinkat flock " +
	"fchown fchownat fchmod fchmodat mount move_mount mount_setattr setns bpf"

// KillAtEachStep calls round until a program has been killed just before each
// of its mutating system calls. A round runs the program behind the given
// command prefix, and checks what is left. The result is the number of kills.
func KillAtEachStep(t testing.TB, round func(prefix []string)) (kills int) {
	t.Helper()
	return KillAtEach(t, mutatingCalls, round)
}

// KillAtEach is KillAtEachStep for only these system calls, which spaces separate.
func KillAtEach(t testing.TB, calls string, round func(prefix []string)) (kills int) {
	t.Helper()
	log := Dir(t) + "/strace"
	traced := func(options ...string) string {
		Check(t, os.RemoveAll(log))
		// strace detaches at an exec, so that the real runtime and the job are left alone.
		round(append([]string{Tool(t, "strace"), "-f", "-b", "execve", "-o", log}, options...))
		return ReadFile(t, log)
	}
	made := traced("-e", "trace="+strings.ReplaceAll(calls, " ", ","))
	for call := range strings.FieldsSeq(calls) {
		for nth := range strings.Count(made, " "+call+"(") {
			// strace counts within a thread, so a call that Go moved to another can be missed.
			inject := fmt.Sprintf("inject=%s:signal=KILL:when=%d", call, nth+1)
			if strings.Contains(traced("-e", "trace="+call, "-e", inject), "killed by SIGKILL") {
				kills++
			}
		}
	}
	if kills == 0 {
		t.Fatalf("the program was never killed; it called:\n%s", made)
	}
	return kills
}

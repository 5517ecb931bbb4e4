package tool

import (
	"context"
	"errors"
	"fmt"
	"os"
	"strconv"
	"strings"
	"testing"

	"golang.org/x/sys/unix"

	"accelgate/internal/sys/proc"
	"accelgate/internal/sys/safefs"
	"accelgate/internal/testrig"
)

func sh(ctx context.Context, script string) (string, error) {
	output, err := Output(ctx, "/bin/sh", "-c", script)
	return string(output), err
}

func TestAProgramGetsAFixedEnvironmentAndDirectory(t *testing.T) {
	t.Setenv("LD_LIBRARY_PATH", "/callers")
	if got, err := sh(t.Context(), `echo "$PWD $PATH $LD_LIBRARY_PATH"`); err != nil || got != "/ "+SystemPath+" \n" {
		t.Errorf("got %q, %v", got, err)
	}
}

func TestAFailureKeepsTheOutputAndQuotesTheStartOfStderr(t *testing.T) {
	got, err := sh(t.Context(), "echo partial; echo why >&2; seq 100000 >&2; exit 3")
	if text := fmt.Sprint(err); got != "partial\n" || !strings.Contains(text, `exit status 3: "why\n1\n`) || len(text) > 2*maxStderr {
		t.Errorf("got %q, %.200v", got, err)
	}
}

func TestEndlessOutputIsStopped(t *testing.T) {
	if got, err := sh(t.Context(), "cat /dev/zero"); len(got) > maxOutput || !strings.Contains(fmt.Sprint(err), "limit of 16 MiB") {
		t.Errorf("got %d bytes, %v", len(got), err)
	}
}

func TestCancellingKillsTheProgramsChildrenToo(t *testing.T) {
	pidFile := t.TempDir() + "/pid"
	ctx, cancel := context.WithCancelCause(t.Context())
	defer cancel(nil)
	result := make(chan error, 1)
	go func() {
		_, err := sh(ctx, "sleep 1000 & echo $! >"+pidFile+"; wait")
		result <- err
	}()
	var pid int
	testrig.Eventually(t, "the child to start", func() bool {
		text, _ := os.ReadFile(pidFile)
		pid, _ = strconv.Atoi(strings.TrimSpace(string(text)))
		return pid != 0
	})
	child, err := proc.Identify(pid)
	testrig.Check(t, err)
	cancel(context.DeadlineExceeded)
	if err := <-result; !errors.Is(err, context.DeadlineExceeded) {
		t.Errorf("got %v, want a timeout", err)
	}
	testrig.Eventually(t, "the child to die", func() bool { return !child.Alive() })
}

func TestRootsChildrenDoNotInheritTheCallersLimits(t *testing.T) {
	testrig.Isolated(t, testrig.CurrentMode(), func(t *testing.T) { // for a process of its own
		for resource, soft := range map[int]uint64{unix.RLIMIT_NOFILE: 64, unix.RLIMIT_FSIZE: 1 << 30, unix.RLIMIT_CPU: 5000} {
			var limit unix.Rlimit
			testrig.Check(t, unix.Getrlimit(resource, &limit))
			limit.Cur = soft
			testrig.Check(t, unix.Setrlimit(resource, &limit))
		}
		before := testrig.ReadFile(t, "/proc/self/limits")
		if got, err := sh(t.Context(), "echo $(ulimit -n; ulimit -f; ulimit -t)"); err != nil || got != "4096 unlimited unlimited\n" {
			t.Errorf("the child's limits are %q, %v", got, err)
		}
		if after := testrig.ReadFile(t, "/proc/self/limits"); after != before {
			t.Errorf("our own limits, which a job inherits, changed from\n%sto\n%s", before, after)
		}
	})
}

func TestFindRefusesAProgramThatAnotherUserCouldReplace(t *testing.T) {
	testrig.Isolated(t, testrig.CurrentMode(), func(t *testing.T) {
		const dir, program = "/usr/local/sbin", "/usr/local/sbin/second"
		testrig.Tmpfs(t, dir, 1<<20)
		if _, err := Find("first", "second"); !errors.Is(err, ErrMissing) {
			t.Errorf("with no such program: %v", err)
		}
		testrig.WriteFile(t, program, "", 0o755)
		if path, err := Find("first", "second"); err != nil || path != program {
			t.Errorf("got %q, %v", path, err)
		}
		testrig.Check(t, os.Chmod(dir, 0o775))
		path, err := Find("first", "second")
		if untrusted, ok := errors.AsType[*safefs.UntrustedError](err); !ok || untrusted.Path != dir || path != "" {
			t.Errorf("in a directory that a group can write: %q, %v", path, err)
		}
	})
}

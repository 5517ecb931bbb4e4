package reexec

import (
	"os"
	"testing"
	"time"

	"golang.org/x/sys/unix"

	"accelgate/executor/internal/exit"
	"accelgate/internal/sys/proc"
	"accelgate/internal/testrig"
)

// TestMain stops the paused child before it answers, as the job's user can once the child has their uid.
func TestMain(m *testing.M) {
	if len(os.Args) > 1 && os.Args[1] == Flag {
		_ = unix.Kill(os.Getpid(), unix.SIGSTOP)
		return
	}
	m.Run()
}

func TestAStoppedChildDoesNotBlockTheExecutor(t *testing.T) {
	child, err := StartPaused(nil, true)
	testrig.Check(t, err)
	id, err := proc.Identify(child.Pid())
	testrig.Check(t, err)
	child.timeout = time.Millisecond
	err = child.SetProgram(Program{Args: []string{"true"}})
	if code, _ := exit.Of(err); code != exit.IdentityChange {
		t.Errorf("got %v, exit code %d", err, code)
	}
	if child.Kill(); id.Alive() {
		t.Error("the child is still alive")
	}
}

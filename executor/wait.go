package executor

import (
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"strings"
	"syscall"

	"accelgate/executor/internal/account"
	"accelgate/executor/internal/confine"
	"accelgate/executor/internal/exit"
	"accelgate/executor/internal/job"
	"accelgate/executor/internal/reexec"
)

const (
	waitMode   = "wait"
	terminated = 128 + int(syscall.SIGTERM)
	killed     = 128 + int(syscall.SIGKILL)
)

// waiter is everything that the executor keeps while a job runs. For a localizer, only Pid is set.
type waiter struct {
	Pid       int
	Container string
	PidFile   []byte // need not be UTF-8
	Manager   account.Identity
}

func (w waiter) reexecAndWait() error {
	if state, err := json.Marshal(w); err == nil {
		_ = reexec.Replace(waitMode, string(state)) // if this returns, waiting here only takes more memory
	}
	return w.wait()
}

func resumeWaiting(args []string) error {
	var w waiter
	if err := json.Unmarshal([]byte(strings.Join(args, "")), &w); err != nil {
		return exit.Arguments.Wrap(err)
	}
	return w.wait()
}

func (w waiter) wait() error {
	status, err := reexec.Wait(w.Pid)
	if err != nil {
		return err
	}
	if w.Container != "" {
		w.finish(status)
	}
	return exit.Job(status)
}

// finish cleans up after the job, and only warns of failures. The NodeManager must get the job's
// own exit code even if the clean-up fails, or the configuration broke while the job ran.
func (w waiter) finish(status int) {
	failures := job.WriteExitCode(w.Manager, string(w.PidFile), status)
	n, err := restoreNode(w.Manager.UID)
	if err == nil {
		if status == terminated {
			confine.AwaitGroup(n, w.Container, w.Pid)
		}
		err = confine.Finish(n, w.Container, status == terminated || status == killed)
	}
	if failures = errors.Join(failures, err); failures != nil {
		fmt.Fprintln(os.Stderr, "container-executor: warning:", failures)
	}
}

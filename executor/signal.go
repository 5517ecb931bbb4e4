package executor

import (
	"errors"
	"strconv"

	"golang.org/x/sys/unix"

	"accelgate/executor/internal/account"
	"accelgate/executor/internal/exit"
	"accelgate/executor/internal/job"
)

// signalJob signals a job's process group with the rights of its user.
func signalJob(_ *job.Node, runAs account.User, _ string, args []string) error {
	if len(args) != 2 {
		return exit.Arguments.Errorf("signal takes PID SIGNAL; got %d arguments", len(args))
	}
	pid, pidErr := strconv.ParseInt(args[0], 10, 32)
	signal, signalErr := strconv.ParseInt(args[1], 10, 32)
	if pidErr != nil || signalErr != nil {
		return exit.Arguments.Errorf("signal takes two numbers, not %.100q", args)
	}
	// To the kernel, group 1 means every process and group 0 our own.
	if pid <= 1 {
		return exit.NoSuchProcess.Errorf("%d is not a job's pid", pid)
	}
	if err := runAs.Become(); err != nil {
		return err
	}
	err := unix.Kill(-int(pid), unix.Signal(signal))
	switch {
	case err == nil:
		return nil
	case errors.Is(err, unix.ESRCH), errors.Is(err, unix.EPERM): // EPERM: the pid was reused by another user
		return exit.NoSuchProcess.Errorf("%s has no process group %d", runAs.Name, pid)
	}
	return exit.CannotSignal.Errorf("signal %d to process group %d: %w", signal, pid, err)
}

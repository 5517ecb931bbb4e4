package executor

import (
	"accelgate/executor/internal/account"
	"accelgate/executor/internal/exit"
	"accelgate/executor/internal/job"
	"accelgate/executor/internal/reexec"
)

// localizerUmask is a NodeManager's usual umask. The directories above the localizer's files keep other users out.
const localizerUmask = 0o022

// initialize makes an application's directories, and runs the localizer that fills them.
func initialize(n *job.Node, runAs account.User, user string, args []string) error {
	if len(args) < 6 {
		return exit.Arguments.Errorf("initialize takes APP CONTAINER TOKENS LOCAL_DIRS LOG_DIRS COMMAND...; got %d arguments", len(args))
	}
	j := &job.Job{
		RunAs: runAs, User: user, App: args[0], Container: args[1], Tokens: args[2],
		LocalDirs: job.SplitList(args[3]), LogDirs: job.SplitList(args[4]),
	}
	if err := j.Check(); err != nil {
		return err
	}
	appDir, err := j.PrepareLocalizer(n)
	if err != nil {
		return err
	}
	// Run it as a child rather than by exec: its user can choose its exit code, which exit.Job must filter.
	child, err := reexec.StartPaused(nil, false)
	if err != nil {
		return err
	}
	localizer := reexec.Program{As: runAs.Identity, Dir: appDir, Args: args[5:], Env: n.Environment, Umask: localizerUmask}
	if err := child.SetProgram(localizer); err != nil {
		child.Kill()
		return err
	}
	child.Resume()
	return waiter{Pid: child.Pid()}.reexecAndWait()
}

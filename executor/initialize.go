package executor

import (
	"accelgate/executor/internal/account"
	"accelgate/executor/internal/exit"
	"accelgate/executor/internal/job"
	"accelgate/executor/internal/reexec"
)

// localizerUmask is a NodeManager's usual one. The directories above the localizer's files keep other users out.
const localizerUmask = 0o022

// initialize makes an application's directories, and becomes the localizer that fills them.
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
	// The localizer is its user's process, so they can choose its exit code, and the NodeManager acts on that too.
	held, err := reexec.Start(nil, false)
	if err != nil {
		return err
	}
	if err := held.Assign(reexec.Program{As: runAs.Identity, Dir: appDir, Args: args[5:], Env: n.Environment, Umask: localizerUmask}); err != nil {
		held.Abandon()
		return err
	}
	held.Release()
	return waiter{Pid: held.Pid()}.shrinkAndWait()
}

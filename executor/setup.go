package executor

import (
	"fmt"
	"os"
	"os/signal"
	"strconv"
	"strings"

	"golang.org/x/sys/unix"

	"accelgate/config"
	"accelgate/executor/internal/account"
	"accelgate/executor/internal/exit"
	"accelgate/executor/internal/job"
)

const ownProgram = "/proc/self/exe"

type loader func(program string) (*config.ExecutorFiles, error)

// setUp resets the process state that the caller controls, and checks the program and its configuration.
// A signal, the most frequent call, skips two steps: it needs no device settings, and drops root at once.
func setUp(forSignal bool) (*job.Node, []config.ExecutorWarning, error) {
	var program unix.Stat_t
	if err := unix.Stat(ownProgram, &program); err != nil {
		return nil, nil, exit.BadProgram.Errorf("%s: %w; mount /proc", ownProgram, err)
	}
	if program.Uid != 0 || program.Mode&unix.S_ISUID == 0 || program.Mode&0o023 != 0 || os.Geteuid() != 0 {
		return nil, nil, exit.BadProgram.Errorf("%s has owner %d and mode %o, and runs as uid %d; "+
			"it must be owned by root, with mode 6050, on a filesystem mounted without nosuid",
			programPath(), program.Uid, program.Mode&0o7777, os.Geteuid())
	}
	caller, err := account.Caller()
	if err != nil {
		return nil, nil, err
	}
	load := config.LoadForExecutor
	if forSignal {
		load = config.LoadExecutorPolicy
	} else if err := account.BecomeRoot(); err != nil {
		return nil, nil, err
	}
	environment, err := resetProcess()
	if err != nil {
		return nil, nil, err
	}
	n, warnings, err := loadNode(caller, load)
	if err != nil {
		return nil, nil, err
	}
	if int(program.Gid) != n.Manager.GID {
		return nil, nil, exit.BadProgram.Errorf("%s has group %d, but %s names %q, which is %d; chgrp it, then chmod 6050",
			programPath(), program.Gid, n.PolicyFile, n.Policy.Group, n.Manager.GID)
	}
	n.Environment = environment
	return n, warnings, nil
}

// resetProcess resets the environment, umask, working directory and descriptors.
// It returns the caller's environment as it was before the Go runtime added to it.
func resetProcess() ([]string, error) {
	os.Clearenv()
	unix.Umask(0o022)
	signal.Ignore(unix.SIGPIPE) // the NodeManager may be gone when we write to it
	if err := os.Chdir("/"); err != nil {
		return nil, err
	}
	if err := closeInheritedOnExec(); err != nil {
		return nil, err
	}
	environment, err := os.ReadFile("/proc/self/environ")
	return strings.FieldsFunc(string(environment), func(r rune) bool { return r == 0 }), err
}

func closeInheritedOnExec() error {
	if unix.CloseRange(3, ^uint(0), unix.CLOSE_RANGE_CLOEXEC) == nil {
		return nil
	}
	open, err := os.ReadDir("/proc/self/fd") // before Linux 5.11
	for _, entry := range open {
		if fd, _ := strconv.Atoi(entry.Name()); fd > 2 {
			unix.CloseOnExec(fd)
		}
	}
	return err
}

// loadNode reads the configuration. Its failures mark the node unhealthy.
func loadNode(caller account.Identity, load loader) (*job.Node, []config.ExecutorWarning, error) {
	found, err := load(programPath())
	if err != nil {
		return nil, nil, exit.BadConfig.Wrap(err)
	}
	policy := &found.Config.Executor
	if policy.Group == "" {
		return nil, nil, exit.BadConfig.Errorf("%s names no group; "+
			"set yarn.nodemanager.linux-container-executor.group (group in [executor]) to the NodeManager's", found.PolicyFile)
	}
	if caller.GID, err = account.GroupID(policy.Group); err != nil {
		return nil, nil, exit.BadConfig.Wrap(fmt.Errorf("%s: %w", found.PolicyFile, err))
	}
	return &job.Node{Config: found.Config, Policy: policy, PolicyFile: found.PolicyFile, Manager: caller}, found.Warnings, nil
}

// restoreNode reads the configuration again after a wait, during which it was not kept in memory.
func restoreNode(managerUID int) (*job.Node, error) {
	n, _, err := loadNode(account.Identity{UID: managerUID}, config.LoadForExecutor)
	return n, err
}

func programPath() string {
	path, _ := os.Readlink(ownProgram) // setUp has checked it
	return path
}

package sandbox

import (
	"errors"
	"fmt"
	"os"
	"strconv"
	"strings"
	"syscall"
	"time"

	"golang.org/x/sys/unix"

	"accelgate/internal/sys/environ"
	"accelgate/internal/sys/tool"
)

// A shell's exit codes.
const (
	codeCannotRun = 126
	CodeNotFound  = 127
	codeSignal    = 128
)

// closed stands in syscall.ProcAttr.Files for a descriptor that the child does not get.
const closed = ^uintptr(0)

// Command is a program to run, with all that it would have inherited from this process's parent.
type Command struct {
	// Starting, if set, is called once the sandbox is complete. Its error keeps the command from running.
	Starting func() error
	// Stopping, if set, is called when a SIGTERM has been passed on.
	Stopping func()
	// TimeLimit, unless it is 0, is how long the command may run. It then gets SIGTERM, and later SIGKILL.
	TimeLimit time.Duration
	// TimedOut, if set, is called when that time has passed. Run does not return before it has.
	TimedOut func()

	args, env []string
	caller    *Caller
	identity  *syscall.Credential
	files     []uintptr
	umask     int
}

// Exit is how a command ended.
type Exit struct {
	// Code is its exit code, or 128 plus the signal that ended it.
	Code     int
	TimedOut bool
	// Interrupted is set if SIGINT reached this process, and ended the command.
	Interrupted bool
}

// NotFoundError is the failure to find a command's program.
type NotFoundError struct{ program string }

func (e NotFoundError) Error() string {
	return fmt.Sprintf("cannot run %q: %v", e.program, unix.ENOENT)
}

// Inherit describes a command, for a caller or, if that is nil, for root. Call it before anything
// opens a file: vendors' libraries leave descriptors open that would look like inherited ones.
// From here on, the caller's umask applies to the command alone. envFile, if set, adds to the environment.
func Inherit(args []string, caller *Caller, envFile string) (Command, error) {
	c := Command{args: args, caller: caller, env: os.Environ(), umask: unix.Umask(0o022)}
	if caller != nil {
		c.env, c.identity = caller.environment(c.env), &caller.identity
	}
	open, err := os.ReadDir("/proc/self/fd")
	for _, entry := range open {
		fd, _ := strconv.Atoi(entry.Name())
		if flags, err := unix.FcntlInt(uintptr(fd), unix.F_GETFD, 0); err != nil || flags&unix.FD_CLOEXEC != 0 {
			continue
		}
		for len(c.files) <= fd {
			c.files = append(c.files, closed)
		}
		c.files[fd] = uintptr(fd)
		if fd > unix.Stderr {
			unix.CloseOnExec(fd) // so that discovery's tools do not inherit it
		}
	}
	if err == nil && envFile != "" {
		var added []string
		added, err = readEnvFile(envFile, caller)
		c.env = environ.Set(c.env, added...)
	}
	return c, err
}

// CheckExists fails with a NotFoundError if the caller would not find the program.
func (c Command) CheckExists() error {
	return c.caller.as(func() error {
		for _, path := range c.candidates() {
			if err := unix.Access(path, unix.F_OK); !errors.Is(err, unix.ENOENT) && !errors.Is(err, unix.ENOTDIR) {
				return nil
			}
		}
		return NotFoundError{c.args[0]}
	})
}

// Environ is the command's environment, before a plan adds to it.
func (c Command) Environ() []string { return c.env }

// run starts the command in the pause process's mount namespace, and waits for it to exit.
func (c Command) run(pausePid int) (exit Exit, err error) {
	exit.Code = 1
	defer c.caller.lendTerminal()()
	err = onOwnThread(func() error {
		dir, err := enter(pausePid)
		if err != nil {
			return err
		}
		unix.Umask(c.umask)
		relay, err := newRelay()
		if err != nil {
			return err
		}
		pid, err := c.start(dir)
		if err != nil {
			if exit.Code = codeCannotRun; errors.Is(err, unix.ENOENT) {
				exit.Code = CodeNotFound
			}
			if dir != "" {
				return fmt.Errorf("cannot run %q in the directory %q: %w", c.args[0], dir, err)
			}
			return fmt.Errorf("cannot run %q: %w", c.args[0], err)
		}
		c.closeInheritedFDs()
		exit, err = relay.wait(pid, c)
		return err
	})
	return exit, err
}

// enter moves this thread into the pause process's mount namespace, in the same working directory.
// That can fail for root on NFS, or the path may name another directory by now. Then enter
// returns the path, and the command changes to it with the caller's own rights.
func enter(pausePid int) (dir string, err error) {
	if dir, err = unix.Getwd(); err != nil {
		return "", fmt.Errorf("the working directory is gone (%w); change to another", err)
	}
	before, _ := os.Stat(".")
	namespace, err := os.Open(fmt.Sprintf("/proc/%d/ns/mnt", pausePid))
	if err != nil {
		return "", err
	}
	defer namespace.Close()
	if err := unix.Unshare(unix.CLONE_FS); err != nil {
		return "", os.NewSyscallError("unshare", err)
	}
	if err := unix.Setns(int(namespace.Fd()), unix.CLONE_NEWNS); err != nil {
		return "", os.NewSyscallError("setns", err)
	}
	if unix.Chdir(dir) == nil {
		if now, _ := os.Stat("."); os.SameFile(before, now) {
			return "", nil
		}
	}
	return dir, unix.Chdir("/")
}

// start searches PATH as execvp does, by trying: so the caller's rights decide, and not root's.
func (c Command) start(dir string) (pid int, err error) {
	attributes := &syscall.ProcAttr{
		Dir: dir, Env: c.env, Files: c.files,
		Sys: &syscall.SysProcAttr{Credential: c.identity, Pdeathsig: unix.SIGKILL},
	}
	failure := error(unix.ENOENT)
	for _, path := range c.candidates() {
		pid, err = syscall.ForkExec(path, c.args, attributes)
		switch {
		case errors.Is(err, unix.ENOEXEC): // a script with no #! line
			return syscall.ForkExec("/bin/sh", append([]string{"sh", "--", path}, c.args[1:]...), attributes)
		case errors.Is(err, unix.EACCES):
			failure = err
		case !errors.Is(err, unix.ENOENT) && !errors.Is(err, unix.ENOTDIR):
			return pid, err
		}
	}
	return 0, failure
}

func (c Command) candidates() (paths []string) {
	name, search := c.args[0], environ.Get(c.env, "PATH")
	if name == "" || strings.Contains(name, "/") {
		return []string{name}
	}
	if search == "" {
		search = tool.SystemPath
	}
	for dir := range strings.SplitSeq(search, ":") {
		if dir == "" {
			dir = "."
		}
		paths = append(paths, dir+"/"+name)
	}
	return paths
}

// closeInheritedFDs closes this process's copies, except stderr, so that a pipe closes when the command does.
func (c Command) closeInheritedFDs() {
	null, err := os.OpenFile(os.DevNull, os.O_RDWR, 0)
	if err != nil {
		return
	}
	defer null.Close()
	for _, fd := range c.files {
		if fd != closed && int(fd) != unix.Stderr {
			_ = unix.Dup3(int(null.Fd()), int(fd), unix.O_CLOEXEC) // else it closes at exit
		}
	}
}

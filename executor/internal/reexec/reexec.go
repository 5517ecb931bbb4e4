// Package reexec runs the executor again in a special mode, because Go cannot fork without exec. In one mode a
// paused child becomes the user's program. In another, a process with little memory waits for that program.
package reexec

import (
	"errors"
	"fmt"
	"os"
	"os/exec"
	"syscall"
	"time"

	"golang.org/x/sys/unix"

	"accelgate/executor/internal/account"
	"accelgate/executor/internal/exit"
	"accelgate/internal/sys/environ"
	"accelgate/internal/sys/safefs"
)

const (
	// Flag is the first argument of a re-executed copy. The second is its mode.
	Flag = "--stage"
	// BecomeMode is the mode of the child that StartPaused starts.
	BecomeMode = "become"

	self      = "/proc/self/exe"
	channelFd = 3

	setUpTimeout = time.Minute
)

// Program is what a paused child executes.
type Program struct {
	As    account.Identity
	Dir   string
	Args  []string // Args[0] is the path
	Env   []string
	Umask int
}

// Paused is a child that runs nothing until Resume, so that it can be confined first. It exits if its parent does.
type Paused struct {
	process *os.Process
	channel *os.File
	timeout time.Duration
}

// StartPaused starts the child. If terminal is not nil, it is the child's stdin, stdout and stderr.
func StartPaused(terminal *os.File, ownSession bool) (*Paused, error) {
	pair, err := unix.Socketpair(unix.AF_UNIX, unix.SOCK_STREAM|unix.SOCK_CLOEXEC, 0)
	if err != nil {
		return nil, exit.CannotRun.Errorf("socketpair: %w", err)
	}
	_ = unix.SetNonblock(pair[0], true) // for SetReadDeadline, which reports a failure
	ours, theirs := os.NewFile(uintptr(pair[0]), "channel"), os.NewFile(uintptr(pair[1]), "channel")
	defer theirs.Close()
	files := []*os.File{os.Stdin, os.Stdout, os.Stderr, theirs}
	if terminal != nil {
		files = []*os.File{terminal, terminal, terminal, theirs}
	}
	process, err := os.StartProcess(self, []string{"container-executor", Flag, BecomeMode}, &os.ProcAttr{
		Dir: "/", Env: smallEnvironment(), Files: files,
		Sys: &syscall.SysProcAttr{Setsid: ownSession, Setctty: terminal != nil},
	})
	if err != nil {
		return nil, exit.CannotRun.Wrap(errors.Join(err, ours.Close()))
	}
	return &Paused{process, ours, setUpTimeout}, nil
}

// Pid is the child's pid, which the program keeps.
func (p *Paused) Pid() int { return p.process.Pid }

// SetProgram returns once the child has the program's identity. From then on, that user can signal it.
func (p *Paused) SetProgram(program Program) error {
	if _, err := p.channel.Write(program.encode()); err != nil {
		return exit.CannotRun.Wrap(err)
	}
	// The user can stop the child before it answers. The NodeManager has no pid yet, and could not end the launch.
	err := p.channel.SetReadDeadline(time.Now().Add(p.timeout))
	if err == nil {
		_, err = p.channel.Read(make([]byte, 1))
	}
	if err != nil {
		return exit.IdentityChange.Errorf("the job's process exited or was stopped while it became uid %d: %w", program.As.UID, err)
	}
	return nil
}

// Resume lets the program run. If the child was killed meanwhile, Wait reports that.
func (p *Paused) Resume() {
	_, _ = p.channel.Write([]byte{1})
	_ = p.channel.Close()
}

// Kill ends a child that was not resumed.
func (p *Paused) Kill() {
	_ = p.process.Kill() // it may have ended already
	_, _ = p.process.Wait()
	_ = p.channel.Close()
}

// RunBecome is the child's side of StartPaused. It returns only on failure.
func RunBecome() error {
	unix.CloseOnExec(channelFd)
	channel := os.NewFile(channelFd, "channel")
	program, err := decodeProgram(channel)
	if err != nil {
		return exit.CannotRun.Errorf("the executor sent no program: %w", err)
	}
	if err := program.As.Become(); err != nil {
		return err
	}
	if _, err := channel.Write([]byte{1}); err != nil {
		return exit.CannotRun.Wrap(err)
	}
	if _, err := channel.Read(make([]byte, 1)); err != nil {
		return exit.CannotRun.Errorf("the executor ended before the job could start")
	}
	return exit.CannotRun.Wrap(program.exec())
}

// exec behaves as execvp does: a bare name is searched for in the program's PATH, and a file with no #! goes to sh.
func (p Program) exec() error {
	dir, err := safefs.OpenDir(p.Dir)
	if err != nil {
		return err
	}
	if err := unix.Fchdir(dir.Fd()); err != nil {
		return fmt.Errorf("enter %q: %w", p.Dir, err)
	}
	unix.Umask(p.Umask)
	path, err := p.locate()
	if err != nil {
		return err
	}
	err = syscall.Exec(path, p.Args, p.Env)
	if errors.Is(err, unix.ENOEXEC) {
		err = syscall.Exec("/bin/sh", append([]string{"sh", path}, p.Args[1:]...), p.Env)
	}
	return fmt.Errorf("run %q: %w", path, err)
}

func (p Program) locate() (string, error) {
	search, set := environ.Lookup(p.Env, "PATH")
	if !set {
		search = "/usr/bin:/bin"
	}
	if err := os.Setenv("PATH", search); err != nil {
		return "", err
	}
	return exec.LookPath(p.Args[0])
}

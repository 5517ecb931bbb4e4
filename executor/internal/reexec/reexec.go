// Package reexec runs further copies of the executor, since Go cannot fork:
// one that becomes the user's program, and a small one that waits for it.
package reexec

import (
	"errors"
	"fmt"
	"os"
	"os/exec"
	"syscall"

	"golang.org/x/sys/unix"

	"accelgate/executor/internal/account"
	"accelgate/executor/internal/exit"
	"accelgate/internal/sys/environ"
	"accelgate/internal/sys/safefs"
)

const (
	// Flag is the first argument of every stage; the second is its name.
	Flag = "--stage"
	// Become is the name of the stage that Start runs.
	Become = "become"

	self      = "/proc/self/exe"
	channelFd = 3
)

// Program is what a stage turns into.
type Program struct {
	As    account.Identity
	Dir   string
	Args  []string // Args[0] is the path
	Env   []string
	Umask int
}

// Held is a stage that runs nothing until Release, and ends if its parent does first.
type Held struct {
	process *os.Process
	channel *os.File
}

// Start starts a stage. A terminal, if there is one, is its standard descriptors.
func Start(terminal *os.File, ownSession bool) (*Held, error) {
	pair, err := unix.Socketpair(unix.AF_UNIX, unix.SOCK_STREAM|unix.SOCK_CLOEXEC, 0)
	if err != nil {
		return nil, exit.CannotRun.Errorf("socketpair: %w", err)
	}
	ours, theirs := os.NewFile(uintptr(pair[0]), "stage"), os.NewFile(uintptr(pair[1]), "stage")
	defer theirs.Close()
	files := []*os.File{os.Stdin, os.Stdout, os.Stderr, theirs}
	if terminal != nil {
		files = []*os.File{terminal, terminal, terminal, theirs}
	}
	process, err := os.StartProcess(self, []string{"container-executor", Flag, Become}, &os.ProcAttr{
		Dir: "/", Env: smallEnvironment(), Files: files,
		Sys: &syscall.SysProcAttr{Setsid: ownSession, Setctty: terminal != nil},
	})
	if err != nil {
		return nil, exit.CannotRun.Wrap(errors.Join(err, ours.Close()))
	}
	return &Held{process, ours}, nil
}

// Pid is the stage's, and will be the program's.
func (h *Held) Pid() int { return h.process.Pid }

// Assign returns once the stage has the program's identity, so that from here its user can signal it.
func (h *Held) Assign(program Program) error {
	if _, err := h.channel.Write(program.encode()); err != nil {
		return exit.CannotRun.Wrap(err)
	}
	if _, err := h.channel.Read(make([]byte, 1)); err != nil {
		return exit.IdentityChange.Errorf("the process ended before it became uid %d", program.As.UID)
	}
	return nil
}

// Release lets the program run. If the stage was killed meanwhile, waiting for it says so.
func (h *Held) Release() {
	_, _ = h.channel.Write([]byte{1})
	_ = h.channel.Close()
}

// Abandon ends a stage that was not released.
func (h *Held) Abandon() {
	_ = h.process.Kill() // it may have ended already
	_, _ = h.process.Wait()
	_ = h.channel.Close()
}

// RunBecome is the stage's side of Start. It returns only on failure.
func RunBecome() error {
	unix.CloseOnExec(channelFd)
	channel := os.NewFile(channelFd, "stage")
	program, err := decodeProgram(channel)
	if err != nil {
		return exit.CannotRun.Errorf("no program was assigned: %w", err)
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

// exec behaves as execvp does: a bare name is sought in the program's PATH, and a file with no #! goes to sh.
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
	err = syscall.Exec(path, p.Args, p.Env) //nolint:gosec // root was given up for good
	if errors.Is(err, unix.ENOEXEC) {
		err = syscall.Exec("/bin/sh", append([]string{"sh", path}, p.Args[1:]...), p.Env) //nolint:gosec // likewise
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

package testrig

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"strings"
	"syscall"
	"testing"
	"time"

	"golang.org/x/sys/unix"
)

// waitTimeout bounds every wait. It only ends a hang, so it suits a slow, busy machine.
const waitTimeout = 4 * time.Minute

// Result is how a command ended.
type Result struct {
	Command        string
	Stdout, Stderr string
	Code           int // -1 if a signal ended it, or it never ran
}

func (r Result) String() string {
	return fmt.Sprintf("%s\nexit %d\nstdout: %s\nstderr: %s", r.Command, r.Code, r.Stdout, r.Stderr)
}

// Must ends the test unless the command succeeded, and returns its standard output.
func (r Result) Must(t testing.TB) string {
	t.Helper()
	if r.Code != 0 {
		t.Fatal(r)
	}
	return r.Stdout
}

// MustFail ends the test unless the command failed with each of the phrases on standard error.
func (r Result) MustFail(t testing.TB, phrases ...string) {
	t.Helper()
	if r.Code == 0 {
		t.Fatalf("want a failure: %s", r)
	}
	for _, phrase := range phrases {
		if !strings.Contains(r.Stderr, phrase) {
			t.Fatalf("want %q on stderr: %s", phrase, r)
		}
	}
}

// Run runs a command to its end. It is safe in any goroutine and in a cleanup.
func Run(t testing.TB, program string, args ...string) Result {
	t.Helper()
	return Finish(t, exec.Command(program, args...))
}

// Finish is Run for a command that the caller has prepared.
func Finish(t testing.TB, command *exec.Cmd) Result {
	t.Helper()
	return Start(t, command).Wait()
}

// Process is a command that has been started.
type Process struct {
	command        *exec.Cmd
	stdout, stderr *os.File
	ended          chan struct{}
	result         Result
}

// Start starts a command and collects the output that the caller has not redirected.
// A failure to start shows in the Result.
func Start(t testing.TB, command *exec.Cmd) *Process {
	t.Helper()
	p := &Process{command: command, ended: make(chan struct{})}
	p.result = Result{Command: command.String(), Code: -1}
	if err := p.start(); err != nil {
		p.result.Stderr = err.Error()
		close(p.ended)
		return p
	}
	go p.collect()
	t.Cleanup(func() { p.Stop(syscall.SIGKILL) })
	return p
}

// start collects in files: a detached container would hold a pipe open.
func (p *Process) start() error {
	for _, file := range []**os.File{&p.stdout, &p.stderr} {
		var err error
		if *file, err = os.OpenFile(os.TempDir(), unix.O_TMPFILE|os.O_RDWR|os.O_APPEND, 0o666); err != nil {
			return err
		}
	}
	if p.command.Stdout == nil {
		p.command.Stdout = p.stdout
	}
	if p.command.Stderr == nil {
		p.command.Stderr = p.stderr
	}
	return p.command.Start()
}

func (p *Process) collect() {
	defer close(p.ended)
	defer p.stdout.Close()
	defer p.stderr.Close()
	err := p.command.Wait()
	p.result.Code = p.command.ProcessState.ExitCode()
	p.result.Stdout, p.result.Stderr = contents(p.stdout), contents(p.stderr)
	if exit := new(exec.ExitError); err != nil && (!errors.As(err, &exit) || p.result.Code < 0) {
		p.result.Stderr += "\n" + err.Error()
	}
}

func contents(file *os.File) string {
	text, err := os.ReadFile(fmt.Sprintf("/proc/self/fd/%d", file.Fd()))
	if err != nil {
		return err.Error()
	}
	return string(text)
}

// Pid is the process's id.
func (p *Process) Pid() int { return p.command.Process.Pid }

// Ended reports whether the process has ended.
func (p *Process) Ended() bool {
	select {
	case <-p.ended:
		return true
	default:
		return false
	}
}

// Output is the standard output so far.
func (p *Process) Output() string {
	if p.Ended() {
		return p.result.Stdout
	}
	return contents(p.stdout)
}

// Errors is the standard error so far.
func (p *Process) Errors() string {
	if p.Ended() {
		return p.result.Stderr
	}
	return contents(p.stderr)
}

// Wait waits for the end, and kills a process that hangs.
func (p *Process) Wait() Result {
	select {
	case <-p.ended:
	case <-time.After(waitTimeout):
		_ = p.command.Process.Kill() // it may have just ended
		<-p.ended
	}
	return p.result
}

// Signal sends a signal, unless the process has ended.
func (p *Process) Signal(signal syscall.Signal) {
	if !p.Ended() {
		_ = p.command.Process.Signal(signal) // it may have just ended
	}
}

// Stop sends a signal and waits for the end.
func (p *Process) Stop(signal syscall.Signal) Result {
	p.Signal(signal)
	return p.Wait()
}

// Eventually waits until done reports true; what names the wait if it never does.
func Eventually(t testing.TB, what string, done func() bool) {
	t.Helper()
	ctx, cancel := context.WithTimeout(context.Background(), waitTimeout)
	defer cancel()
	for pause := time.Millisecond; !done(); pause = min(2*pause, 100*time.Millisecond) {
		if ctx.Err() != nil {
			t.Fatalf("waited %s for %s", waitTimeout, what)
		}
		time.Sleep(pause)
	}
}

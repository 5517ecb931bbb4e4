// Package tool runs helper programs with a deadline, bounded output, a fixed environment and usable resource limits.
package tool

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"
	"time"

	"accelgate/internal/sys/proc"
	"accelgate/internal/sys/safefs"
)

// SystemPath is the fixed PATH in which programs are searched for. The caller's PATH
// is never used.
const SystemPath = "/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin"

const (
	maxOutput   = 16 << 20
	maxStderr   = 2 << 10
	killTimeout = time.Second
)

// ErrMissing matches the failure to find a program.
var ErrMissing = errors.New("is in none of " + SystemPath)

// Env is the whole environment of a program that runs as root.
func Env() []string { return []string{"PATH=" + SystemPath, "LC_ALL=C"} }

// Find returns the first of the named programs that is in SystemPath.
// For the host's root, it fails if another user could replace that program.
func Find(names ...string) (string, error) {
	for _, name := range names {
		for _, dir := range filepath.SplitList(SystemPath) {
			if path := filepath.Join(dir, name); isProgram(path) {
				return trusted(path, proc.HostRoot())
			}
		}
	}
	return "", fmt.Errorf("%s %w", strings.Join(names, " or "), ErrMissing)
}

// FindRuntime returns runc or else crun. CRI-O's own packages keep both off the PATH, and use crun.
func FindRuntime() (string, error) {
	path, err := Find("runc", "crun")
	for _, crio := range []string{"/usr/libexec/crio/crun", "/usr/libexec/crio/runc"} {
		if errors.Is(err, ErrMissing) && isProgram(crio) {
			return trusted(crio, proc.HostRoot())
		}
	}
	return path, err
}

// Sibling returns another of accelgate's programs: the one beside the running program, or else the installed one.
// Whoever can replace the first can replace the running program too, so it needs a check only under setuid,
// where the caller may have linked the running program into a directory of their own.
func Sibling(name string) (string, error) {
	if self, err := os.Executable(); err == nil {
		if path := filepath.Join(filepath.Dir(self), name); isProgram(path) {
			info, err := os.Stat("/proc/self/exe")
			return trusted(path, err != nil || info.Mode()&os.ModeSetuid != 0)
		}
	}
	path, err := Find(name)
	if errors.Is(err, ErrMissing) {
		return "", fmt.Errorf("%w; install the accelgate package", err)
	}
	return path, err
}

func trusted(path string, check bool) (string, error) {
	if check {
		if err := safefs.CheckTrusted(path); err != nil {
			return "", err
		}
	}
	return path, nil
}

func isProgram(path string) bool {
	info, err := os.Stat(path)
	return err == nil && info.Mode().IsRegular() && info.Mode()&0o111 != 0
}

// Output runs the program with Env until the context ends; see Run.
func Output(ctx context.Context, path string, args ...string) ([]byte, error) {
	command := exec.Command(path, args...)
	command.Env = Env()
	return Run(ctx, command)
}

// Run runs the command in a process group of its own, and kills that group when the context ends.
// It returns the standard output even if the command fails; the error then quotes the start of its stderr.
// A command of root's starts with at least the usual resource limits, so do not start a job this way.
func Run(ctx context.Context, command *exec.Cmd) ([]byte, error) {
	ctx, cancel := context.WithCancelCause(ctx)
	defer cancel(nil)
	stdout := &capped{limit: maxOutput, full: func() {
		cancel(fmt.Errorf("printed more than the limit of %d MiB", maxOutput>>20))
	}}
	stderr := &capped{limit: maxStderr, full: func() {}}
	command.Stdout, command.Stderr, command.Dir = stdout, stderr, "/"
	if command.SysProcAttr == nil {
		command.SysProcAttr = &syscall.SysProcAttr{}
	}
	command.SysProcAttr.Setpgid = true
	command.WaitDelay = killTimeout / 2 // a daemon that it started may keep the pipes open
	if err := startWithLimits(command); err != nil {
		return nil, err
	}
	done := make(chan error, 1)
	go func() { done <- command.Wait() }()
	var err error
	select {
	case err = <-done:
	case <-ctx.Done():
		_ = syscall.Kill(-command.Process.Pid, syscall.SIGKILL) // it may have exited already
		select {
		case <-done: //nolint:errcheck // the timeout is the error
		case <-time.After(killTimeout): // in uninterruptible sleep, as in a hung driver
			return nil, stopped(ctx, command.Path)
		}
	}
	switch {
	case ctx.Err() != nil:
		return stdout.kept.Bytes(), stopped(ctx, command.Path)
	case err == nil || errors.Is(err, exec.ErrWaitDelay):
		return stdout.kept.Bytes(), nil
	case stderr.kept.Len() == 0:
		return stdout.kept.Bytes(), fmt.Errorf("%s: %w", command.Path, err)
	}
	return stdout.kept.Bytes(), fmt.Errorf("%s: %w: %q", command.Path, err, bytes.TrimSpace(stderr.kept.Bytes()))
}

func stopped(ctx context.Context, path string) error {
	if cause := context.Cause(ctx); !errors.Is(cause, context.DeadlineExceeded) {
		return fmt.Errorf("%s was stopped: %w", path, cause)
	}
	return fmt.Errorf("%s timed out and was stopped: %w", path, context.DeadlineExceeded)
}

// capped keeps the first bytes written to it.
type capped struct {
	kept  bytes.Buffer
	limit int
	full  func()
}

func (c *capped) Write(data []byte) (int, error) {
	fits := min(len(data), c.limit-c.kept.Len())
	c.kept.Write(data[:fits])
	if fits < len(data) {
		c.full()
	}
	return len(data), nil
}

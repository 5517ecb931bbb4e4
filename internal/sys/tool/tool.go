// Package tool runs helper programs under a deadline, with bounded output and a
// fixed environment.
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

	"accelgate/internal/sys/safefs"
)

// SystemPath holds the directories that programs are looked for in. The caller's
// PATH is never used.
const SystemPath = "/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin"

const (
	maxOutput     = 16 << 20
	maxComplaint  = 2 << 10
	afterDeadline = time.Second
)

// ErrMissing matches the failure to find a program.
var ErrMissing = errors.New("is in none of " + SystemPath)

// Env is the whole environment of a program that runs as root.
func Env() []string { return []string{"PATH=" + SystemPath, "LC_ALL=C"} }

// Find returns the first of the named programs that SystemPath holds.
func Find(names ...string) (string, error) {
	for _, name := range names {
		for _, dir := range filepath.SplitList(SystemPath) {
			if path := filepath.Join(dir, name); isProgram(path) {
				return path, nil
			}
		}
	}
	return "", fmt.Errorf("%s %w", strings.Join(names, " or "), ErrMissing)
}

// Sibling returns another of accelgate's programs: the one beside the running
// program, or else the installed one. For a setuid program it must be root's
// alone, since the caller may be able to write the directory.
func Sibling(name string) (string, error) {
	path, err := findSibling(name)
	if err != nil {
		return "", err
	}
	if self, err := os.Stat("/proc/self/exe"); err == nil && self.Mode()&os.ModeSetuid == 0 {
		return path, nil
	}
	if err := safefs.CheckTrusted(path); err != nil {
		return "", err
	}
	return path, nil
}

func findSibling(name string) (string, error) {
	if self, err := os.Executable(); err == nil {
		if path := filepath.Join(filepath.Dir(self), name); isProgram(path) {
			return path, nil
		}
	}
	path, err := Find(name)
	if err != nil {
		return "", fmt.Errorf("%w; install the accelgate package", err)
	}
	return path, nil
}

func isProgram(path string) bool {
	info, err := os.Stat(path)
	return err == nil && info.Mode().IsRegular() && info.Mode()&0o111 != 0
}

// Output runs the program with Env until the context ends; see Run.
func Output(ctx context.Context, path string, args ...string) ([]byte, error) {
	command := exec.Command(path, args...) //nolint:noctx // Run applies the context
	command.Env = Env()
	return Run(ctx, command)
}

// Run runs the command in a process group of its own, and kills that group when
// the context ends. It returns what was printed, also when the command fails;
// the error then quotes the start of its stderr.
func Run(ctx context.Context, command *exec.Cmd) ([]byte, error) {
	ctx, cancel := context.WithCancelCause(ctx)
	defer cancel(nil)
	stdout := &capped{room: maxOutput, full: func() {
		cancel(fmt.Errorf("printed more than the limit of %d MiB", maxOutput>>20))
	}}
	stderr := &capped{room: maxComplaint, full: func() {}}
	command.Stdout, command.Stderr, command.Dir = stdout, stderr, "/"
	if command.SysProcAttr == nil {
		command.SysProcAttr = &syscall.SysProcAttr{}
	}
	command.SysProcAttr.Setpgid = true
	command.WaitDelay = afterDeadline / 2 // a daemon that it left may hold the pipes
	if err := command.Start(); err != nil {
		return nil, err
	}
	done := make(chan error, 1)
	go func() { done <- command.Wait() }()
	var err error
	select {
	case err = <-done:
	case <-ctx.Done():
		_ = syscall.Kill(-command.Process.Pid, syscall.SIGKILL) // it may just have ended
		select {
		case <-done: //nolint:errcheck // the deadline is the error
		case <-time.After(afterDeadline): // stuck in a driver, where no signal reaches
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
	kept bytes.Buffer
	room int
	full func()
}

func (c *capped) Write(data []byte) (int, error) {
	fits := min(len(data), c.room-c.kept.Len())
	c.kept.Write(data[:fits])
	if fits < len(data) {
		c.full()
	}
	return len(data), nil
}

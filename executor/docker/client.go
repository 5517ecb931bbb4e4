package docker

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"
	"time"

	"accelgate/executor/internal/job"
	"accelgate/internal/sys/safefs"
	"accelgate/internal/sys/tool"
)

// A job can make dockerd hang, for example with a named pipe as its /etc/group, so every call has a timeout.
// The exceptions are those that last as long as the job: wait, attach and a shell.
const (
	callTimeout = time.Minute
	// storageTimeout is for the calls that may copy or delete a whole root filesystem.
	storageTimeout = 10 * time.Minute
	pullTimeout    = time.Hour
	noTimeout      = 0

	retryPause = time.Second
)

var errAbsent = errors.New("no such container")

// client runs the docker program, which comes from the configuration alone.
type client struct {
	binary  string
	retries int // docker.inspect.max.retries
	timeout time.Duration
}

func newClient(n *job.Node) (client, error) {
	policy := n.Policy.Docker
	if err := safefs.CheckTrusted(policy.Binary); err != nil {
		return client{}, fmt.Errorf("docker.binary (TOML: executor.docker.binary): %w", err)
	}
	return client{binary: policy.Binary, retries: policy.InspectMaxRetries, timeout: callTimeout}, nil
}

func (c client) within(timeout time.Duration) client {
	c.timeout = timeout
	return c
}

func (c client) context() (context.Context, context.CancelFunc) {
	if c.timeout == noTimeout {
		return context.WithCancel(context.Background())
	}
	return context.WithTimeout(context.Background(), c.timeout)
}

// command runs in a process group of its own: a signal meant for the NodeManager must not reach a container.
func (c client) command(ctx context.Context, args ...string) *exec.Cmd {
	command := exec.CommandContext(ctx, c.binary, args...)
	// Root's own ~/.docker holds the node's registry credentials and their helpers.
	command.Env = append(tool.Env(), "HOME=/root")
	command.Dir, command.SysProcAttr = "/", &syscall.SysProcAttr{Setpgid: true}
	return command
}

// output returns what docker prints, or an error that quotes its standard error.
func (c client) output(args ...string) (string, error) {
	ctx, cancel := c.context()
	defer cancel()
	out, err := tool.Run(ctx, c.command(context.Background(), args...))
	return strings.TrimSpace(string(out)), err
}

// relay runs docker with our standard output and error, which the NodeManager reads.
func (c client) relay(args ...string) error {
	ctx, cancel := c.context()
	defer cancel()
	command := c.command(ctx, args...)
	command.Stdout, command.Stderr = os.Stdout, os.Stderr
	switch err := command.Run(); {
	case err == nil:
		return nil
	case ctx.Err() != nil:
		return fmt.Errorf("%s timed out after %s; check dockerd", filepath.Base(c.binary), c.timeout)
	default:
		return fmt.Errorf("%s: %w", filepath.Base(c.binary), err)
	}
}

// retry repeats a call that a busy or restarting dockerd may fail to answer.
func (c client) retry(call func() (string, error)) (string, error) {
	for retry := 0; ; retry++ {
		out, err := call()
		if err == nil || errors.Is(err, errAbsent) || errors.Is(err, context.DeadlineExceeded) {
			return out, err
		}
		if retry >= c.retries {
			return "", fmt.Errorf("%w; if dockerd is only slow, raise docker.inspect.max.retries "+
				"(TOML: executor.docker.inspect_max_retries)", err)
		}
		time.Sleep(retryPause)
	}
}

// about is output with the container as the last argument. The error matches errAbsent if Docker lists no such container.
func (c client) about(container string, args ...string) (string, error) {
	out, err := c.output(append(args, container)...)
	if err != nil {
		if id, listErr := c.within(callTimeout).output("ps", "--quiet", "--all", nameFilter(container)); listErr == nil && id == "" {
			return "", fmt.Errorf("%s: %w", container, errAbsent)
		}
	}
	return out, err
}

func nameFilter(container string) string { return "--filter=name=^/?" + container + "$" }

func (c client) isRunning(container string) (bool, error) {
	id, err := c.retry(func() (string, error) { return c.output("ps", "--quiet", nameFilter(container)) })
	return id != "", err
}

// state is what Docker says of a container: its pid is 0 unless it runs.
type state struct {
	pid     int
	started string // when, as text
}

func (c client) state(container string) (state, error) {
	var s state
	out, err := c.retry(func() (string, error) {
		return c.about(container, "inspect", "--type=container", "--format={{.State.Pid}} {{.State.StartedAt}}")
	})
	if err != nil {
		return s, err
	}
	if _, err := fmt.Sscan(out, &s.pid, &s.started); err != nil {
		return s, fmt.Errorf("docker inspect printed %.200q: %w", out, err)
	}
	return s, nil
}

func (c client) remove(container string) error {
	_, err := c.about(container, "rm", "--force", "--volumes")
	if errors.Is(err, errAbsent) {
		return nil
	}
	return err
}

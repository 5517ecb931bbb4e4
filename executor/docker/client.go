package docker

import (
	"bytes"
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

const retryPause = time.Second

// client runs the docker program, which comes from the configuration alone.
type client struct {
	Binary  string
	Retries int // docker.inspect.max.retries
}

func newClient(n *job.Node) (client, error) {
	policy := n.Policy.Docker
	if err := safefs.CheckTrusted(policy.Binary); err != nil {
		return client{}, fmt.Errorf("docker.binary (TOML: executor.docker.binary): %w", err)
	}
	return client{Binary: policy.Binary, Retries: policy.InspectMaxRetries}, nil
}

// command runs in a session of its own: a signal meant for the NodeManager must not reach a container.
func (c client) command(args ...string) *exec.Cmd {
	command := exec.Command(c.Binary, args...) // no deadline: a pull may take any time
	// Root's own ~/.docker holds the node's registry credentials and their helpers.
	command.Env = append(tool.Env(), "HOME=/root")
	command.Dir, command.SysProcAttr = "/", &syscall.SysProcAttr{Setsid: true}
	return command
}

// output returns what docker prints, or an error with its standard error.
func (c client) output(args ...string) (string, error) {
	command := c.command(args...)
	var stderr bytes.Buffer
	command.Stderr = &stderr
	out, err := command.Output()
	if err != nil {
		return "", fmt.Errorf("%s: %w: %s", filepath.Base(c.Binary), err, bytes.TrimSpace(stderr.Bytes()))
	}
	return strings.TrimSpace(string(out)), nil
}

// query is output with retries, for a call that a busy or restarting dockerd may fail to answer.
func (c client) query(args ...string) (string, error) {
	for retry := 0; ; retry++ {
		out, err := c.output(args...)
		if err == nil || isAbsent(err) {
			return out, err
		}
		if retry >= c.Retries {
			return "", fmt.Errorf("%w; if dockerd is only slow, raise docker.inspect.max.retries (TOML: executor.docker.inspect_max_retries)", err)
		}
		time.Sleep(retryPause)
	}
}

func isAbsent(err error) bool {
	stderr := strings.ToLower(fmt.Sprint(err))
	return strings.Contains(stderr, "no such container") || strings.Contains(stderr, "no such image")
}

// state is what Docker says of a container: its pid is 0 unless it runs.
type state struct {
	pid     int
	started string // when, as text
}

func (c client) state(container string) (state, error) {
	var s state
	out, err := c.query("inspect", "--type=container", "--format={{.State.Pid}} {{.State.StartedAt}}", container)
	if err != nil {
		return s, err
	}
	if _, err := fmt.Sscan(out, &s.pid, &s.started); err != nil {
		return s, fmt.Errorf("docker inspect printed %.200q: %w", out, err)
	}
	if strings.HasPrefix(s.started, "0001-") { // the zero time: never started
		s.started = ""
	}
	return s, nil
}

// relay runs docker with our standard output and error, which the NodeManager reads.
func (c client) relay(args ...string) error {
	command := c.command(args...)
	command.Stdout, command.Stderr = os.Stdout, os.Stderr
	if err := command.Run(); err != nil {
		return fmt.Errorf("%s: %w", filepath.Base(c.Binary), err)
	}
	return nil
}

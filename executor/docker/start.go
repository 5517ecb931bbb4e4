package docker

import (
	"cmp"
	"errors"
	"fmt"
	"os"
	"strconv"
	"time"

	"accelgate/executor/internal/assign"
	"accelgate/executor/internal/job"
)

const (
	startPoll = 50 * time.Millisecond
	// codeKilled is reported for a container that the NodeManager removed before its code was read.
	codeKilled = 137
)

// start starts the container and writes its pid. The result waits for its exit code.
func (l *launch) start() (wait func() (int, error), err error) {
	var now state
	logged := func() error { return nil }
	if l.on("use-entry-point") {
		now, logged, err = l.startAttached()
	} else if _, err = l.docker.output("start", l.container); err == nil {
		now, err = l.docker.state(l.container)
	}
	if err != nil {
		return nil, err
	}
	if now.pid != 0 {
		_ = assign.Follow(l.node, l.job, l.granted, now.pid) // it may have ended already; the lease then stays with this process
	}
	// A container that has ended has no pid, but recovery finds the exit code only beside a pid file.
	// Ours lasts until that code is written, and no job's user can signal it.
	if err := job.WritePid(l.node.Manager, l.job.PidFile, cmp.Or(now.pid, os.Getpid())); err != nil {
		return nil, err
	}
	return func() (int, error) {
		_ = logged() // it fails with the job, and when dockerd restarts
		return l.docker.wait(l.container)
	}, nil
}

// startAttached collects an entry point's output, which no launch script sends to the log directory.
func (l *launch) startAttached() (now state, logged func() error, err error) {
	before, err := l.docker.state(l.container)
	if err != nil {
		return now, nil, err
	}
	stdout, err := l.job.OpenLog(l.logDir, "stdout.txt")
	if err != nil {
		return now, nil, err
	}
	defer stdout.Close()
	stderr, err := l.job.OpenLog(l.logDir, "stderr.txt")
	if err != nil {
		return now, nil, err
	}
	defer stderr.Close()
	attached := l.docker.command("start", "--attach", l.container)
	attached.Stdout, attached.Stderr = stdout, stderr
	if err := attached.Start(); err != nil {
		return now, nil, err
	}
	ended := make(chan error, 1)
	go func() { ended <- attached.Wait() }()
	for {
		over := len(ended) > 0
		if now, err = l.docker.state(l.container); err != nil || now.started != before.started {
			return now, func() error { return <-ended }, err
		}
		if over {
			cause, _ := l.docker.output("inspect", "--type=container", "--format={{.State.Error}}", l.container) // only a detail
			return now, nil, errors.Join(fmt.Errorf("the container did not start: %s", cmp.Or(cause, "see "+stderr.Name())), <-ended)
		}
		time.Sleep(startPoll)
	}
}

func (c client) wait(container string) (int, error) {
	out, err := c.query("wait", container)
	if isAbsent(err) {
		return codeKilled, nil
	} else if err != nil {
		return 0, err
	}
	code, err := strconv.ParseUint(out, 10, 8)
	if err != nil {
		return 0, fmt.Errorf("docker wait printed %.200q, which is no exit code", out)
	}
	return int(code), nil
}

func (c client) remove(container string) error {
	_, err := c.output("rm", "--force", "--volumes", container)
	if isAbsent(err) {
		return nil
	}
	return err
}

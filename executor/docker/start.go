package docker

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"strconv"
	"time"

	"accelgate/executor/internal/assign"
	"accelgate/executor/internal/job"
	"accelgate/internal/sys/proc"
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
		// A container that has ended already needs no lease of its own.
		if err := assign.Follow(l.node, l.job, l.granted, now.pid); err != nil && !proc.Exiting(now.pid) {
			return nil, err
		}
	}
	if l.checksIdentity() {
		if l.saved.MountsFixed, err = l.awaitCheck(now.pid); err != nil {
			return nil, err
		}
		if err := l.saved.save(l.savedFile); err != nil {
			return nil, err
		}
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
	attached := l.docker.command(context.Background(), "start", "--attach", l.container)
	attached.Stdout, attached.Stderr = stdout, stderr
	if err := attached.Start(); err != nil {
		return now, nil, err
	}
	ended := make(chan error, 1)
	go func() { ended <- attached.Wait() }()
	defer func() {
		if err != nil {
			_ = attached.Process.Kill() // it may have ended
		}
	}()
	for deadline := time.Now().Add(callTimeout); time.Now().Before(deadline); time.Sleep(startPoll) {
		over := len(ended) > 0
		if now, err = l.docker.state(l.container); err != nil || now.started != before.started {
			return now, func() error { return <-ended }, err
		}
		if over {
			cause, _ := l.docker.output("inspect", "--type=container", "--format={{.State.Error}}", l.container) // only a detail
			return now, nil, errors.Join(fmt.Errorf("the container did not start: %s", cmp.Or(cause, "see "+stderr.Name())), <-ended)
		}
	}
	return now, nil, fmt.Errorf("the container's start timed out after %s; check dockerd", callTimeout)
}

func (c client) wait(container string) (int, error) {
	out, err := c.retry(func() (string, error) { return c.within(noTimeout).about(container, "wait") })
	if errors.Is(err, errAbsent) {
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

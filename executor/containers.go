package executor

import (
	"errors"
	"fmt"
	"os"
	"os/signal"
	"strconv"

	"golang.org/x/sys/unix"

	"accelgate/executor/docker"
	"accelgate/executor/internal/binds"
	"accelgate/executor/internal/exit"
	"accelgate/executor/internal/job"
	"accelgate/executor/runc"
)

func requireDocker(n *job.Node) error {
	return job.Require(n.Policy.DockerEnabled(), "feature.docker.enabled")
}

func requireRunc(n *job.Node) error {
	return job.Require(n.Policy.RuncEnabled(), "feature.runc.enabled")
}

// launchDocker is command 4. The job's ids and user are checked, and its tc rules applied.
func launchDocker(n *job.Node, j *job.Job, commandFile string) error {
	return supervise(n, j, exit.Docker, func() (int, error) { return docker.Launch(n, j, commandFile) })
}

func launchRunc(n *job.Node, commandFile string) error {
	container, err := runc.Read(n, commandFile)
	if err != nil {
		return exit.RuncSetup.Wrap(err)
	}
	defer func() {
		if err := container.Remove(); err != nil {
			fmt.Fprintln(os.Stderr, "container-executor: warning:", err)
		}
	}()
	return supervise(n, container.Job, exit.RuncRun, container.Run)
}

// supervise runs a container and writes its exit code, even if the NodeManager is stopped meanwhile.
func supervise(n *job.Node, j *job.Job, failure exit.Code, run func() (int, error)) error {
	// Caught, not ignored: the container would inherit that.
	signal.Notify(make(chan os.Signal, 1), unix.SIGHUP, unix.SIGINT, unix.SIGTERM)
	lock, err := binds.LockContainer(n.Config.StateDir, j.Container)
	if err != nil {
		return failure.Wrap(err)
	}
	defer lock.Close()
	w := waiter{Container: j.Container, PidFile: []byte(j.PidFile), Manager: n.Manager}
	status, err := run()
	if err = failure.Wrap(err); err != nil {
		if !errors.Is(err, binds.ErrRunning) { // the exit code file and the lease then belong to the earlier launch
			code, _ := exit.Of(err)
			w.finish(int(code))
		}
		return err
	}
	w.finish(status)
	return exit.Job(status)
}

// execInContainer is --exec-container, for a command file that is not a plain job's.
func execInContainer(n *job.Node, commandText []byte) error {
	if err := requireDocker(n); err != nil {
		return err
	}
	status, err := docker.Exec(n, commandText)
	if err != nil {
		return exit.Docker.Wrap(err)
	}
	return exit.Job(status)
}

// runContainerOption takes every --option that the dispatch does not know.
func runContainerOption(n *job.Node, option string, args []string) error {
	switch option {
	case "--run-docker", "--inspect-docker-container", "--remove-docker-container":
		if err := requireDocker(n); err != nil {
			return err
		}
		return exit.Docker.Wrap(runDockerOption(n, option, args))
	case "--run-runc-container", "--reap-runc-layer-mounts":
		if err := requireRunc(n); err != nil {
			return err
		}
		if len(args) != 1 {
			return exit.Arguments.Errorf("%s takes one argument; got %d", option, len(args))
		}
		if option == "--run-runc-container" {
			return launchRunc(n, args[0])
		}
		keep, err := strconv.ParseUint(args[0], 10, 31)
		if err != nil {
			return exit.Arguments.Errorf("%s takes the number of layers to keep, not %.40q", option, args[0])
		}
		return exit.RuncReap.Wrap(runc.Reap(n, int(keep)))
	}
	return exit.UnknownCommand.Errorf("unknown option %.100q", option)
}

func runDockerOption(n *job.Node, option string, args []string) error {
	switch {
	case option == "--run-docker" && len(args) == 1:
		return docker.Run(n, args[0])
	case option == "--inspect-docker-container" && len(args) == 2:
		return docker.Inspect(n, args[0], args[1])
	case option == "--remove-docker-container" && len(args) == 1:
		return docker.Remove(n, "", args[0])
	case option == "--remove-docker-container" && len(args) == 2:
		return docker.Remove(n, args[0], args[1])
	}
	return exit.Arguments.Errorf("%s cannot take %d arguments; %s", option, len(args), usage)
}

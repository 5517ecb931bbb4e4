package docker

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"syscall"

	"golang.org/x/sys/unix"

	"accelgate/executor/internal/job"
	"accelgate/executor/internal/terminal"
	"accelgate/internal/sys/cgroup"
)

// Run is --run-docker: a command file that starts no container.
func Run(n *job.Node, commandFile string) error {
	c, err := readCommand(n, commandFile)
	if err != nil {
		return err
	}
	return perform(n, c)
}

// Inspect is --inspect-docker-container.
func Inspect(n *job.Node, format, container string) error {
	format = strings.TrimPrefix(format, "--format=")
	return perform(n, command{"docker-command": "inspect", "format": format, "name": container})
}

// Remove is --remove-docker-container. The hierarchy may be empty.
func Remove(n *job.Node, hierarchy, container string) error {
	return perform(n, command{"docker-command": "rm", "hierarchy": hierarchy, "name": container})
}

func perform(n *job.Node, c command) error {
	args, err := verbArguments(c, n.Policy.Docker)
	if err != nil {
		return err
	}
	docker, err := newClient(n)
	if err != nil {
		return err
	}
	switch args[0] {
	case "pull":
		return pull(n, docker.within(pullTimeout), c, args)
	case "stop", "volume": // the caller chose a grace period, or a volume driver does the work
		docker = docker.within(pullTimeout)
	case "rm":
		docker = docker.within(storageTimeout)
		if err := docker.relay(args...); err != nil {
			return err
		}
		return errors.Join(docker.remove(sampleName(c["name"])), forget(n, c["name"]), removeCgroups(c["hierarchy"], c["name"]))
	}
	return docker.relay(args...)
}

func pull(n *job.Node, docker client, c command, args []string) error {
	parent, err := stateDir(n)
	if err != nil {
		return err
	}
	dir, err := os.MkdirTemp(parent, "pull-")
	if err != nil {
		return err
	}
	defer os.RemoveAll(dir) //nolint:errcheck // only root can read it, and a reboot removes it
	config, err := configOption(n, c, dir)
	if err != nil {
		return err
	}
	return docker.relay(slices.Concat(config, args)...)
}

// removeCgroups removes the parent cgroups that Docker made for the container in every hierarchy.
func removeCgroups(hierarchy, container string) error {
	if hierarchy == "" {
		return nil
	}
	const root = "/sys/fs/cgroup"
	controllers, err := os.ReadDir(root)
	if err != nil {
		return err
	}
	mounts := []string{root}
	if !cgroup.Unified() {
		mounts = nil
		for _, controller := range controllers {
			mounts = append(mounts, filepath.Join(root, controller.Name()))
		}
	}
	for _, mount := range mounts {
		dir := filepath.Join(mount, filepath.Clean("/"+hierarchy), container)
		if err := unix.Rmdir(dir); err != nil && !errors.Is(err, unix.ENOENT) && !errors.Is(err, unix.ENOTDIR) {
			return fmt.Errorf("remove the cgroup %q: %w", dir, err)
		}
	}
	return nil
}

// Exec is --exec-container: it runs a shell in a container, as the container's user, and returns its exit code.
func Exec(n *job.Node, commandText []byte) (int, error) {
	c, err := parseCommand(string(commandText))
	if err != nil {
		return 0, err
	}
	if c["docker-command"] != "exec" || len(c.list("launch-command")) == 0 {
		return 0, errors.New("--exec-container takes docker-command=exec, with a launch-command")
	}
	if err := checkName(c["name"]); err != nil {
		return 0, err
	}
	docker, err := newClient(n)
	if err != nil {
		return 0, err
	}
	command, err := withIdentityCheck(n, c["name"], c.list("launch-command"))
	if err != nil {
		return 0, err
	}
	outer, inner, err := terminal.Open()
	if err != nil {
		return 0, err
	}
	defer outer.Close()
	shell := docker.command(context.Background(), append([]string{"exec", "--interactive", "--tty", c["name"]}, command...)...)
	shell.Stdin, shell.Stdout, shell.Stderr = inner, inner, inner
	shell.SysProcAttr = &syscall.SysProcAttr{Setsid: true, Setctty: true}
	if err := errors.Join(shell.Start(), inner.Close()); err != nil {
		return 0, err
	}
	terminal.Relay(outer)
	if err := shell.Wait(); shell.ProcessState == nil || !shell.ProcessState.Exited() {
		return 0, err
	}
	return shell.ProcessState.ExitCode(), nil
}

package docker

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"accelgate/devices"
	"accelgate/executor/internal/binds"
	"accelgate/executor/internal/job"
)

// launch is one start of a container.
type launch struct {
	runCommand
	node    *job.Node
	job     *job.Job
	docker  client
	tmpfs   *binds.Tmpfs
	logDir  string
	granted devices.Plan
	env     []string
	// createArgs is what the stopped container was created with. It is set only on a relaunch.
	createArgs []string
}

// Launch creates and starts the job's container, or starts it again, and returns its exit code.
func Launch(n *job.Node, j *job.Job, commandFile string) (int, error) {
	dir, err := stateDir(n)
	if err != nil {
		return 0, err
	}
	l, err := readLaunch(n, j, commandFile, savedPath(dir, j.Container))
	if err != nil {
		return 0, err
	}
	options, err := l.check()
	if err != nil {
		return 0, err
	}
	if l.logDir, err = j.Prepare(n, true); err != nil {
		return 0, err
	}
	if untrusted := l.needTrust("mounts and no capabilities"); untrusted != nil {
		j.Warn(l.logDir, untrusted)
	}
	if l.tmpfs, err = binds.MountTmpfs(tmpfsPath(dir, j.Container)); err != nil {
		return 0, err
	}
	if err := l.create(options, savedPath(dir, j.Container)); err != nil {
		return 0, errors.Join(err, binds.RemoveTmpfs(l.tmpfs.Dir))
	}
	wait, err := l.start()
	if err = errors.Join(err, binds.RemoveTmpfs(l.tmpfs.Dir)); err != nil {
		// The NodeManager may have given up during a long pull, and would then never remove it.
		return 0, errors.Join(err, l.docker.remove(j.Container), forget(n, j.Container))
	}
	return wait()
}

func readLaunch(n *job.Node, j *job.Job, commandFile, savedFile string) (*launch, error) {
	c, err := readCommand(n, commandFile)
	if err != nil {
		return nil, err
	}
	if c["name"] != j.Container {
		return nil, fmt.Errorf("the command file names the container %.200q, and the launch %q", c["name"], j.Container)
	}
	r := savedLaunch{Command: c}
	switch verb := c["docker-command"]; verb {
	case "run":
		r.Env, err = readEnvFile(n, c, commandFile)
	case "start":
		r, err = loadSaved(savedFile)
	default:
		err = fmt.Errorf("a launch takes docker-command=run or start, not %.80q", verb)
	}
	if err != nil {
		return nil, err
	}
	docker, err := newClient(n)
	return &launch{
		runCommand: runCommand{command: r.Command, policy: n.Policy.Docker, user: j.RunAs, container: j.Container},
		node:       n, job: j, docker: docker, env: r.Env, createArgs: r.CreateArgs,
	}, err
}

// check refuses what it can before anything is made.
func (l *launch) check() ([]string, error) {
	options, err := l.options()
	if err != nil {
		return nil, err
	}
	if l.on("privileged") {
		if err := checkPrivilegedUser(l.node, l.job, l.command["user"]); err != nil {
			return nil, err
		}
	}
	return options, nil
}

func (l *launch) create(options []string, savedFile string) error {
	config, err := configOption(l.node, l.command, l.tmpfs.Dir)
	if err != nil {
		return err
	}
	mounts, err := l.mountOptions()
	if err != nil {
		return err
	}
	ports, err := l.portOptions()
	if err != nil {
		return err
	}
	granted, env, err := l.grant(config)
	if err != nil {
		return err
	}
	// Passed in a file, since every user can read a command line.
	envFile := filepath.Join(l.tmpfs.Dir, "variables")
	if err := os.WriteFile(envFile, []byte(strings.Join(env, "\n")+"\n"), 0o600); err != nil {
		return err
	}
	args := slices.Concat(config, []string{"create", "--env-file=" + envFile}, options, mounts, ports, granted, l.imageAndCommand())
	made := slices.Concat(args, env)
	if slices.Equal(made, l.createArgs) {
		return nil
	}
	if l.createArgs != nil { // Docker cannot change a container's devices
		if err := l.docker.remove(l.container); err != nil {
			return err
		}
	}
	if _, err := l.docker.output(args...); err != nil {
		return err
	}
	if err := (savedLaunch{l.command, l.env, made}).save(savedFile); err != nil {
		return errors.Join(err, l.docker.remove(l.container))
	}
	return nil
}

func (l *launch) mountOptions() ([]string, error) {
	mounts, err := l.mounts()
	if err != nil {
		return nil, err
	}
	policy := binds.Policy{Section: "docker", ReadOnly: l.policy.AllowedROMounts, Writable: l.policy.AllowedRWMounts, ConfigFile: l.node.PolicyFile}
	var options []string
	for _, m := range mounts {
		if m.isVolume() {
			err = policy.CheckVolume(m.source, m.writable)
		} else {
			m.source, err = l.tmpfs.Pin(policy, m.source, m.writable)
		}
		if err != nil {
			return nil, err
		}
		options = append(options, m.option())
	}
	return options, nil
}

// portOptions publishes ports only on a bridge, the one kind of network that has any use for it.
func (l *launch) portOptions() ([]string, error) {
	options, err := l.ports()
	network := l.command["net"]
	if err != nil || network == "" || network == "host" || network == "none" {
		return nil, err
	}
	driver, err := l.docker.output("network", "inspect", "--format={{.Driver}}", "--", network)
	if driver != "bridge" {
		return nil, err
	}
	return options, nil
}

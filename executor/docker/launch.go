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
	run
	node      *job.Node
	job       *job.Job
	docker    client
	stage     *binds.Stage
	logDir    string
	granted   devices.Plan
	variables []string
	// made is how the stopped container was made, on a relaunch.
	made []string
}

// Launch creates and starts the job's container, or starts it again, and returns its exit code.
func Launch(n *job.Node, j *job.Job, commandFile string) (int, error) {
	home, err := stateDirectory(n)
	if err != nil {
		return 0, err
	}
	l, err := readLaunch(n, j, commandFile, recordPath(home, j.Container))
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
	if l.stage, err = binds.NewStage(stagePath(home, j.Container)); err != nil {
		return 0, err
	}
	if err := l.create(options, recordPath(home, j.Container)); err != nil {
		return 0, errors.Join(err, binds.RemoveStage(l.stage.Dir))
	}
	wait, err := l.start()
	if err = errors.Join(err, binds.RemoveStage(l.stage.Dir)); err != nil {
		// The NodeManager may have given up during a long pull, and would then never remove it.
		return 0, errors.Join(err, l.docker.remove(j.Container), forget(n, j.Container))
	}
	return wait()
}

func readLaunch(n *job.Node, j *job.Job, commandFile, recordFile string) (*launch, error) {
	c, err := readCommand(n, commandFile)
	if err != nil {
		return nil, err
	}
	if c["name"] != j.Container {
		return nil, fmt.Errorf("the command file names the container %.200q, and the launch %q", c["name"], j.Container)
	}
	r := record{Command: c}
	switch verb := c["docker-command"]; verb {
	case "run":
		r.Variables, err = readVariables(n, c, commandFile)
	case "start":
		r, err = loadRecord(recordFile)
	default:
		err = fmt.Errorf("a launch takes docker-command=run or start, not %.80q", verb)
	}
	if err != nil {
		return nil, err
	}
	docker, err := newClient(n)
	return &launch{
		run:  run{command: r.Command, policy: n.Policy.Docker, user: j.RunAs, container: j.Container},
		node: n, job: j, docker: docker, variables: r.Variables, made: r.Made,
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

func (l *launch) create(options []string, recordFile string) error {
	config, err := configOption(l.node, l.command, l.stage.Dir)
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
	granted, variables, err := l.grant(config)
	if err != nil {
		return err
	}
	// By a file, since every user can read a command line.
	variablesFile := filepath.Join(l.stage.Dir, "variables")
	if err := os.WriteFile(variablesFile, []byte(strings.Join(variables, "\n")+"\n"), 0o600); err != nil {
		return err
	}
	args := slices.Concat(config, []string{"create", "--env-file=" + variablesFile}, options, mounts, ports, granted, l.imageAndCommand())
	made := slices.Concat(args, variables)
	if slices.Equal(made, l.made) {
		return nil
	}
	if l.made != nil { // Docker cannot change a container's devices
		if err := l.docker.remove(l.container); err != nil {
			return err
		}
	}
	if _, err := l.docker.output(args...); err != nil {
		return err
	}
	if err := (record{l.command, l.variables, made}).save(recordFile); err != nil {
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
			m.source, err = l.stage.Admit(policy, m.source, m.writable)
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

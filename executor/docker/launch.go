package docker

import (
	"crypto/rand"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"accelgate/devices"
	"accelgate/executor/internal/assign"
	"accelgate/executor/internal/binds"
	"accelgate/executor/internal/job"
	"accelgate/executor/internal/reexec"
	"accelgate/internal/sys/environ"
	"accelgate/internal/sys/tool"
)

// abandonTimeout bounds the wait for the removal of a container whose start failed, and may be hanging.
// dockerd completes the removal by itself.
const abandonTimeout = 15 * time.Second

// launch is one start of a container.
type launch struct {
	runCommand
	node      *job.Node
	job       *job.Job
	docker    client
	relaunch  bool
	saved     savedLaunch
	savedFile string

	logDir      string
	tmpfs       *binds.Tmpfs
	credentials []string // docker's --config option, if the job has any
	granted     devices.Plan
	report      *os.File // nil unless the container's identity is checked
}

// Launch creates and starts the job's container, or starts it again, and returns its exit code.
// The caller holds binds.LockContainer.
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
	if err := l.create(options); err != nil {
		return 0, errors.Join(err, l.cleanUp())
	}
	wait, err := l.start()
	if err = errors.Join(err, l.cleanUp()); err != nil {
		// The NodeManager may have given up during a long pull, and would then never remove it.
		return 0, errors.Join(err, l.docker.within(abandonTimeout).remove(j.Container), os.RemoveAll(l.savedFile))
	}
	reexec.ShrinkSoon()
	return wait()
}

// cleanUp removes what only the start needed. A container that Docker starts after this fails its identity check.
func (l *launch) cleanUp() error {
	if l.report != nil {
		_ = l.report.Close()
	}
	return binds.RemoveTmpfs(l.tmpfs.Dir)
}

func readLaunch(n *job.Node, j *job.Job, commandFile, savedFile string) (*launch, error) {
	docker, err := newClient(n)
	if err != nil {
		return nil, err
	}
	// A container outlives an executor that is killed, and with it that executor's lock.
	if running, err := docker.isRunning(j.Container); err != nil {
		return nil, err
	} else if running {
		return nil, fmt.Errorf("%s %w", j.Container, binds.ErrRunning)
	}
	c, err := readCommand(n, commandFile)
	if err != nil {
		return nil, err
	}
	if c["name"] != j.Container {
		return nil, fmt.Errorf("the command file names the container %.200q, and the launch %q", c["name"], j.Container)
	}
	saved := savedLaunch{Command: c}
	switch verb := c["docker-command"]; verb {
	case "run":
		saved.Env, err = readEnvFile(n, c, commandFile)
	case "start":
		if saved, err = loadSaved(savedFile); errors.Is(err, fs.ErrNotExist) {
			err = errors.New("only a container that this executor launched since the last boot can be relaunched; " +
				"let YARN start a new one")
		}
	default:
		err = fmt.Errorf("a launch takes docker-command=run or start, not %.80q", verb)
	}
	return &launch{
		runCommand: runCommand{command: saved.Command, policy: n.Policy.Docker, user: j.RunAs, container: j.Container},
		node:       n, job: j, docker: docker, relaunch: c["docker-command"] == "start", saved: saved, savedFile: savedFile,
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

// create leaves a stopped container that fits the command and the grant.
func (l *launch) create(options []string) (err error) {
	if l.credentials, err = configOption(l.node, l.command, l.tmpfs.Dir); err != nil {
		return err
	}
	mounts, err := l.pinMounts()
	if err != nil {
		return err
	}
	ports, err := l.portOptions()
	if err != nil {
		return err
	}
	nodes, err := l.grant(mounts)
	if err != nil {
		return err
	}
	for _, m := range l.granted.Mounts {
		mounts = append(mounts, mount{source: m.Source, target: m.Destination})
	}
	image, err := l.imageConfig()
	if err != nil {
		return err
	}
	last, err := l.lastArguments(image, mounts)
	if err != nil {
		return err
	}
	args := slices.Concat(l.credentials, []string{"create", "--env-file=" + l.envFile()}, options, ports, nodes)
	for _, m := range mounts {
		args = append(args, m.option())
	}
	return l.createOrReuse(append(args, last...), assign.Environment(l.saved.Env, l.granted.Env), image)
}

// envFile passes the environment to docker, since every user can read a command line.
func (l *launch) envFile() string { return filepath.Join(l.tmpfs.Dir, "env") }

// createOrReuse keeps a relaunch's container, and the files that the job wrote in it, if it would be created the same again.
func (l *launch) createOrReuse(args, env []string, image imageConfig) error {
	docker, createArgs := l.docker.within(storageTimeout), slices.Concat(args, env)
	// A job that has run knows the check's secret directory, so it must have no way to redirect a mount there.
	reuse := slices.Equal(createArgs, l.saved.CreateArgs) && (l.saved.MountsFixed || !l.checksIdentity())
	if l.checksIdentity() {
		if !reuse {
			l.saved.CheckDir, l.saved.User, l.saved.MountsFixed = rand.Text(), l.user.Identity, false
		}
		jobPath := environ.Get(slices.Concat([]string{"PATH=" + tool.SystemPath}, image.Env, env), "PATH") // Docker's default is ours
		if strings.ContainsAny(jobPath, "\r\n") {
			return errors.New("the image's PATH contains a line break, which Docker cannot pass; fix the image")
		}
		checkEnv, err := l.installCheck(jobPath)
		if err != nil {
			return err
		}
		env = environ.Set(env, checkEnv...)
	}
	if reuse {
		return nil
	}
	if l.relaunch { // Docker cannot change a container's devices or mounts
		if err := docker.remove(l.container); err != nil {
			return err
		}
	}
	if err := os.WriteFile(l.envFile(), []byte(strings.Join(env, "\n")+"\n"), 0o600); err != nil {
		return err
	}
	if _, err := docker.output(args...); err != nil {
		return err
	}
	l.saved.CreateArgs = createArgs
	if err := l.saved.save(l.savedFile); err != nil {
		return errors.Join(err, docker.remove(l.container))
	}
	return nil
}

// pinMounts checks the job's mounts, and returns them with sources that only root can redirect.
func (l *launch) pinMounts() ([]mount, error) {
	mounts, err := l.mounts()
	if err != nil {
		return nil, err
	}
	policy := binds.Policy{
		Section: "docker", ReadOnly: l.policy.AllowedROMounts, Writable: l.policy.AllowedRWMounts,
		ConfigFile: l.node.PolicyFile, User: l.user.Identity, ManagerUID: l.node.Manager.UID,
	}
	for i, m := range mounts {
		if m.isVolume() {
			err = policy.CheckVolume(m.source, m.writable)
		} else {
			mounts[i].source, mounts[i].writable, err = l.tmpfs.Pin(policy, m.source, m.writable)
		}
		if err != nil {
			return nil, err
		}
	}
	return mounts, nil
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

package executor

import (
	"path/filepath"
	"strings"

	"accelgate/executor/internal/account"
	"accelgate/executor/internal/assign"
	"accelgate/executor/internal/exit"
	"accelgate/executor/internal/job"
	"accelgate/executor/internal/reexec"
	"accelgate/executor/internal/traffic"
)

const jobUmask = 0o027

// launch runs a job's script as its user and waits for it.
func launch(n *job.Node, runAs account.User, user string, args []string) error {
	j, resources, err := parseLaunch(n, runAs, user, args)
	if err != nil {
		return err
	}
	key, files, ok := strings.Cut(resources, "=")
	if !ok || key != "cgroups" {
		return exit.Arguments.Errorf("%.300q: give cgroups=none, or cgroups=FILE%%FILE...", resources)
	}
	w := waiter{Container: j.Container, PidFile: []byte(j.PidFile), Manager: n.Manager}
	if w.Pid, err = startJob(n, j, job.SplitList(files)); err != nil {
		code, _ := exit.Of(err)
		w.finish(int(code))
		return err
	}
	return w.reexecAndWait()
}

// launchInDocker is command 4.
func launchInDocker(n *job.Node, runAs account.User, user string, args []string) error {
	if err := requireDocker(n); err != nil {
		return err
	}
	j, commandFile, err := parseLaunch(n, runAs, user, args)
	if err != nil {
		return err
	}
	return launchDocker(n, j, commandFile)
}

// parseLaunch also applies the job's traffic rules, and returns the argument that differs between kinds of launch.
func parseLaunch(n *job.Node, runAs account.User, user string, args []string) (*job.Job, string, error) {
	j, rest, err := job.ParseLaunch(runAs, user, args)
	if err != nil {
		return nil, "", err
	}
	if len(rest) == 2 {
		err = traffic.Run(n, traffic.Modify, rest[1])
	}
	return j, rest[0], err
}

// startJob lets the script run only once it is confined, unprivileged and known to the NodeManager.
func startJob(n *job.Node, j *job.Job, cgroupFiles []string) (pid int, err error) {
	logDir, err := j.Prepare(n, false)
	if err != nil {
		return 0, err
	}
	child, err := reexec.StartPaused(nil, true)
	if err != nil {
		return 0, err
	}
	err = assign.Process(n, j, logDir, child.Pid(), cgroupFiles)
	if err == nil {
		err = child.SetProgram(reexec.Program{
			As: j.RunAs.Identity, Dir: j.WorkDir, Args: []string{filepath.Join(j.WorkDir, job.ScriptName)},
			Env: n.Environment, Umask: jobUmask,
		})
	}
	if err == nil {
		err = job.WritePid(n.Manager, j.PidFile, child.Pid())
	}
	if err != nil {
		child.Kill()
		return 0, err
	}
	child.Resume()
	return child.Pid(), nil
}

package executor

import (
	"errors"
	"path/filepath"
	"strings"

	"accelgate/executor/internal/account"
	"accelgate/executor/internal/confine"
	"accelgate/executor/internal/exit"
	"accelgate/executor/internal/job"
	"accelgate/executor/internal/reexec"
	"accelgate/executor/internal/terminal"
)

const maxShellFileBytes = 64 << 10

// openShell is --exec-container. A plain job's shell gets the job's devices and no others.
func openShell(n *job.Node, unsafePath string) error {
	if err := job.Require(n.Policy.Features.Terminal, "feature.terminal.enabled"); err != nil {
		return err
	}
	content, err := n.ReadFile(unsafePath, maxShellFileBytes)
	if err != nil {
		return err
	}
	body, plain := strings.CutPrefix(strings.TrimSpace(string(content)), "[command-execution]")
	if !plain {
		return execInContainer(n, content)
	}
	program, err := shellProgram(n, body)
	if err != nil {
		return exit.ReadCommandFile.Wrap(err)
	}
	outer, inner, err := terminal.Open()
	if err != nil {
		return err
	}
	defer outer.Close()
	child, err := reexec.StartPaused(inner, true)
	if err = errors.Join(err, inner.Close()); err != nil {
		return err
	}
	if err = confine.JoinJob(n, filepath.Base(program.Dir), child.Pid()); err == nil {
		err = child.SetProgram(program)
	}
	if err != nil {
		child.Kill()
		return err
	}
	child.Resume()
	terminal.Relay(outer)
	status, err := reexec.Wait(child.Pid())
	if err != nil {
		return err
	}
	return exit.Job(status)
}

func shellProgram(n *job.Node, body string) (reexec.Program, error) {
	values := map[string]string{}
	for line := range strings.Lines(body) {
		key, value, _ := strings.Cut(strings.TrimSpace(line), "=")
		values[key] = value
	}
	if values["command"] != "exec" || values["launch-command"] == "" || values["workdir"] == "" {
		return reexec.Program{}, errors.New("a shell's command file needs command=exec, user, launch-command and workdir")
	}
	if err := job.CheckUserName(values["user"]); err != nil {
		return reexec.Program{}, err
	}
	user, err := account.Authorize(values["user"], n.Policy)
	return reexec.Program{
		As: user.Identity, Dir: values["workdir"], Args: strings.Split(values["launch-command"], ","),
		Env: []string{"PWD=" + values["workdir"], "TERM=xterm-256color"}, Umask: jobUmask,
	}, exit.Failure.Wrap(err)
}

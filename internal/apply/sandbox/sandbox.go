// Package sandbox runs a host command with only a plan's devices.
//
// libcontainer builds the sandbox (the host's files, a private /dev, a device cgroup below the
// caller's own) around a pause process, which only waits to clean up after a kill -9. The command
// is this process's child, and joins the pause process's mount namespace and cgroup. So it keeps its
// caller's session, terminal and process group, which a process started by libcontainer would lose.
package sandbox

import (
	"crypto/rand"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"

	"accelgate/devices"
	"accelgate/internal/plan/driverfiles"
	"accelgate/internal/sys/cgroup"
	"accelgate/internal/sys/environ"
	"accelgate/internal/sys/proc"
)

// Sandbox confines one command. It is created on the host by Image or Run, and removed by Run or Discard.
type Sandbox struct {
	// Name is unique on the host.
	Name string
	// Cgroup is the directory that will hold the command's processes.
	Cgroup string
	// Enclosing is the name of the sandbox that this process seems to run in, or empty.
	Enclosing string

	v2    bool
	dir   string   // holds every sandbox's state file
	state *os.File // nil until prepare
}

// Check says why this process cannot make a sandbox.
func Check() error {
	switch {
	case os.Geteuid() != 0:
		return errors.New("only root can restrict devices; use sudo accelgate run, and the command still runs as you")
	case !proc.HostRoot():
		return errors.New("the kernel takes no device rules from a user namespace; run this on the host")
	}
	return nil
}

// New names a sandbox, and removes what is left of those whose processes were all killed.
func New(stateDir string) (*Sandbox, error) {
	if err := Check(); err != nil {
		return nil, err
	}
	own, err := cgroup.Of(os.Getpid())
	if err != nil {
		return nil, err
	}
	if err := os.MkdirAll(stateDir, 0o755); err != nil {
		return nil, err
	}
	if stateDir, err = filepath.EvalSymlinks(stateDir); err != nil { // libcontainer refuses links
		return nil, err
	}
	s := &Sandbox{Name: "run-" + strings.ToLower(rand.Text()[:8]), v2: own.V2, dir: filepath.Join(stateDir, "sandboxes")}
	s.Cgroup = filepath.Join(own.Dir, "accelgate-"+s.Name)
	for name := range strings.SplitSeq(own.Dir, "/") {
		if strings.HasPrefix(name, "accelgate-run-") {
			s.Enclosing = strings.TrimPrefix(name, "accelgate-")
		}
	}
	sweep(s.dir)
	return s, nil
}

// rootfs is the empty directory on which the host's files are mounted while a sandbox is built.
// All sandboxes share it, so that no clean-up ever removes it, and the host's files with it.
func (s *Sandbox) rootfs() string { return filepath.Join(s.dir, "rootfs") }

// prepare makes the sandbox's state file and scratch directory, once.
func (s *Sandbox) prepare() (err error) {
	if s.state != nil {
		return nil
	}
	if err := os.MkdirAll(s.rootfs(), 0o700); err != nil {
		return err
	}
	if s.state, err = s.createStateFile(); err != nil {
		return err
	}
	return os.Mkdir(scratchOf(s.state.Name()), 0o700)
}

// Image is the host's files, as the command will see them. Call Run or Discard afterwards.
func (s *Sandbox) Image(command Command) (*driverfiles.Image, error) {
	if err := s.prepare(); err != nil {
		return nil, err
	}
	return &driverfiles.Image{Root: "/", ReadOnly: true, Env: command.env, Scratch: scratchOf(s.state.Name())}, nil
}

// Discard removes all that has been made of the sandbox.
func (s *Sandbox) Discard() error {
	if s.state == nil {
		return nil
	}
	defer s.state.Close()
	return remove(s.state.Name(), s.Cgroup)
}

// Run returns how the command ended, once it has killed
// whatever the command left running. The command takes over this process's inherited descriptors
// and its signals, so a process calls Run once.
func (s *Sandbox) Run(plan devices.Plan, command Command) (exit Exit, err error) {
	var pause pauseProcess
	defer func() {
		err = errors.Join(err, pause.revokeNodes(), s.Discard())
		pause.stop()
	}()
	if err := s.prepare(); err != nil {
		return Exit{Code: 1}, err
	}
	command.env = environ.Set(command.env, plan.Env...)
	if err := os.Mkdir(s.Cgroup, 0o755); err != nil {
		return Exit{Code: 1}, fmt.Errorf("the sandbox needs a cgroup of its own: %w", err)
	}
	if pause, err = s.build(plan, command.TimeLimit); err != nil {
		return Exit{Code: 1}, fmt.Errorf("the sandbox could not be made: %w", err)
	}
	// A child is born in its parent's cgroup, so the command is never outside the rules.
	if err := cgroup.Join(s.Cgroup, os.Getpid()); err != nil {
		return Exit{Code: 1}, err
	}
	if err := os.Mkdir(usedMark(s.state.Name()), 0o700); err != nil {
		return Exit{Code: 1}, err
	}
	if command.Starting != nil {
		if err := command.Starting(); err != nil {
			return Exit{Code: 1}, err
		}
	}
	return command.run(pause.pid)
}

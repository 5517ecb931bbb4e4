package runc

import (
	"encoding/json"
	"errors"
	"fmt"
	"os"

	specs "github.com/opencontainers/runtime-spec/specs-go"

	"accelgate/devices"
	"accelgate/executor/internal/account"
	"accelgate/executor/internal/assign"
	"accelgate/executor/internal/binds"
	"accelgate/executor/internal/exit"
	"accelgate/executor/internal/idcheck"
	"accelgate/executor/internal/job"
	"accelgate/executor/internal/reexec"
	"accelgate/internal/apply/ocispec"
	"accelgate/internal/plan/driverfiles"
)

// Container is a request that has been read, and then the container that it describes.
type Container struct {
	Job *job.Job

	node    *job.Node
	request request
	bundle  bundle
	lock    *os.File
	plan    devices.Plan
}

// Read reads the file of --run-runc-container, and checks its ids and its user.
func Read(n *job.Node, commandFile string) (*Container, error) {
	data, err := n.ReadFile(commandFile, maxRequestBytes)
	if err != nil {
		return nil, err
	}
	r, err := parseRequest(data)
	if err != nil {
		return nil, err
	}
	j := &job.Job{
		User: r.User, App: r.App, Container: r.Container, WorkDir: r.Config.Process.Cwd,
		Script: r.Script, Tokens: r.Tokens, PidFile: r.PidFile, LocalDirs: r.LocalDirs, LogDirs: r.LogDirs,
	}
	if r.HTTPS != 0 {
		j.Keystore, j.Truststore = r.Keystore, r.Truststore
	}
	if err := errors.Join(j.Check(), job.CheckUserName(r.RunAs)); err != nil {
		return nil, err
	}
	if j.RunAs, err = account.Authorize(r.RunAs, n.Policy); err != nil {
		return nil, exit.Failure.Wrap(err)
	}
	s, err := openStore(n.Policy.Runc)
	return &Container{Job: j, node: n, request: r, bundle: bundle{s, j.Container}}, err
}

// Run runs the container to its end, and returns its exit code. Call Remove afterwards, whatever the result.
func (c *Container) Run() (int, error) {
	if err := c.request.check(); err != nil {
		return 0, err
	}
	logDir, err := c.Job.Prepare(c.node, true)
	if err != nil {
		return 0, err
	}
	if err := c.makeBundle(logDir); err != nil {
		return 0, err
	}
	output, flush, err := relayOutput()
	if err != nil {
		return 0, err
	}
	defer flush()
	pid, err := c.bundle.create(output)
	if err == nil {
		err = idcheck.Process(pid, c.Job.RunAs.Identity)
	}
	if err == nil {
		err = idcheck.WorkDir(pid, c.Job.RunAs.Identity, c.Job.WorkDir)
	}
	if err == nil {
		err = assign.Follow(c.node, c.Job, c.plan, pid)
	}
	if err == nil {
		err = job.WritePid(c.node.Manager, c.Job.PidFile, pid)
	}
	if err == nil {
		_, err = c.bundle.call("start")
	}
	if err != nil {
		_, _ = c.bundle.call("delete", "--force") // Remove reports what is left
		return 0, err
	}
	return reexec.Wait(pid)
}

// Remove removes the bundle, and unmounts the layers that are more than the NodeManager wants kept.
func (c *Container) Remove() error {
	if c.lock != nil {
		_ = c.lock.Close()
	}
	return c.bundle.store.reap(c.request.KeepLayers)
}

// Reap is --reap-runc-layer-mounts. It also cleans up after an executor that was killed.
func Reap(n *job.Node, keep int) error {
	s, err := openStore(n.Policy.Runc)
	if err != nil {
		return err
	}
	return s.reap(keep)
}

func (c *Container) makeBundle(logDir string) error {
	var images []*os.File
	for _, l := range c.request.Layers {
		image, err := c.node.Open(l.Path)
		if err != nil {
			return fmt.Errorf("a layer: %w", err)
		}
		defer image.Close()
		images = append(images, image)
	}
	tmpfs, lock, err := c.bundle.prepare(images)
	if c.lock = lock; err != nil {
		return err
	}
	mounts, err := c.pinMounts(tmpfs)
	if err != nil {
		return err
	}
	text, err := c.grant(buildSpec(c.request, c.Job.RunAs.Identity, mounts), logDir)
	if err != nil {
		return err
	}
	return os.WriteFile(c.bundle.path("config.json"), text, 0o600)
}

func (c *Container) pinMounts(tmpfs *binds.Tmpfs) ([]specs.Mount, error) {
	allowed := c.node.Policy.Runc
	policy := binds.Policy{
		Section: "runc", ReadOnly: allowed.AllowedROMounts, Writable: allowed.AllowedRWMounts,
		ConfigFile: c.node.PolicyFile, User: c.Job.RunAs.Identity, ManagerUID: c.node.Manager.UID,
	}
	var mounts []specs.Mount
	for _, m := range c.request.Config.Mounts {
		source, writable, err := tmpfs.Pin(policy, m.Source, m.writable())
		if err != nil {
			return nil, err
		}
		mounts = append(mounts, m.oci(source, writable))
	}
	return mounts, nil
}

// grant returns the spec's text, with the devices that YARN allocated.
func (c *Container) grant(spec *specs.Spec, logDir string) (text []byte, err error) {
	// The overlay is this container's own, so the loader's files can be changed in place.
	image := driverfiles.Image{Root: c.bundle.path(rootfsName), Env: spec.Process.Env, Scratch: c.bundle.dir()}
	for _, m := range spec.Mounts { // with no source, so that root reads nothing of the job's
		image.Mounts = append(image.Mounts, devices.Mount{Destination: m.Destination})
	}
	plan, err := assign.Admit(c.node, c.Job, assign.Container{
		LogDir: logDir, Hints: assign.Hints{Possible: c.node.Policy.GPU.Enabled},
		Image: func() (*driverfiles.Image, error) { return &image, nil },
	})
	if err != nil {
		return nil, err
	}
	c.plan = plan
	spec.Process.Env, plan.Env = assign.Environment(spec.Process.Env, plan.Env), nil
	if text, err = json.Marshal(spec); err != nil {
		return nil, err
	}
	edited, err := ocispec.Parse(text)
	if err != nil {
		return nil, err
	}
	if err := edited.Apply(plan); err != nil {
		return nil, err
	}
	return edited.Bytes(), nil
}

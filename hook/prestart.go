package hook

import (
	"errors"
	"strings"

	"accelgate/config"
	"accelgate/hook/internal/admit"
	"accelgate/internal/apply/ocispec"
	"accelgate/internal/grant/lease"
	"accelgate/internal/sys/cgroup"
	"accelgate/internal/sys/proc"
)

// prestart fails closed: after an error the runtime destroys the container, and
// with it the cgroup, the mounts and the lease.
func prestart(c call, s state) error {
	spec, err := ocispec.Read(s.Bundle)
	if err != nil || spec.Applied() {
		return err
	}
	container := admit.Container{ID: s.ID, Bundle: s.Bundle, Spec: spec}
	cfg, err := config.LoadForStart(c.configPath)
	if err != nil && !spec.MayRequest() {
		return nil
	} else if err != nil {
		return err
	}
	ask, err := container.Ask(cfg)
	switch {
	case err != nil:
		return err
	case ask.Nothing():
		sweep(cfg, s)
		return nil
	case !proc.HostRoot():
		return errors.New("a rootless engine's hook can make no device node; use accelgate-runtime, or CDI names such as accelgate/gpu=0")
	}
	live, err := openContainer(container, s.Pid)
	if err != nil {
		return err
	}
	defer live.close()
	return live.grant(cfg, ask)
}

// sweep keeps this container from reviving the lease of an earlier one in its cgroup.
// At worst that idles a device, which is no reason to stop a container that wants none.
func sweep(cfg *config.Config, s state) {
	if path, err := cgroup.PathOf(s.Pid); err == nil {
		group, _ := cgroup.At(path)
		_ = lease.Sweep(cfg, admit.Key(s.Bundle, s.ID), group.Dir)
	}
}

func (c liveContainer) grant(cfg *config.Config, ask ocispec.ContainerRequest) error {
	own, err := c.ownCgroup()
	if err != nil {
		return err
	}
	holder := c.Holder()
	holder.Pid, holder.Cgroup = c.pid, own.top
	// The hook may be wired twice, as by hooks.d and --gpus, and a second count could pick other devices.
	served, err := lease.Served(cfg, holder.Key, c.pid)
	if err != nil || served != "" && strings.Contains(","+served+",", ","+ask.Request.String()+",") {
		return err
	}
	c.Extends = served != "" // a CDI name came first
	plan, err := c.Plan(cfg, ask, holder, true)
	if err != nil {
		return err
	}
	if err := c.inject(plan.Nodes, plan.Mounts); err != nil {
		return err
	}
	return own.allow(plan.Nodes)
}

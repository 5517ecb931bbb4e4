package hook

import (
	"errors"

	"accelgate/config"
	"accelgate/hook/internal/workload"
	"accelgate/internal/apply/ocispec"
	"accelgate/internal/grant/lease"
	"accelgate/internal/plan/memorylimit"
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
	container := workload.Container{ID: s.ID, Bundle: s.Bundle, Spec: spec}
	cfg, err := config.LoadTrusted(c.configPath)
	if err != nil && !spec.MayRequest() {
		return nil
	} else if err != nil {
		return err
	}
	wanted, err := container.Request(cfg)
	switch {
	case err != nil:
		return err
	case wanted.Nothing() && spec.HasGPUsFlag() && len(spec.CDIRequests()) > 0:
		return errors.New("a CDI name replaces the variable in which Docker passes --gpus; ask for all the devices in one of the two ways")
	case wanted.Nothing() && spec.HasGPUsFlag() && !cfg.Policy.AcceptEnv && spec.MayRequest():
		return errors.New("--gpus is passed in an environment variable, and policy.accept_env is off; " +
			"ask by the annotation accelgate.devices, or by a CDI name")
	case wanted.Nothing():
		sweep(cfg, s)
		return nil
	case !proc.HostRoot():
		return errors.New("a rootless engine's hook cannot create device nodes; " +
			"use accelgate-runtime, or CDI names such as accelgate/gpu=0")
	}
	live, err := openContainer(container, s.Pid)
	if err != nil {
		return err
	}
	defer live.close()
	return live.grant(cfg, wanted)
}

// sweep drops the lease of an earlier container in the same cgroup, which this one would otherwise keep
// alive. A failure at worst leaves a device idle, so it does not stop a container that requests none.
func sweep(cfg *config.Config, s state) {
	if path, err := cgroup.PathOf(s.Pid); err == nil {
		group, _ := cgroup.At(path)
		_ = lease.Sweep(cfg, workload.Key(s.Bundle, s.ID), group.Dir)
	}
}

func (c liveContainer) grant(cfg *config.Config, wanted ocispec.ContainerRequest) error {
	own, err := c.ownCgroup()
	if err != nil {
		return err
	}
	holder := c.Holder()
	holder.Pid, holder.Cgroup, holder.Prestart = c.pid, own.top, true
	// The hook may be configured twice (hooks.d and --gpus), and a second count request could pick other devices.
	served, err := lease.TiedTo(cfg, holder.Key, c.pid)
	if err != nil || served != nil && served.Prestart {
		return err
	}
	c.Extend = served != nil // a CDI name came first
	plan, err := c.admit(cfg, wanted, holder, served == nil)
	if err != nil {
		return err
	}
	if err := c.inject(plan.Nodes, plan.Mounts, plan.ProcMounts); err != nil {
		return err
	}
	if err := memorylimit.Apply(cfg, plan.MemoryLimit, own.top); err != nil {
		return err
	}
	return own.allow(plan.Nodes)
}

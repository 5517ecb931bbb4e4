package hook

import (
	"fmt"
	"slices"
	"strings"

	"accelgate/config"
	"accelgate/devices"
	"accelgate/hook/internal/workload"
	"accelgate/internal/apply/ocispec"
	"accelgate/internal/plan/driverfiles"
	"accelgate/internal/plan/memorylimit"
	"accelgate/internal/sys/proc"
)

// completeCDI is the command cdi. The engine has taken the device nodes and cgroup rules from a CDI spec;
// this takes the lease and mounts the current driver. Each CDI name adds its own hook, and the first of
// them acts for all.
func completeCDI(c call, s state) error {
	spec, err := ocispec.Read(s.Bundle)
	if err != nil {
		return err
	}
	named := spec.CDIRequests()
	if len(named) > 0 && named[0] != c.operands[0] && slices.Contains(named, c.operands[0]) {
		return nil
	}
	request, err := devices.ParseRequest(strings.Join(append(named, c.operands...), ","))
	if err != nil {
		return err
	}
	cfg, err := config.LoadTrusted(c.configPath)
	if err != nil {
		return err
	}
	// As with NVIDIA's own specs, the whole driver comes unless the container names parts of it.
	if named, err := driverfiles.Capabilities(spec.Process.Env); err == nil && named == nil {
		spec.Process.Env = append(spec.Process.Env, driverfiles.CapabilitiesVariable+"=all")
	}
	live, err := openContainer(workload.Container{ID: s.ID, Bundle: s.Bundle, Spec: spec, Extend: true, ByCDI: true}, s.Pid)
	if err != nil {
		return err
	}
	defer live.close()
	holder := live.Holder()
	holder.Pid = s.Pid
	if own, err := live.ownCgroup(); err == nil && proc.HostRoot() { // otherwise the process alone keeps the lease
		holder.Cgroup = own.top
	}
	plan, err := live.admit(cfg, ocispec.ContainerRequest{Request: request, Token: spec.Token()}, holder, proc.HostRoot())
	if err != nil {
		return err
	}
	return live.applyBesideCDI(cfg, plan, "run accelgate cdi generate")
}

// applyBesideCDI applies the parts of a plan that a CDI spec does not have. fix is the advice if that spec is stale.
func (c liveContainer) applyBesideCDI(cfg *config.Config, plan devices.Plan, fix string) error {
	if err := checkCurrent(c.Spec, plan, "the CDI spec is stale; "+fix); err != nil {
		return err
	}
	if plan.MemoryLimit != nil {
		own, err := c.ownCgroup()
		if err == nil {
			err = memorylimit.Apply(cfg, plan.MemoryLimit, own.top)
		}
		if err != nil {
			return err
		}
	}
	return c.inject(nil, plan.Mounts, plan.ProcMounts)
}

// checkCurrent refuses a container whose CDI spec gave it other nodes than the leased devices now have.
func checkCurrent(spec *ocispec.Spec, plan devices.Plan, fix string) error {
	lacking, err := spec.EditsFor(plan)
	if err != nil {
		return fmt.Errorf("%s (%w)", fix, err)
	}
	for _, missing := range lacking.Nodes {
		_, bound := spec.MountAt(missing.Path)
		required := slices.ContainsFunc(plan.Nodes, func(n devices.Node) bool { return n.Path == missing.Path && !n.Optional })
		if required && !bound {
			return fmt.Errorf("the container was not given %q: %s", missing.Path, fix)
		}
	}
	return nil
}

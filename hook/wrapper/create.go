package wrapper

import (
	"encoding/json"
	"os"
	"path/filepath"
	"slices"
	"syscall"

	"github.com/opencontainers/runtime-spec/specs-go"

	"accelgate/config"
	"accelgate/devices"
	"accelgate/hook/internal/workload"
	"accelgate/internal/apply/ocispec"
	"accelgate/internal/grant/lease"
	"accelgate/internal/sys/cgroup"
	"accelgate/internal/sys/proc"
	"accelgate/internal/sys/tool"
)

// create edits the bundle. With a configErr, cfg is the fallback config, and only a container that
// requests nothing may start.
func create(c call, cfg *config.Config, configErr error) error {
	dir, err := filepath.Abs(c.bundle)
	if err != nil {
		return err
	}
	bundle, err := ocispec.OpenBundle(dir)
	if err != nil {
		return err
	}
	if configErr != nil && bundle.MayRequest() {
		return configErr
	}
	container := workload.Container{ID: c.id(), Bundle: dir, Spec: bundle.Spec}
	wanted, err := container.Request(cfg)
	if err != nil {
		return err
	}
	// The lease is tied to our pid, which the runtime inherits by exec, and then to the container's cgroup.
	holder := container.Holder()
	holder.Alias, holder.Pid, holder.Cgroup = c.alias(), os.Getpid(), c.futureCgroup(bundle.Spec)
	pod := container.PodCgroup()
	if !wanted.TakesLease() {
		// If these fail, at worst a dead lease is revived or a finished one stays, and a device idles.
		_ = lease.Sweep(cfg, holder.Key, holder.Cgroup)
		if pod != "" && bundle.Pod().FirstStart {
			_ = lease.EndFinishedIn(cfg, pod)
		}
	}
	if wanted.Nothing() {
		return bundle.Restore()
	}
	var plan devices.Plan
	podHasLease := wanted.TakesLease() && pod != "" && proc.HostRoot()
	if podHasLease {
		holder.Alias, holder.Cgroup = c.aliasOf(bundle.Pod().Sandbox), pod
		plan, err = container.AdmitInPod(cfg, wanted, holder)
	} else {
		plan, err = container.Admit(cfg, wanted, holder, false)
	}
	if err != nil {
		return err
	}
	edits, err := c.editsFor(cfg, bundle.Spec, plan, wanted.TakesLease() && !podHasLease)
	if err != nil {
		return err
	}
	return bundle.Save(edits)
}

// futureCgroup is empty where only the runtime knows the directory.
func (c call) futureCgroup(spec *ocispec.Spec) string {
	path := filepath.Clean(spec.Linux.CgroupsPath)
	if group, known := cgroup.At(path); known && filepath.IsAbs(path) && path != "/" && !c.managedCgroup {
		return group.Dir
	}
	return ""
}

func (c call) editsFor(cfg *config.Config, spec *ocispec.Spec, plan devices.Plan, hasLease bool) (ocispec.Edits, error) {
	edits, err := spec.EditsFor(plan)
	if err != nil || len(plan.Devices) == 0 {
		return edits, err
	}
	rootless, userNamespace := !proc.HostRoot(), spec.Has(specs.UserNamespace)
	// In a user namespace a runtime binds the host's node of the same path, which
	// may be another device, or closed to the container's users.
	var deferred []devices.Node
	if rootless || userNamespace {
		deferred = takeNodes(&edits, plan)
	}
	switch {
	case rootless:
		edits.Rules = nil
		for _, node := range deferred {
			edits.Mounts = append(edits.Mounts, ocispec.Mount{
				Destination: node.Path, Type: "bind", Source: node.Source(), Options: []string{"bind", "nosuid"},
			})
		}
	case userNamespace || c.futureCgroup(spec) == "" || plan.MemoryLimit != nil || len(plan.ProcMounts) > 0:
		hook, err := finishCreateHook(cfg, workload.Remaining{
			Nodes: deferred, DeviceAllow: c.withoutCharLink(plan), MemoryLimit: plan.MemoryLimit, NoLease: !hasLease,
			ProcMounts: plan.ProcMounts,
		})
		if err != nil {
			return edits, err
		}
		edits.CreateRuntime = []specs.Hook{hook}
	}
	return edits, nil
}

// takeNodes moves the nodes out of the edits.
func takeNodes(edits *ocispec.Edits, plan devices.Plan) (taken []devices.Node) {
	for _, node := range plan.Nodes {
		for _, added := range edits.Nodes {
			if added.Path == node.Path {
				taken = append(taken, node)
			}
		}
	}
	edits.Nodes = nil
	return taken
}

// withoutCharLink lists the nodes that have no link in /dev/char, such as NVIDIA's. runc before 1.1.7 does
// not pass such nodes to systemd.
func (c call) withoutCharLink(plan devices.Plan) []devices.Node {
	return slices.DeleteFunc(slices.Clone(plan.Nodes), func(node devices.Node) bool {
		return !c.managedCgroup || syscall.Access(node.NumberedPath(), syscall.F_OK) == nil
	})
}

func finishCreateHook(cfg *config.Config, rest workload.Remaining) (specs.Hook, error) {
	path, err := tool.Sibling("accelgate-hook")
	if err != nil {
		return specs.Hook{}, err
	}
	text, err := json.Marshal(rest)
	args := []string{"accelgate-hook", "--config", cfg.Path(), "adopt", string(text)}
	// With no environment stated, some runtimes hand a hook the container's.
	return specs.Hook{Path: path, Args: args, Env: tool.Env()}, err
}

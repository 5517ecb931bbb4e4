package hook

import (
	"errors"
	"slices"
	"strings"

	"accelgate/config"
	"accelgate/devices"
	"accelgate/hook/internal/workload"
	"accelgate/internal/apply/ocispec"
	"accelgate/internal/grant"
	"accelgate/internal/grant/lease"
	"accelgate/internal/sys/cgroup"
)

// completeClaim is the command claim. The engine has taken the device nodes of a Kubernetes claim from its CDI spec,
// and the claim has the lease. This checks that, and mounts the driver. The hook of the first device acts for all.
func completeClaim(c call, s state) error {
	own, ok := ocispec.ParseClaimHook(slices.Concat([]string{"accelgate-hook", "claim"}, c.operands))
	if !ok {
		return errors.New("claim takes a lease and a request; only accelgate-dra should add this hook")
	}
	spec, err := ocispec.Read(s.Bundle)
	if err != nil {
		return err
	}
	claimed := []ocispec.ClaimHook{own}
	if all := spec.ClaimHooks(); slices.Contains(all, own) {
		if claimed = all; all[0] != own {
			return nil
		}
	}
	cfg, err := config.LoadTrusted(c.configPath)
	if err != nil {
		return err
	}
	live, err := openContainer(workload.Container{ID: s.ID, Bundle: s.Bundle, Spec: spec, ByCDI: true}, s.Pid)
	if err != nil {
		return err
	}
	defer live.close()
	if err := live.noteUse(cfg, claimed); err != nil { // before the lease is checked
		return err
	}
	plan, err := live.AdmitLeased(cfg, 0, true, func(inv devices.Inventory) (granted []devices.Device, err error) {
		requests := map[string][]string{} // by lease
		for _, hook := range claimed {
			requests[hook.Lease] = append(requests[hook.Lease], hook.Request)
		}
		for key, items := range requests {
			request, err := devices.ParseRequest(strings.Join(items, ","))
			if err != nil {
				return nil, err
			}
			more, err := grant.Within(cfg, inv, key, request)
			if err != nil {
				return nil, err
			}
			granted = append(granted, more...)
		}
		return granted, nil
	})
	if err != nil {
		return err
	}
	return live.applyBesideCDI(cfg, plan, "delete the pod, and create it again")
}

// noteUse keeps the driver from releasing a claim that is deleted while this container runs.
func (c liveContainer) noteUse(cfg *config.Config, claimed []ocispec.ClaimHook) error {
	own, err := cgroup.Of(c.pid)
	for i, hook := range claimed {
		if err == nil && hook.Lease != "" && (i == 0 || claimed[i-1].Lease != hook.Lease) {
			err = lease.NoteUser(cfg, hook.Lease, c.Spec.Pod().UID+"/"+c.Spec.Pod().Container, own.Dir)
		}
	}
	return err
}

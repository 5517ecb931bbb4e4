package hook

import (
	"errors"
	"slices"

	"accelgate/config"
	"accelgate/devices"
	"accelgate/hook/internal/workload"
	"accelgate/internal/apply/ocispec"
	"accelgate/internal/grant"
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
	plan, err := live.AdmitLeased(cfg, nil, true, func(inv devices.Inventory) (granted []devices.Device, err error) {
		for _, hook := range claimed {
			request, err := devices.ParseRequest(hook.Request)
			if err != nil {
				return nil, err
			}
			more, err := grant.Within(cfg, inv, hook.Lease, request)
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

package hook

import (
	"encoding/json"
	"fmt"
	"strings"

	"accelgate/config"
	"accelgate/hook/internal/workload"
	"accelgate/internal/apply/ocispec"
	"accelgate/internal/grant/lease"
	"accelgate/internal/plan/memorylimit"
)

// finishCreate is the command adopt. It does what the wrapper could not put in the spec, and moves the
// lease from the runtime's process to the container. It grants nothing beyond the spec's cgroup rules.
func finishCreate(c call, s state) error {
	var rest workload.Remaining
	if err := json.Unmarshal([]byte(strings.Join(c.operands, "")), &rest); err != nil {
		return fmt.Errorf("%.100q: %w; only accelgate-runtime should add the adopt hook", c.operands, err)
	}
	cfg, err := config.LoadTrusted(c.configPath)
	if err != nil {
		return err
	}
	spec, err := ocispec.Read(s.Bundle)
	if err != nil {
		return err
	}
	live, err := openContainer(workload.Container{ID: s.ID, Bundle: s.Bundle, Spec: spec}, s.Pid)
	if err != nil {
		return err
	}
	defer live.close()
	own, err := live.ownCgroup()
	if err != nil {
		return err
	}
	if !rest.NoLease {
		if err := lease.Move(cfg, workload.Key(s.Bundle, s.ID), s.Pid, own.top); err != nil {
			return err
		}
	}
	if err := memorylimit.Apply(cfg, rest.MemoryLimit, own.top); err != nil {
		return err
	}
	if err := allowInSystemd(own.unit, rest.DeviceAllow); err != nil {
		return err
	}
	return live.inject(rest.Nodes, nil, rest.ProcMounts)
}

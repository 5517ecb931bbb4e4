package hook

import (
	"encoding/json"
	"fmt"
	"strings"

	"accelgate/config"
	"accelgate/hook/internal/admit"
	"accelgate/internal/apply/ocispec"
	"accelgate/internal/grant/lease"
)

// adopt finishes what the wrapper could not put in the spec, as its operand says, and
// moves the lease to the container. It grants nothing that the spec's rules do not.
func adopt(c call, s state) error {
	var rest admit.Unfinished
	if err := json.Unmarshal([]byte(strings.Join(c.operands, "")), &rest); err != nil {
		return fmt.Errorf("%.100q: %w; leave this stage to accelgate-runtime", c.operands, err)
	}
	cfg, err := config.LoadForStart(c.configPath)
	if err != nil {
		return err
	}
	spec, err := ocispec.Read(s.Bundle)
	if err != nil {
		return err
	}
	live, err := openContainer(admit.Container{ID: s.ID, Bundle: s.Bundle, Spec: spec}, s.Pid)
	if err != nil {
		return err
	}
	defer live.close()
	own, err := live.ownCgroup()
	if err != nil {
		return err
	}
	if err := lease.Move(cfg, admit.Key(s.Bundle, s.ID), s.Pid, own.top); err != nil {
		return err
	}
	if err := tellSystemd(own.unit, rest.Unlisted); err != nil {
		return err
	}
	return live.inject(rest.Unmade, nil)
}

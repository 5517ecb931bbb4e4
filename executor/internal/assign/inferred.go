package assign

import (
	"errors"
	"fmt"
	"slices"
	"sync"

	"accelgate/devices"
	"accelgate/executor/internal/confine"
	"accelgate/executor/internal/fallback"
)

// inference chooses a job's devices when the NodeManager has not reported them.
type inference struct {
	*launch
	// site is read at most once, and only if it matters.
	site   func() (fallback.Site, error)
	gpus   fallback.GPUs
	passed []confine.Number
}

func (l *launch) inferringChooser(passed []confine.Number) (chooser, error) {
	i := inference{launch: l, passed: passed, site: sync.OnceValues(func() (fallback.Site, error) { return fallback.ReadSite(l.n) })}
	if l.Hints.Possible {
		var err error
		i.gpus, err = fallback.AskGPUs(l.n, l.j, l.Hints.Numbers)
		if errors.Is(err, fallback.ErrNoAnswer) && !l.Hints.Marked { // most such containers asked for no GPU
			l.j.Warn(l.LogDir, fmt.Errorf("the container gets no GPU: %w", err))
		} else if err != nil {
			return nil, err
		}
	}
	if l.confined.Called() || i.gpus.Any() || len(passed) > 0 ||
		l.plain && l.forbidsNumbers() || slices.ContainsFunc(devices.Kinds(), i.missesCall) {
		return i.choose, nil
	}
	return nil, nil
}

func (l *launch) forbidsNumbers() bool {
	return l.n.Policy.Devices.Enabled && len(l.n.Policy.Devices.DeniedNumbers) > 0
}

// missesCall reports whether a plain job should have had a call of the kind's module, and had none. The
// NodeManager skips it when a job's environment names a container runtime. If there is no yarn-site.xml
// to say whether the plugin is on, a device cgroup is taken as the sign.
func (i inference) missesCall(kind devices.Kind) bool {
	if !i.plain || !moduleOf(i.n, kind).Enabled || i.confined.Calls.Of(kind) != nil {
		return false
	}
	if site, _ := i.site(); site.Found { // an unreadable file counts as none
		return site.Plugins[kind].On
	}
	return i.confined.Cgroup() != ""
}

func (i inference) choose(inv devices.Inventory) (c choice, err error) {
	gpus, deduced, err := i.gpus.Resolve(i.n, inv)
	if err != nil {
		return c, err
	}
	if deduced {
		c.Exclusive = gpus
	}
	c.Devices = slices.Concat(gpus, devicesAt(inv, slices.Concat(i.confined.Calls.Allowed, i.passed)))
	for _, kind := range devices.Kinds() {
		if call := i.confined.Calls.Of(kind); call != nil {
			err = i.addCandidates(&c, inv, call)
		} else {
			err = i.denyUncalled(&c, inv, kind)
		}
		if err != nil {
			return choice{}, err
		}
	}
	return c, nil
}

// denyUncalled keeps a job from all devices of a kind whose module call is missing.
func (i inference) denyUncalled(c *choice, inv devices.Inventory, kind devices.Kind) error {
	known := hasKind(inv, kind)
	if !known && len(inv.Devices) > 0 && len(inv.Problems) == 0 || !i.missesCall(kind) {
		return nil
	}
	c.kinds = append(c.kinds, kind)
	site, _ := i.site()
	missing := fmt.Errorf("yarn-site.xml schedules the kind %s, but the NodeManager did not call --module-%[1]s for this job", kind)
	switch {
	case known:
	case i.confined.Cgroup() == "":
		return nil
	case kind == devices.GPU || majorIsSet(i.n, kind):
		c.denied = append(c.denied, confine.Without(everyMinor(moduleOf(i.n, kind).Major), i.confined.Calls.Allowed)...)
	case site.Found:
		return fmt.Errorf("%w, and its devices are unknown; set %s.major-device-number in %s", missing, kind, i.n.PolicyFile)
	}
	if site.Found {
		c.warnings = append(c.warnings, fmt.Errorf("%w, so it gets none", missing))
	}
	return nil
}

// everyMinor stands for the devices of a driver where there is no inventory. NVIDIA's 254 and 255 are control nodes.
func everyMinor(major int) []confine.Number {
	numbers := make([]confine.Number, 254)
	for minor := range numbers {
		numbers[minor] = characterNumber(major, minor)
	}
	return numbers
}

// addCandidates adds the job's own among the devices that a module call did not exclude.
func (i inference) addCandidates(c *choice, inv devices.Inventory, call *confine.KindCall) error {
	c.kinds = append(c.kinds, call.Kind)
	scheme, allowed := schemeOf(i.n, inv, call.Kind), moduleOf(i.n, call.Kind).AllowedMinors
	candidates, _ := scheme.Split(call.Excluded)
	if len(candidates) == 0 {
		return nil
	}
	site, err := i.site()
	if err != nil && len(allowed) == 0 {
		return fmt.Errorf("%w, or list YARN's devices in %s.allowed-device-minor-numbers", err, call.Kind)
	} else if err != nil {
		c.warnings = append(c.warnings, err)
	}
	listed := site.Plugins[call.Kind].Numbers(i.n, inv, call.Kind)
	candidates, managed := fallback.FilterManaged(scheme, candidates, allowed, listed, i.confined.Seen[call.Kind])
	if call.Kind == devices.FPGA && len(candidates) > 0 {
		if candidates, err = i.ownFPGAs(c, candidates, managed); err != nil {
			return err
		}
	}
	for _, device := range candidates {
		// A device that YARN does not manage is left to every job, so refusing would stop them all.
		if !device.In(managed) && !device.In(c.Devices) {
			c.Optional = append(c.Optional, device)
		}
	}
	c.Devices = append(c.Devices, candidates...)
	return nil
}

func (i inference) ownFPGAs(c *choice, candidates, managed []devices.Device) ([]devices.Device, error) {
	result, err := i.confined.InferFPGAs()
	if err != nil {
		return nil, err
	}
	among := func(names []string) []devices.Device {
		return slices.DeleteFunc(slices.Clone(candidates), func(d devices.Device) bool { return !slices.Contains(names, stateName(d)) })
	}
	own := among(result.Own)
	if len(own) == 0 && slices.ContainsFunc(candidates, func(d devices.Device) bool { return d.In(managed) }) {
		return nil, fmt.Errorf("YARN allocated one of %s, but other jobs still run on each; submit the job again, and %s",
			devices.Names(candidates), fallback.UseClass)
	}
	if doubtful := among(result.Doubtful); len(doubtful) > 0 {
		c.warnings = append(c.warnings, fmt.Errorf("the job gets %s, and not %s, whose last job has only just ended; "+
			"if it asked for more FPGAs, submit it again, and %s", devices.Names(own), devices.Names(doubtful), fallback.UseClass))
	}
	return own, nil
}

package setup

import (
	"fmt"
	"path/filepath"
	"regexp"
	"strings"

	"accelgate/devices"
	"accelgate/internal/hadoop/nodemanager"
)

// Options are the operator's choices.
type Options struct {
	// ConfigFile, if set, is the only file that is read and changed.
	ConfigFile string
	// As is a second name for the runtime, taken over if it exists.
	As string
	// Default makes the runtime the engine's default.
	Default bool
	// GPUs says whether to configure --gpus of docker run or ctr run; nil means if nothing else serves it.
	GPUs *bool
	// Group is the NodeManager's, for when yarn-site.xml names none.
	Group string
	// User is the NodeManager's account, which gets its cgroup.
	User string
	// Schedule turns on YARN's plugin for each kind of device that the host has.
	Schedule bool
	// StockClass keeps Hadoop's LinuxContainerExecutor in place of accelgate's subclass.
	StockClass bool
	// Discover lists the host's devices. Only YARN needs it.
	Discover func() (nodemanager.Devices, error)
	// Offered lists the devices for Slurm, and names accelgate's config.
	Offered func() (list []devices.Device, configPath string, err error)
}

// Check refuses choices that no engine could take.
func (o Options) Check() error {
	if o.As == "runc" || o.As == "crun" {
		return fmt.Errorf("--as %s would hide the runtime that the wrapper runs; use --default", o.As)
	}
	if o.As != "" && !regexp.MustCompile(`^[a-z0-9][a-z0-9-]{0,62}$`).MatchString(o.As) {
		return fmt.Errorf("--as %q is not a valid runtime name; use up to 63 lower-case letters, digits and hyphens", o.As)
	}
	return nil
}

// Step is one change to the machine.
type Step struct {
	// Change shows it: a unified diff, or a line.
	Change string
	Apply  func() error
}

// Plan is what setup would do for one engine. Making it changes nothing.
type Plan struct {
	Steps []Step
	Notes []string
	// Restart says how the steps come into effect.
	Restart string
}

// Configure plans the changes that let an engine use accelgate. A configured engine needs none.
func (h Host) Configure(engine Engine, options Options) (Plan, error) {
	switch engine {
	case YARN:
		return h.configureYARN(options)
	case Slurm:
		return h.configureSlurm(options)
	}
	wrapper := filepath.Join(h.Programs, wrapperName)
	if !exists(wrapper) {
		return Plan{}, fmt.Errorf("%s is missing; install it beside accelgate", wrapper)
	}
	if template := h.k3sTemplate(options.ConfigFile); engine == Containerd && template != "" {
		return planK3s(template, wrapper, options)
	}
	s, err := h.readSettings(engine, options.ConfigFile)
	if err != nil {
		return Plan{}, err
	}
	if err := s.configure(wrapper, options); err != nil {
		return Plan{}, fmt.Errorf("%s: %w", s.target, err)
	}
	plan := Plan{Notes: s.advice(), Restart: h.restart(engine)}
	if engine == Podman && h.lookPath("runc") != "" && h.lookPath("crun") != "" {
		plan.Notes = append(plan.Notes, "the wrapper runs runc, where podman prefers crun; to keep crun, set path under [runtime] in accelgate's config.toml")
	}
	if h.UserSettings != "" && strings.HasPrefix(s.target, h.UserSettings+"/") {
		plan.Notes = append(plan.Notes, "this is for your own rootless "+string(engine)+"; for the system's, use sudo")
	}
	if plan.Steps, err = s.targetFile().save(s.undo); err != nil {
		return Plan{}, err
	}
	if h.touchesGPUs(engine, options) {
		err = h.linkGPUsHook(&plan, engine, options.GPUs != nil)
	}
	return plan, err
}

// Undo plans the changes that take Configure back, and keep what was edited since.
func (h Host) Undo(engine Engine, options Options) (Plan, error) {
	switch engine {
	case YARN:
		return h.undoYARN(options)
	case Slurm:
		return h.undoSlurm(options)
	}
	if template := h.k3sTemplate(options.ConfigFile); engine == Containerd && template != "" {
		return planK3s(template, "", options)
	}
	s, err := h.readSettings(engine, options.ConfigFile)
	if err != nil {
		return Plan{}, err
	}
	plan := Plan{Restart: h.restart(engine)}
	for _, layer := range s.layers {
		if options.ConfigFile == "" && h.UserSettings != "" && !strings.HasPrefix(layer.path, h.UserSettings+"/") {
			continue
		}
		steps, err := layer.revert(s.undo)
		if err != nil {
			return Plan{}, err
		}
		plan.Steps = append(plan.Steps, steps...)
	}
	if h.touchesGPUs(engine, options) {
		plan.Steps = append(plan.Steps, h.unlinkGPUsHook(engine)...)
	}
	return plan, nil
}

func (h Host) touchesGPUs(engine Engine, options Options) bool {
	if engine != Docker && engine != Containerd {
		return false
	} else if options.GPUs != nil {
		return *options.GPUs
	}
	return options.ConfigFile == "" && h.UserSettings == ""
}

package setup

import (
	"path/filepath"
	"slices"
	"strings"

	"accelgate/internal/cli/setup/document"
)

// Owner says whose program a path names.
type Owner string

// The owners that can be told apart.
const (
	Accelgate Owner = "accelgate"
	NVIDIA    Owner = "nvidia"
	Other     Owner = "other"
)

// Runtime is one that an engine's settings name.
type Runtime struct {
	Name string
	// Program is as written: it may be a bare name, or empty.
	Program string
	Owner   Owner
	File    string
}

// Hook is the program that `docker run --gpus` runs. Path is empty if there is none.
type Hook struct {
	Path  string
	Owner Owner
}

// EngineConfig is what one container engine's files say. It does not tell whether
// the engine has been restarted since they were written.
type EngineConfig struct {
	Engine Engine
	// File is the one that setup writes.
	File     string
	Runtimes []Runtime
	// Default is the name of the default runtime; empty if the engine's own holds.
	Default string
	// GPUsHook is set for Docker alone.
	GPUsHook Hook
	// CDI is Docker's features.cdi: "true", "false", or empty for its default.
	CDI string
	// CRIDisabled marks a containerd that reads no runtimes, as the one that comes with Docker.
	CRIDisabled bool
	// Err says why the engine's settings cannot be read.
	Err error
}

// Inspect reports on each installed container engine, and changes nothing.
func (h Host) Inspect() []EngineConfig {
	var engines []EngineConfig
	for _, engine := range h.Installed() {
		if engine != YARN {
			engines = append(engines, h.inspect(engine))
		}
	}
	return engines
}

func (h Host) inspect(engine Engine) EngineConfig {
	s, err := h.readSettings(engine, "")
	if err != nil {
		return EngineConfig{Engine: engine, Err: err}
	}
	found := EngineConfig{Engine: engine, File: s.target, Default: s.text(s.defaultName)}
	for _, name := range s.runtimeNames() {
		program := s.text(s.programOf(name))
		found.Runtimes = append(found.Runtimes, Runtime{name, program, ownerOf(program), s.last(s.runtimes.Join(name)).path})
	}
	if engine == Docker {
		found.GPUsHook, found.CDI = h.gpusHook(Docker), s.text(document.Key{"features", "cdi"})
	}
	found.CRIDisabled = engine == Containerd && s.criDisabled()
	return found
}

// Uses reports whether any of the engine's runtimes is owner's.
func (w EngineConfig) Uses(owner Owner) bool {
	return slices.ContainsFunc(w.Runtimes, func(runtime Runtime) bool { return runtime.Owner == owner })
}

func ownerOf(program string) Owner {
	switch name := filepath.Base(program); {
	case name == wrapperName || name == hookName:
		return Accelgate
	case strings.HasPrefix(name, "nvidia-container-"):
		return NVIDIA
	default:
		return Other
	}
}

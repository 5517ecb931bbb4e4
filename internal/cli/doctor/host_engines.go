package doctor

import (
	"context"
	"fmt"
	"path/filepath"
	"slices"
	"strings"

	"accelgate/internal/cli/setup"
	"accelgate/internal/sys/tool"
)

func (h host) checkEngines(ctx context.Context) []Finding {
	// A user's own settings are for rootless engines; the system's are the ones to get right.
	engines := setup.Host{}.Inspect()
	findings := h.checkRuntime(engines)
	for _, found := range engines {
		if found.Err != nil {
			findings = append(findings, Finding{
				ID: "host.engine", Severity: Warning, Message: fmt.Sprintf("%s's settings cannot be read: %v", found.Engine, found.Err),
				Fix: "fix the file, or run doctor as root if it may not be read",
			})
			continue
		}
		findings = slices.Concat(findings, []Finding{checkEngine(found)}, checkNVIDIAToolkit(found), h.checkDefaultRuntime(found),
			checkDockerCDI(ctx, found), h.checkSchedulerBypass(found))
	}
	return findings
}

// checkRuntime checks that the wrapper has a real runtime to hand each container to.
func (h host) checkRuntime(engines []setup.EngineConfig) []Finding {
	finding := Finding{ID: "host.runtime", Severity: Warning, File: h.cfg.Path(), Line: h.cfg.Line("runtime.path")}
	configured := slices.ContainsFunc(engines, func(found setup.EngineConfig) bool { return found.Uses(setup.Accelgate) })
	if configured {
		finding.Severity = Error
	}
	_, notFound := tool.FindRuntime()
	switch path := h.cfg.Runtime.Path; {
	case path != "" && !exists(path):
		finding.Message = fmt.Sprintf("runtime.path is %q, which does not exist, so the wrapper starts no container", path)
		finding.Fix = "correct runtime.path, or remove it for runc, then crun, on the fixed PATH"
	case path == "" && notFound != nil && configured:
		finding.Message = "neither runc nor crun is on the fixed PATH, so the wrapper starts no container"
		finding.Fix = fmt.Sprintf("install runc, or in %s, set under [runtime]:\npath = \"/path/to/runc\"", h.configPath())
	default:
		return nil
	}
	return []Finding{finding}
}

func engineSetupCommand(found setup.EngineConfig) string {
	return "sudo accelgate setup " + string(found.Engine)
}

func checkEngine(found setup.EngineConfig) Finding {
	finding := Finding{ID: "host.engine", Severity: OK, File: found.File}
	for _, runtime := range found.Runtimes {
		if runtime.Owner != setup.Accelgate {
			continue
		}
		finding.File = runtime.File
		if filepath.IsAbs(runtime.Program) && !exists(runtime.Program) {
			finding.Severity, finding.Fix = Error, engineSetupCommand(found)
			finding.Message = fmt.Sprintf("%s's runtime %q is %q, which does not exist", found.Engine, runtime.Name, runtime.Program)
			return finding
		}
		finding.Message = fmt.Sprintf("%s has accelgate as its runtime %q", found.Engine, runtime.Name)
	}
	switch {
	case found.CRIDisabled:
		finding.Message = "containerd's CRI plugin is off, so it has no runtimes to configure"
	case finding.Message != "":
	case found.GPUsHook.Owner == setup.Accelgate:
		finding.Severity, finding.Fix = Warning, engineSetupCommand(found)
		finding.Message = "docker reaches accelgate only by --gpus; add the runtime too, whose rules outlast docker update"
	default:
		finding.Severity, finding.Fix = Warning, engineSetupCommand(found)
		finding.Message = fmt.Sprintf("%s is installed, but none of its runtimes is accelgate", found.Engine)
	}
	return finding
}

const unleased = "GPUs handed out that way have no lease, so two containers can get the same one"

// checkNVIDIAToolkit finds NVIDIA's programs that give containers GPUs without a lease.
func checkNVIDIAToolkit(found setup.EngineConfig) []Finding {
	var findings []Finding
	for _, runtime := range found.Runtimes {
		if runtime.Owner == setup.NVIDIA {
			findings = append(findings, Finding{
				ID: "host.nvidia-toolkit", Severity: Warning, File: runtime.File,
				Message: fmt.Sprintf("%s's runtime %q is NVIDIA's; %s", found.Engine, runtime.Name, unleased),
				Fix:     engineSetupCommand(found) + " --as " + shellWord(runtime.Name),
			})
		}
	}
	if found.GPUsHook.Owner == setup.NVIDIA {
		findings = append(findings, Finding{
			ID: "host.nvidia-toolkit", Severity: Warning, File: found.GPUsHook.Path,
			Message: "docker run --gpus runs NVIDIA's hook; " + unleased, Fix: engineSetupCommand(found) + " --gpus",
		})
	}
	return findings
}

// draSockets exists on a node where accelgate-dra has run.
const draSockets = "/var/lib/kubelet/plugins/accelgate"

// checkSchedulerBypass finds the ways in which a pod could get devices that Kubernetes has not allocated to it.
func (h host) checkSchedulerBypass(found setup.EngineConfig) []Finding {
	var open, settings []string
	for key, on := range map[string]bool{
		"accept_env": h.cfg.Policy.AcceptEnv, "accept_annotation": h.cfg.Policy.AcceptAnnotation, "accept_mounts": h.cfg.Policy.AcceptMounts,
	} {
		if on {
			open, settings = append(open, key), append(settings, key+" = false")
		}
	}
	slices.Sort(open)
	slices.Sort(settings)
	if found.Engine != setup.Containerd && found.Engine != setup.CRIO || !found.Uses(setup.Accelgate) || len(open) == 0 || !exists(draSockets) {
		return nil
	}
	return []Finding{{
		ID: "host.kubernetes", Severity: Warning, File: found.File,
		Message: fmt.Sprintf("Kubernetes schedules this node's devices, but %s has accelgate as a runtime and %s is on, "+
			"so a pod can ask for devices past the scheduler and its quotas", found.Engine, strings.Join(open, " and ")),
		Fix: fmt.Sprintf("claims need no runtime, so run %s --undo, or in %s, set under [policy]:\n%s",
			engineSetupCommand(found), h.configPath(), strings.Join(settings, "\n")),
	}}
}

func (h host) checkDefaultRuntime(found setup.EngineConfig) []Finding {
	isDefault := slices.ContainsFunc(found.Runtimes, func(runtime setup.Runtime) bool {
		return runtime.Owner == setup.Accelgate && runtime.Name == found.Default
	})
	if !isDefault || !h.cfg.Policy.AcceptEnv {
		return nil
	}
	return []Finding{{
		ID: "host.default-runtime", Severity: Warning, File: found.File,
		Message: fmt.Sprintf("accelgate is %s's default runtime and reads environment variables, "+
			"so an image that sets NVIDIA_VISIBLE_DEVICES=all, as CUDA images do, gets every GPU", found.Engine),
		Fix: fmt.Sprintf("ask by annotation, CDI name or mount (docker run --gpus is then refused), "+
			"and in %s, set under [policy]:\naccept_env = false",
			h.configPath()),
	}}
}

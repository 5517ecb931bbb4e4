package doctor

import (
	"fmt"
	"path/filepath"
	"slices"

	"accelgate/internal/cli/setup"
	"accelgate/internal/sys/tool"
)

func (h host) checkEngines() []Finding {
	// A user's own settings are for rootless engines; the system's are the ones to get right.
	wirings := setup.Host{}.Inspect()
	findings := h.checkRuntime(wirings)
	for _, wiring := range wirings {
		if wiring.Err != nil {
			findings = append(findings, Finding{
				ID: "host.engine", Severity: Warning, Message: fmt.Sprintf("%s's settings cannot be read: %v", wiring.Engine, wiring.Err),
				Fix: "fix the file, or run doctor as root if it may not be read",
			})
			continue
		}
		findings = slices.Concat(findings, []Finding{checkWiring(wiring)}, checkNVIDIAToolkit(wiring), h.checkDefaultRuntime(wiring))
	}
	return findings
}

// checkRuntime sees that the wrapper has a real runtime to hand each container to.
func (h host) checkRuntime(wirings []setup.Wiring) []Finding {
	finding := Finding{ID: "host.runtime", Severity: Warning, File: h.cfg.Path(), Line: h.cfg.Line("runtime.path")}
	wired := slices.ContainsFunc(wirings, func(wiring setup.Wiring) bool { return wiring.Uses(setup.Accelgate) })
	if wired {
		finding.Severity = Error
	}
	_, notFound := tool.Find("runc", "crun")
	switch path := h.cfg.Runtime.Path; {
	case path != "" && !exists(path):
		finding.Message = fmt.Sprintf("runtime.path is %q, which does not exist, so the wrapper starts no container", path)
		finding.Fix = "correct runtime.path, or remove it for runc, then crun, from the system directories"
	case path == "" && notFound != nil && wired:
		finding.Message = "neither runc nor crun is in the system directories, so the wrapper starts no container"
		finding.Fix = fmt.Sprintf("install runc, or in %s, set under [runtime]:\npath = \"/path/to/runc\"", h.configPath())
	default:
		return nil
	}
	return []Finding{finding}
}

func setupCommand(wiring setup.Wiring) string { return "sudo accelgate setup " + string(wiring.Engine) }

func checkWiring(wiring setup.Wiring) Finding {
	finding := Finding{ID: "host.engine", Severity: OK, File: wiring.File}
	for _, runtime := range wiring.Runtimes {
		if runtime.Owner != setup.Accelgate {
			continue
		}
		finding.File = runtime.File
		if filepath.IsAbs(runtime.Program) && !exists(runtime.Program) {
			finding.Severity, finding.Fix = Error, setupCommand(wiring)
			finding.Message = fmt.Sprintf("%s's runtime %q is %q, which does not exist", wiring.Engine, runtime.Name, runtime.Program)
			return finding
		}
		finding.Message = fmt.Sprintf("%s has accelgate as its runtime %q", wiring.Engine, runtime.Name)
	}
	switch {
	case wiring.CRIDisabled:
		finding.Message = "containerd's CRI plugin is off, so it has no runtimes to wire"
	case finding.Message != "":
	case wiring.GPUsHook.Owner == setup.Accelgate:
		finding.Severity, finding.Fix = Warning, setupCommand(wiring)
		finding.Message = "docker reaches accelgate only by --gpus; add the runtime too, whose rules outlast docker update"
	default:
		finding.Severity, finding.Fix = Warning, setupCommand(wiring)
		finding.Message = fmt.Sprintf("%s is installed, but none of its runtimes is accelgate", wiring.Engine)
	}
	return finding
}

const unleased = "GPUs handed out that way have no lease, so two containers can get the same one"

// checkNVIDIAToolkit finds the ways by which a container gets a GPU that the ledger never hears of.
func checkNVIDIAToolkit(wiring setup.Wiring) []Finding {
	var findings []Finding
	for _, runtime := range wiring.Runtimes {
		if runtime.Owner == setup.NVIDIA {
			findings = append(findings, Finding{
				ID: "host.nvidia-toolkit", Severity: Warning, File: runtime.File,
				Message: fmt.Sprintf("%s's runtime %q is NVIDIA's; %s", wiring.Engine, runtime.Name, unleased),
				Fix:     setupCommand(wiring) + " --as " + shellWord(runtime.Name),
			})
		}
	}
	if wiring.GPUsHook.Owner == setup.NVIDIA {
		findings = append(findings, Finding{
			ID: "host.nvidia-toolkit", Severity: Warning, File: wiring.GPUsHook.Path,
			Message: "docker run --gpus runs NVIDIA's hook; " + unleased, Fix: setupCommand(wiring) + " --gpus",
		})
	}
	return findings
}

func (h host) checkDefaultRuntime(wiring setup.Wiring) []Finding {
	isDefault := slices.ContainsFunc(wiring.Runtimes, func(runtime setup.Runtime) bool {
		return runtime.Owner == setup.Accelgate && runtime.Name == wiring.Default
	})
	if !isDefault || !h.cfg.Policy.AcceptEnv {
		return nil
	}
	return []Finding{{
		ID: "host.default-runtime", Severity: Warning, File: wiring.File,
		Message: fmt.Sprintf("accelgate is %s's default runtime and heeds variables, so an image that sets NVIDIA_VISIBLE_DEVICES=all, as CUDA images do, gets every GPU", wiring.Engine),
		Fix: fmt.Sprintf("ask by annotation, CDI name or mount (docker run --gpus is a variable too), and in %s, set under [policy]:\naccept_env = false",
			h.configPath()),
	}}
}

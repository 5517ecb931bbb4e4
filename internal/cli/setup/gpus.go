package setup

import (
	"fmt"
	"os"
	"path/filepath"

	"accelgate/internal/apply/cdi"
	"accelgate/internal/sys/safefs"
)

const hookName = "accelgate-hook"

// gpusProgram is what an engine looks for on its PATH to serve --gpus.
type gpusProgram struct{ name, command string }

func gpusProgramOf(engine Engine) gpusProgram {
	if engine == Containerd {
		return gpusProgram{"nvidia-container-cli", "ctr run --gpus"}
	}
	return gpusProgram{"nvidia-container-runtime-hook", "docker run --gpus"}
}

// gpusLink comes before NVIDIA's /usr/bin on a service's PATH, so no file of theirs is touched.
func (h Host) gpusLink(engine Engine) string {
	return h.path("/usr/local/bin/" + gpusProgramOf(engine).name)
}

func (h Host) gpusHook(engine Engine) Hook {
	path := h.lookPath(gpusProgramOf(engine).name)
	if path == "" {
		return Hook{}
	}
	program, err := filepath.EvalSymlinks(path)
	if err != nil {
		return Hook{path, Other}
	}
	return Hook{path, ownerOf(program)}
}

func (h Host) gpusLinkIsOurs(engine Engine) bool {
	target, err := os.Readlink(h.gpusLink(engine))
	return err == nil && ownerOf(target) == Accelgate
}

// linkGPUsHook makes an engine's --gpus run our hook, if no other serves it or the operator asked.
func (h Host) linkGPUsHook(plan *Plan, engine Engine, asked bool) error {
	program, current := gpusProgramOf(engine), h.gpusHook(engine)
	link, hook := h.gpusLink(engine), filepath.Join(h.Programs, hookName)
	if current.Path != "" && current.Owner != Accelgate {
		if !asked {
			plan.Notes = append(plan.Notes, program.command+" stays with "+current.Path+"; add --gpus to take it over")
			return nil
		}
		if current.Path == link || current.Path == h.path("/usr/local/sbin/"+program.name) {
			return fmt.Errorf("%s is another program's, and %s finds it first; move it away", current.Path, program.command)
		}
	}
	if asked {
		h.retireNVIDIASpecs(plan)
	}
	if target, _ := os.Readlink(link); target == hook && current.Owner == Accelgate {
		return nil
	}
	plan.Steps = append(plan.Steps, Step{Change: "link " + link + " to " + hook + ", for " + program.command, Apply: func() error {
		if h.gpusLinkIsOurs(engine) {
			if err := os.Remove(link); err != nil {
				return err
			}
		}
		return makeLink(hook, link)
	}})
	return nil
}

func makeLink(target, link string) error {
	if err := safefs.MkdirAll(filepath.Dir(link)); err != nil {
		return err
	}
	return os.Symlink(target, link)
}

// retiredSuffix hides a spec from engines, which read only .json and .yaml files.
const retiredSuffix = ".accelgate-backup"

// nvidiaUnitOff is a drop-in that keeps the toolkit's unit from writing its spec again, whatever starts that unit.
func (h Host) nvidiaUnitOff() string { return h.path(cdi.NVIDIAUnitOff) }

// retireNVIDIASpecs sets the toolkit's CDI specs aside. Current engines serve --gpus from them, and never call a hook.
func (h Host) retireNVIDIASpecs(plan *Plan) {
	before := len(plan.Steps)
	if off := h.nvidiaUnitOff(); cdi.NVIDIAWritesSpecs(h.Root) {
		plan.Steps = append(plan.Steps, Step{Change: "write " + off + ", so that NVIDIA's unit writes no CDI spec", Apply: func() error {
			if err := safefs.MkdirAll(filepath.Dir(off)); err != nil {
				return err
			}
			return safefs.WriteFileDurable(off, []byte("# Written by accelgate setup --gpus.\n[Unit]\nConditionPathExists=!/\n"), 0o644)
		}})
	}
	for _, spec := range cdi.Installed(h.Root) {
		if spec.Vendor == "nvidia.com" && !spec.Ours {
			plan.Steps = append(plan.Steps, rename(spec.Path, spec.Path+retiredSuffix))
		}
	}
	if len(plan.Steps) > before {
		plan.Notes = append(plan.Notes, "for the names nvidia.com/gpu, run: sudo systemctl daemon-reload && sudo accelgate cdi generate")
	}
}

func rename(from, to string) Step {
	return Step{Change: "rename " + from + " to " + to, Apply: func() error { return os.Rename(from, to) }}
}

func remove(path string) Step {
	return Step{Change: "remove " + path, Apply: func() error { return os.Remove(path) }}
}

// unlinkGPUsHook gives --gpus back, and with it the names nvidia.com/gpu.
func (h Host) unlinkGPUsHook(engine Engine) (steps []Step) {
	if !h.gpusLinkIsOurs(engine) {
		return nil
	}
	steps = append(steps, remove(h.gpusLink(engine)))
	if engine == Containerd && h.gpusLinkIsOurs(Docker) {
		return steps
	}
	before := len(steps)
	if exists(h.nvidiaUnitOff()) {
		steps = append(steps, remove(h.nvidiaUnitOff()))
	}
	for _, dir := range cdi.Directories() {
		for _, retired := range glob(h.path(dir)+"/*"+retiredSuffix, "") {
			steps = append(steps, rename(retired, retired[:len(retired)-len(retiredSuffix)]))
		}
	}
	for _, spec := range cdi.Installed(h.Root) {
		if len(steps) > before && spec.Vendor == "nvidia.com" && spec.Ours {
			steps = append(steps, remove(spec.Path))
		}
	}
	return steps
}

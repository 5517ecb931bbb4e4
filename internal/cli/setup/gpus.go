package setup

import (
	"fmt"
	"os"
	"path/filepath"

	"accelgate/internal/sys/safefs"
)

const (
	hookName = "accelgate-hook"
	// gpusHookName is what dockerd looks for on its PATH to serve --gpus.
	gpusHookName = "nvidia-container-runtime-hook"
)

// gpusLink comes before NVIDIA's /usr/bin on a service's PATH, so no file of theirs is touched.
func (h Host) gpusLink() string { return h.path("/usr/local/bin/" + gpusHookName) }

func (h Host) gpusHook() Hook {
	path := h.lookPath(gpusHookName)
	if path == "" {
		return Hook{}
	}
	program, err := filepath.EvalSymlinks(path)
	if err != nil {
		return Hook{path, Other}
	}
	return Hook{path, ownerOf(program)}
}

func (h Host) gpusLinkIsOurs() bool {
	target, err := os.Readlink(h.gpusLink())
	return err == nil && ownerOf(target) == Accelgate
}

// linkGPUsHook makes `docker run --gpus` run our hook, if no other serves it or the operator asked.
func (h Host) linkGPUsHook(plan *Plan, asked bool) error {
	current, link, hook := h.gpusHook(), h.gpusLink(), filepath.Join(h.Programs, hookName)
	if target, _ := os.Readlink(link); target == hook && current.Owner == Accelgate {
		return nil
	}
	if current.Path != "" && current.Owner != Accelgate {
		if !asked {
			plan.Notes = append(plan.Notes, "docker run --gpus stays with "+current.Path+"; add --gpus to take it over")
			return nil
		}
		if current.Path == link || current.Path == h.path("/usr/local/sbin/"+gpusHookName) {
			return fmt.Errorf("%s is another program's, and dockerd finds it first; move it away", current.Path)
		}
	}
	plan.Steps = append(plan.Steps, Step{Change: "link " + link + " to " + hook + ", for docker run --gpus", Apply: func() error {
		if err := safefs.MkdirAll(filepath.Dir(link)); err != nil {
			return err
		}
		if h.gpusLinkIsOurs() {
			if err := os.Remove(link); err != nil {
				return err
			}
		}
		return os.Symlink(hook, link)
	}})
	return nil
}

func (h Host) unlinkGPUsHook() []Step {
	if !h.gpusLinkIsOurs() {
		return nil
	}
	return []Step{{Change: "remove " + h.gpusLink(), Apply: func() error { return os.Remove(h.gpusLink()) }}}
}

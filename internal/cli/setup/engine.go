package setup

import (
	"path/filepath"
	"slices"

	"accelgate/internal/cli/setup/document"
)

// Engine is a program that setup can configure.
type Engine string

// The engines, as the command line names them.
const (
	Docker     Engine = "docker"
	Containerd Engine = "containerd"
	CRIO       Engine = "crio"
	Podman     Engine = "podman"
	YARN       Engine = "yarn"
	Slurm      Engine = "slurm"
)

// Engines lists every engine.
func Engines() []Engine { return []Engine{Docker, Containerd, CRIO, Podman, YARN, Slurm} }

// RuntimeName is the name under which engines know the wrapper.
const RuntimeName = "accelgate"

const (
	wrapperName = "accelgate-runtime"
	// dropInName sorts after NVIDIA's 99-nvidia, because the last file wins.
	dropInName = "zz-accelgate"
)

// profile is where a container engine keeps its runtimes.
type profile struct {
	engine Engine
	syntax document.Syntax
	// files are in the order in which the engine reads them.
	files []string
	// target is the file that setup writes.
	target string

	runtimes    document.Key
	defaultName document.Key
	// program is where a runtime's path is, within the runtime.
	program document.Key
}

func (p profile) programOf(name string) document.Key {
	return p.runtimes.Join(name).Join(p.program...)
}

func (h Host) profile(engine Engine, configFile string) (profile, error) {
	p := profile{engine: engine, syntax: document.TOML{}}
	switch engine {
	case Containerd:
		return h.containerdProfile(configFile)
	case Docker:
		p.syntax, p.target = document.JSON{}, filepath.Join(h.settingsDir(), "docker/daemon.json")
		p.files = []string{p.target}
		p.runtimes, p.defaultName, p.program = document.Key{"runtimes"}, document.Key{"default-runtime"}, document.Key{"path"}
	case CRIO:
		dropIns := h.path("/etc/crio/crio.conf.d")
		p.target = filepath.Join(dropIns, dropInName+".conf")
		p.files = append([]string{h.path("/etc/crio/crio.conf")}, glob(dropIns+"/*", p.target)...)
		table := document.Key{"crio", "runtime"}
		p.runtimes, p.defaultName, p.program = table.Join("runtimes"), table.Join("default_runtime"), document.Key{"runtime_path"}
	default:
		p.target = filepath.Join(h.settingsDir(), "containers/containers.conf.d", dropInName+".conf")
		p.files = []string{h.path("/usr/share/containers/containers.conf")}
		for _, dir := range slices.Compact([]string{h.path("/etc"), h.settingsDir()}) {
			file := filepath.Join(dir, "containers/containers.conf")
			p.files = slices.Concat(p.files, []string{file}, glob(file+".d/*.conf", p.target))
		}
		p.runtimes, p.defaultName = document.Key{"engine", "runtimes"}, document.Key{"engine", "runtime"}
	}
	if configFile != "" {
		p.files, p.target = []string{configFile}, configFile
	}
	return p, nil
}

// glob lists what matches but for directories, and planned if it would once it is written.
func glob(pattern, planned string) []string {
	files, _ := filepath.Glob(pattern) // a bad pattern matches nothing
	files = slices.DeleteFunc(files, func(path string) bool { return exists(path + "/.") })
	if matches, _ := filepath.Match(pattern, planned); matches {
		files = append(files, planned)
	}
	slices.Sort(files)
	return slices.Compact(files)
}

// restart says how an engine comes to read its settings.
func (h Host) restart(engine Engine) string {
	systemctl := "sudo systemctl"
	if h.UserSettings != "" && engine == Docker {
		systemctl = "systemctl --user"
	}
	switch engine {
	case Podman:
		return "podman reads this on its next run; nothing needs a restart"
	case YARN:
		return "restart the NodeManager for this to take effect"
	default:
		return "to take effect: " + systemctl + " restart " + string(engine)
	}
}

package configimport

import (
	"errors"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"

	"github.com/BurntSushi/toml"

	"accelgate/config"
	"accelgate/internal/sys/tool"
	"accelgate/internal/text/suggest"
)

const (
	keyAcceptEnv    = "accept-nvidia-visible-devices-envvar-when-unprivileged"
	keyAcceptMounts = "accept-nvidia-visible-devices-as-volume-mounts"
	keyDriverRoot   = "nvidia-container-cli.root"
	keySwarm        = "swarm-resource"
	keyMode         = "nvidia-container-runtime.mode"
	keyRuntimes     = "nvidia-container-runtime.runtimes"
)

// DescribeToolkitMode says what a value of policy.toolkit_mode means for the images that the toolkit ran.
func DescribeToolkitMode(mode string) string {
	if mode == config.ToolkitCDI {
		return `policy.toolkit_mode is "cdi": images get the whole driver and NVIDIA_REQUIRE_* is not checked, as from toolkit 1.18 on`
	}
	return `policy.toolkit_mode is "legacy": NVIDIA_DRIVER_CAPABILITIES and NVIDIA_REQUIRE_* are obeyed, as before toolkit 1.18; ` +
		`set it to "cdi" for the newer behaviour`
}

// withoutCounterpart says why each of NVIDIA's other keys, or tables of keys, is left out.
func withoutCounterpart() map[string]string {
	const (
		cli, runtime = "nvidia-container-cli.", "nvidia-container-runtime."

		notRun  = "it concerns a program of NVIDIA's that accelgate does not run"
		noLog   = "errors go to the engine, and grants to the audit log"
		noModes = "accelgate has no such settings; `accelgate cdi generate` writes CDI specs"
	)
	return map[string]string{
		"disable-require":               "there is no host-wide switch; set NVIDIA_DISABLE_REQUIRE=1 in a container",
		"supported-driver-capabilities": "a container may ask for any driver capability",
		"features":                      "accelgate has none of these switches",
		"nvidia-ctk":                    notRun,
		"nvidia-container-runtime-hook": notRun,
		cli + "path":                    notRun,
		cli + "environment":             notRun,
		cli + "user":                    notRun,
		cli + "no-pivot":                notRun,
		cli + "debug":                   noLog,
		cli + "ldcache":                 "libraries are looked for below discovery.driver_root",
		cli + "ldconfig":                "no ldconfig is run on a container's files",
		cli + "load-kmods":              "discovery loads nvidia-uvm, and makes the driver's nodes, when they are missing",
		cli + "no-cgroups":              "rootless engines are recognised, and all other containers get device rules",
		runtime + "debug":               noLog,
		runtime + "log-level":           noLog,
		runtime + "modes":               noModes,
	}
}

func importNVIDIA(path, text string) (imported, error) {
	entries, err := readEntries(path, text)
	if err != nil {
		return imported{}, err
	}
	file, lines, recognised := imported{table: "policy"}, map[string]int{}, false
	for _, entry := range entries {
		known, err := file.take(entry)
		if first, again := lines[strings.ToLower(entry.key)]; again && known {
			err = fmt.Errorf("is also set on line %d; keep one", first)
		}
		if err != nil {
			return imported{}, fmt.Errorf("%s:%d: %.100q %w", path, entry.line, entry.key, err)
		}
		lines[strings.ToLower(entry.key)], recognised = entry.line, recognised || known
	}
	if len(entries) > 0 && !recognised {
		first := file.leftOut[0]
		return imported{}, fmt.Errorf("%s:%d: %s (none of the keys is NVIDIA's; give its config.toml, or a container-executor.cfg)",
			path, first.line, first.reason)
	}
	// The table that is open already comes first.
	order := []string{"policy", "discovery", "runtime"}
	slices.SortFunc(file.settings, func(a, b setting) int {
		tableA, _, _ := strings.Cut(a.key, ".")
		tableB, _, _ := strings.Cut(b.key, ".")
		if tableA == tableB {
			return strings.Compare(a.key, b.key)
		}
		return slices.Index(order, tableA) - slices.Index(order, tableB)
	})
	return file, nil
}

// take carries one key over or leaves it out, and reports whether NVIDIA has such a key.
func (f *imported) take(e entry) (known bool, err error) {
	key := strings.ToLower(e.key)
	switch key {
	case keyAcceptEnv:
		return true, f.takeSwitch("policy.accept_env", e)
	case keyAcceptMounts:
		return true, f.takeSwitch("policy.accept_mounts", e)
	case keyDriverRoot:
		return true, f.takeDriverRoot(e)
	case keySwarm:
		names, isText := e.value.(string)
		if !isText {
			return true, errors.New(`has the wrong type; write it as "DOCKER_RESOURCE_GPU"`)
		}
		return true, f.setText("policy.swarm_resource", names, e)
	case keyMode:
		if mode, _ := e.value.(string); slices.Contains([]string{"cdi", "jit-cdi"}, strings.ToLower(strings.TrimSpace(mode))) {
			return true, f.setText("policy.toolkit_mode", config.ToolkitCDI, e)
		}
		f.leftOut = append(f.leftOut, omission{e.line, fmt.Sprintf("%q: %s", e.key, DescribeToolkitMode(config.ToolkitLegacy))})
		return true, nil
	case keyRuntimes:
		return true, f.takeRuntimes(e)
	}
	reasons := withoutCounterpart()
	for name, reason := range reasons {
		if key == name || strings.HasPrefix(key, name+".") {
			f.leftOut = append(f.leftOut, omission{e.line, fmt.Sprintf("%.100q: %s", e.key, reason)})
			return true, nil
		}
	}
	reason := fmt.Sprintf("%.100q is not a key that NVIDIA's toolkit reads", e.key)
	names := append(slices.Sorted(maps.Keys(reasons)), keyAcceptEnv, keyAcceptMounts, keyDriverRoot, keyRuntimes, keySwarm, keyMode)
	if leaf := key[strings.LastIndex(key, ".")+1:]; leaf == keyAcceptEnv || leaf == keyAcceptMounts {
		reason += "; it counts only above the first [table]"
	} else if nearest, edits := suggest.Nearest(key, names); edits <= len(nearest)/4 {
		reason += "; did you mean " + nearest + "?"
	}
	f.leftOut = append(f.leftOut, omission{e.line, reason})
	return false, nil
}

func (f *imported) takeSwitch(key string, e entry) error {
	on, isBool := e.value.(bool)
	if !isBool {
		return errors.New("has the wrong type; write true or false, without quotes")
	}
	f.settings = append(f.settings, setting{key, strconv.FormatBool(on), e.line, strings.ToLower(e.key)})
	return nil
}

func (f *imported) takeDriverRoot(e entry) error {
	root, isText := e.value.(string)
	if root = strings.TrimSpace(root); !isText || (root != "" && !filepath.IsAbs(root)) {
		return errors.New(`is not a full path; write it as "/run/nvidia/driver"`)
	}
	return f.setText("discovery.driver_root", filepath.Clean("/"+root), e)
}

// takeRuntimes picks the first runtime that the host has, as NVIDIA's runtime does at each container start.
func (f *imported) takeRuntimes(e entry) error {
	list, isList := e.texts()
	if !isList {
		return errors.New(`has the wrong type; write a list, such as ["runc", "crun"]`)
	}
	var names []string
	for _, name := range list {
		// docker-runc heads older default lists; Docker has long called it runc.
		if name = strings.TrimSpace(name); name != "docker-runc" && name != "" {
			names = append(names, name)
		}
	}
	if len(names) == 0 || slices.Equal(names, []string{"runc"}) || slices.Equal(names, []string{"runc", "crun"}) {
		f.leftOut = append(f.leftOut, omission{e.line, fmt.Sprintf("%q: runc, then crun, is the default", e.key)})
		return nil
	}
	chosen := names[max(0, slices.IndexFunc(names, func(name string) bool { _, found := locate(name); return found }))]
	if len(names) > 1 {
		reason := fmt.Sprintf("%q: all but %.100q, since runtime.path names one program", e.key, chosen)
		f.leftOut = append(f.leftOut, omission{e.line, reason})
	}
	path, _ := locate(chosen)
	return f.setText("runtime.path", path, e)
}

// locate gives a program's path, or else where it would be installed.
func locate(name string) (path string, found bool) {
	if filepath.IsAbs(name) {
		_, err := os.Stat(name)
		return name, err == nil
	}
	if path, err := tool.Find(name); err == nil {
		return path, true
	}
	return filepath.Join("/usr/bin", name), false
}

func (f *imported) setText(key, value string, e entry) error {
	literal, err := toml.Marshal(value)
	f.settings = append(f.settings, setting{key, string(literal), e.line, strings.ToLower(e.key)})
	return err
}

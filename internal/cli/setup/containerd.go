package setup

import (
	"fmt"
	"path/filepath"
	"slices"
	"strings"

	"accelgate/internal/apply/ocispec"
	"accelgate/internal/cli/setup/document"
)

const (
	criPluginV1 = "cri"
	criPluginV2 = "io.containerd.grpc.v1.cri"
	criPluginV3 = "io.containerd.cri.v1.runtime"
	runcShim    = "io.containerd.runc.v2"
)

// annotationList is a runtime's list of the annotations that containerd passes on to it.
type annotationList struct {
	key   string
	names []string
}

func passedAnnotations() []annotationList {
	return []annotationList{
		{"pod_annotations", []string{"accelgate.devices", "accelgate.devices.*"}},
		{"container_annotations", []string{ocispec.RestartCountAnnotation}},
	}
}

func versionKey() document.Key { return document.Key{"version"} }

func systemdCgroupKey() document.Key { return document.Key{"options", "SystemdCgroup"} }

func (h Host) containerdProfile(configFile string) (profile, error) {
	p := profile{engine: Containerd, syntax: document.TOML{}, target: configFile, program: document.Key{"options", "BinaryName"}}
	if configFile == "" {
		p.target = h.path("/etc/containerd/config.toml")
	}
	p.files = []string{p.target}
	main, err := readFile(p.syntax, p.target)
	if err != nil {
		return profile{}, err
	}
	plugin, err := criPlugin(main)
	if err != nil {
		return profile{}, err
	}
	section := document.Key{"plugins", plugin}
	p.runtimes, p.defaultName = section.Join("containerd", "runtimes"), section.Join("containerd", "default_runtime_name")
	if configFile != "" {
		return p, nil
	}
	for _, pattern := range main.List(document.Key{"imports"}) {
		if filepath.IsAbs(pattern) {
			pattern = h.path(pattern)
		} else {
			pattern = filepath.Join(filepath.Dir(main.path), pattern)
		}
		// containerd 1.x, which stops at version 2, takes a plugin's whole
		// section from the last file that has it: a drop-in would wipe the rest.
		dropIn := ""
		if plugin == criPluginV3 && filepath.Base(pattern) == "*.toml" && !strings.Contains(filepath.Dir(pattern), "*") {
			dropIn = filepath.Join(filepath.Dir(pattern), dropInName+".toml")
			p.target = dropIn
		}
		for _, path := range glob(pattern, dropIn) {
			if slices.Contains(p.files, path) {
				continue
			}
			p.files = append(p.files, path)
			if imported, err := readFile(p.syntax, path); err == nil && plugin != criPluginV3 && imported.Has(section) {
				p.target = path
			}
		}
	}
	return p, nil
}

// criPlugin returns the name under which a file's version keeps the runtimes.
func criPlugin(main *file) (string, error) {
	if raw, _ := main.Raw(versionKey()); strings.ContainsAny(raw, `"'`) {
		return "", fmt.Errorf("%s: containerd refuses a version in quotes; write it as a number, such as version = 2", main.path)
	}
	switch version := main.Text(versionKey()); version {
	case "":
		// A file with no settings becomes version 2, which every release reads.
		if len(main.Names(nil)) == 0 {
			return criPluginV2, nil
		}
		if main.Has(document.Key{"plugins", criPluginV2}) || main.Has(document.Key{"plugins", criPluginV3}) {
			return "", fmt.Errorf("%s: it has the plugin names of version 2 or later but no version, so containerd 1.x ignores them; "+
				"add a first line such as version = 2", main.path)
		}
		return criPluginV1, nil
	case "1":
		return criPluginV1, nil
	case "2":
		return criPluginV2, nil
	case "3", "4":
		return criPluginV3, nil
	default:
		return "", fmt.Errorf("%s: version %q is not one of 1 to 4; add a runtime with options.BinaryName by hand", main.path, version)
	}
}

func (s settings) criDisabled() bool {
	disabled := s.layers[0].List(document.Key{"disabled_plugins"})
	return slices.ContainsFunc(disabled, func(name string) bool {
		return name == criPluginV1 || name == criPluginV2 || name == criPluginV3
	})
}

// prepareContainerd writes what containerd needs beside a runtime of ours.
func (s settings) prepareContainerd() error {
	target := s.targetFile()
	if len(target.Names(nil)) == 0 {
		version, stated := s.layers[0].Raw(versionKey())
		if !stated {
			version = "2"
		}
		if err := target.Set(versionKey(), version); err != nil {
			return err
		}
	}
	// containerd 1.x forgets its built-in runc once the file names any runtime.
	if len(s.runtimeNames()) == 0 && s.runtimes[1] != criPluginV3 {
		return target.SetText(s.runtimes.Join("runc", "runtime_type"), runcShim)
	}
	return nil
}

// finishContainerdRuntime makes a runtime use runc's shim and runc's cgroup driver, and get our annotations.
func (s settings) finishContainerdRuntime(name, model string) error {
	target, runtime := s.targetFile(), s.runtimes.Join(name)
	if err := target.SetText(runtime.Join("runtime_type"), runcShim); err != nil {
		return err
	}
	for _, passed := range passedAnnotations() {
		if err := s.addToList(runtime.Join(passed.key), nil, passed.names); err != nil {
			return err
		}
	}
	driver := s.runtimes.Join(model).Join(systemdCgroupKey()...)
	if raw, stated := s.last(driver).Raw(driver); stated {
		return target.Set(runtime.Join(systemdCgroupKey()...), raw)
	}
	return nil
}

// tidyContainerd takes back prepareContainerd, unless something has come to need it.
func (p profile) tidyContainerd(f *file, original *document.Document) error {
	runc := p.runtimes.Join("runc")
	if !original.Has(runc) && f.Has(runc) && len(f.Settings(p.runtimes)) == 1 {
		if err := restore(f, original, runc); err != nil {
			return err
		}
	}
	if !original.Has(versionKey()) && len(f.Settings(nil)) == 1 {
		return f.Remove(versionKey())
	}
	return nil
}

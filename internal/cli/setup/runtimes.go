package setup

import (
	"fmt"
	"path/filepath"
	"slices"
	"strings"

	"accelgate/internal/cli/setup/document"
)

// configure names the wrapper as a runtime in the target file.
func (s settings) configure(wrapper string, options Options) error {
	if s.engine == Containerd {
		if err := s.prepareContainerd(); err != nil {
			return err
		}
	}
	names := []string{RuntimeName}
	if options.As != "" {
		names = append(names, options.As)
	}
	model := s.modelRuntime()
	for _, name := range names {
		if err := s.addRuntime(name, model, wrapper); err != nil {
			return err
		}
	}
	if s.engine == Podman {
		if err := s.declareJSONLog(names); err != nil {
			return err
		}
	}
	if !options.Default {
		return nil
	}
	name := names[len(names)-1]
	if err := s.targetFile().SetText(s.defaultName, name); err != nil {
		return err
	}
	return s.checkNotOverridden(s.defaultName, name)
}

func jsonLogKey() document.Key { return document.Key{"engine", "runtime_supports_json"} }

// declareJSONLog has podman read the runtime's errors from its log, and not print that log raw. The list replaces podman's own.
func (s settings) declareJSONLog(names []string) error {
	return s.addToList(jsonLogKey(), []string{"crun", "runc", "kata", "runsc", "youki", "krun", "ocijail"}, names)
}

// addToList adds the names that a list lacks. If no file sets it, it starts as the engine's default.
func (s settings) addToList(key document.Key, engineDefault, names []string) error {
	list := s.last(key).List(key)
	if !s.has(key) {
		list = engineDefault
	}
	missing := slices.DeleteFunc(slices.Clone(names), func(name string) bool { return slices.Contains(list, name) })
	if len(missing) == 0 {
		return nil
	}
	return s.targetFile().Set(key, quoteList(s.syntax, slices.Concat(list, missing)))
}

func quoteList(syntax document.Syntax, names []string) string {
	quoted := make([]string, len(names))
	for i, name := range names {
		quoted[i] = syntax.Quote(name)
	}
	return "[" + strings.Join(quoted, ", ") + "]"
}

// modelRuntime names the runtime whose options a CRI engine's new one takes.
func (s settings) modelRuntime() string {
	for _, name := range []string{"runc", s.text(s.defaultName), "crun"} {
		kind := s.text(s.runtimes.Join(name, "runtime_type"))
		if s.has(s.runtimes.Join(name)) && (kind == "" || kind == "oci" || strings.HasPrefix(kind, "io.containerd.runc.")) {
			return name
		}
	}
	return ""
}

func (s settings) addRuntime(name, model, wrapper string) error {
	target := s.targetFile()
	if s.engine == Containerd || s.engine == CRIO {
		if err := s.inherit(name, model); err != nil {
			return err
		}
	}
	var err error
	switch s.engine {
	case Containerd:
		if err = s.finishContainerdRuntime(name, model); err == nil {
			err = target.SetText(s.programOf(name), wrapper)
		}
	case Podman:
		err = target.Set(s.programOf(name), quoteList(s.syntax, []string{wrapper}))
	default:
		err = target.SetText(s.programOf(name), wrapper)
	}
	if err != nil {
		return err
	}
	return s.checkNotOverridden(s.programOf(name), wrapper)
}

// inherit gives a runtime that is new to the target the options that it has in
// another file, or else the model's: pods crash if the cgroup driver differs.
func (s settings) inherit(name, model string) error {
	target, runtime := s.targetFile(), s.runtimes.Join(name)
	if target.Has(runtime) {
		return nil
	}
	source := s.runtimes.Join(model)
	if s.has(runtime) {
		source = runtime
	}
	for _, layer := range s.layers {
		for _, key := range layer.Settings(source) {
			// These belong to the other runtime's own program.
			if s.engine == CRIO && len(key) == 1 && slices.Contains([]string{"runtime_root", "runtime_config_path"}, key[0]) {
				continue
			}
			raw, _ := layer.Raw(source.Join(key...))
			if err := target.Set(runtime.Join(key...), raw); err != nil {
				return err
			}
		}
	}
	return nil
}

func (s settings) checkNotOverridden(key document.Key, want string) error {
	if s.text(key) != want {
		return fmt.Errorf("%s is read later and sets %s; remove it there", s.last(key).path, key)
	}
	return nil
}

// advice names what the operator still has to know or do.
func (s settings) advice() []string {
	var notes []string
	if s.engine == Containerd && s.criDisabled() {
		notes = append(notes, "CRI is in disabled_plugins, so containerd reads no runtimes until you take it out; "+
			"Docker does not need them")
	}
	if program := s.text(s.programOf(s.modelRuntime())); ownerOf(program) == Other && filepath.IsAbs(program) &&
		!slices.Contains([]string{"/usr/bin", "/usr/sbin", "/usr/local/bin", "/usr/local/sbin"}, filepath.Dir(program)) {
		notes = append(notes, fmt.Sprintf("to have the wrapper run %q too, "+
			"set it as path under [runtime] in accelgate's config.toml", program))
	}
	return notes
}

// undo restores the settings that configure changed, and keeps every other edit made since original.
func (p profile) undo(f *file, original *document.Document) error {
	ours := slices.DeleteFunc(f.Names(p.runtimes), func(name string) bool {
		return ownerOf(f.Text(p.programOf(name))) != Accelgate
	})
	if len(ours) == 0 {
		return nil
	}
	var keys []document.Key
	if slices.Contains(ours, f.Text(p.defaultName)) {
		keys = append(keys, p.defaultName)
	}
	if p.engine == Podman && slices.Contains(f.List(jsonLogKey()), RuntimeName) {
		keys = append(keys, jsonLogKey())
	}
	for _, name := range ours {
		runtime := p.runtimes.Join(name)
		switch {
		case !original.Has(runtime):
			keys = append(keys, runtime)
		case p.engine == Containerd:
			keys = append(keys, p.programOf(name), runtime.Join(systemdCgroupKey()...), runtime.Join("runtime_type"))
			for _, passed := range passedAnnotations() {
				keys = append(keys, runtime.Join(passed.key))
			}
		default:
			keys = append(keys, p.programOf(name))
		}
	}
	if err := restore(f, original, keys...); err != nil || p.engine != Containerd {
		return err
	}
	return p.tidyContainerd(f, original)
}

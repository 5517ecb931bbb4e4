package cdi

import (
	"os"
	"path/filepath"
	"slices"
	"strings"

	"go.yaml.in/yaml/v3"
	specs "tags.cncf.io/container-device-interface/specs-go"

	"accelgate/devices"
	"accelgate/internal/text/textfile"
)

const (
	maxSpecBytes = 16 << 20
	// NVIDIAUnitOff is the drop-in with which setup turns off the toolkit's unit that writes NVIDIA's spec.
	NVIDIAUnitOff = "/etc/systemd/system/nvidia-cdi-refresh.service.d/zz-accelgate.conf"
)

// Directories are where engines look for specs.
func Directories() []string { return []string{"/etc/cdi", "/run/cdi"} }

// File is a spec that engines find.
type File struct {
	Path, Vendor string
	Spec         specs.Spec
	Ours         bool
	// Err says why it cannot be read.
	Err error
}

// Installed reads the specs of the host whose files are below root, which may be empty.
func Installed(root string) (files []File) {
	for _, dir := range Directories() {
		for _, pattern := range []string{"*.json", "*.yaml"} {
			paths, _ := filepath.Glob(filepath.Join(root, dir, pattern)) // the pattern is valid
			for _, path := range paths {
				files = append(files, read(path))
			}
		}
	}
	return files
}

func read(path string) File {
	file := File{Path: path}
	var text string
	if text, file.Err = textfile.Read(path, maxSpecBytes); file.Err == nil {
		file.Err = yaml.Unmarshal([]byte(text), &file.Spec) // JSON is YAML too
	}
	file.Vendor, _, _ = strings.Cut(file.Spec.Kind, "/")
	file.Ours = IsOurs(file.Spec)
	return file
}

// NVIDIAWritesSpecs reports whether the toolkit has a unit that writes its spec at each boot.
func NVIDIAWritesSpecs(root string) bool {
	const unit = "systemd/system/nvidia-cdi-refresh.service"
	isFile := func(path string) bool {
		info, err := os.Stat(filepath.Join("/", root, path))
		return err == nil && info.Mode().IsRegular()
	}
	masked, _ := os.Readlink(filepath.Join("/", root, "etc", unit))
	return masked != os.DevNull && !isFile(NVIDIAUnitOff) && (isFile("etc/"+unit) || isFile("usr/lib/"+unit) || isFile("lib/"+unit))
}

// Target is one vendor's names, and where their specs go.
type Target struct{ Vendor, Output string }

// OtherTargets lists what a plain `cdi generate` writes beside the default names: every other spec of ours
// that engines find, and the names that `podman --gpus` and `ctr --gpus` use, unless another tool serves those.
func OtherTargets(inv devices.Inventory) (targets []Target) {
	installed := Installed("")
	for _, file := range installed {
		if target := (Target{file.Vendor, file.Output()}); file.Ours && target != (Target{DefaultVendor, DefaultDir}) &&
			!slices.Contains(targets, target) {
			targets = append(targets, target)
		}
	}
	for _, maker := range []string{"nvidia", "amd"} {
		present := slices.ContainsFunc(inv.Devices, func(d devices.Device) bool { return d.Vendor == maker && d.Kind == devices.GPU })
		served := slices.ContainsFunc(installed, func(f File) bool { return f.Vendor == maker+".com" })
		if present && !served && (maker != "nvidia" || !NVIDIAWritesSpecs("")) {
			targets = append(targets, Target{maker + ".com", DefaultDir})
		}
	}
	return targets
}

// Output is the --output with which a spec of ours was written.
func (f File) Output() string {
	dir, name := filepath.Split(f.Path)
	if name == fileStem(f.Vendor)+"-gpu.json" || name == fileStem(f.Vendor)+"-fpga.json" {
		return dir
	}
	// The FPGAs' spec may have been put beside the file that was named.
	extension := filepath.Ext(f.Path)
	named := strings.TrimSuffix(f.Path, "-fpga"+extension) + extension
	if _, err := os.Stat(named); err == nil {
		return named
	}
	return f.Path
}

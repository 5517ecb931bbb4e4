// Package ocispec reads what a container asks for from its config.json, and
// adds a plan to it. Edits patch the raw JSON, so unknown fields survive.
package ocispec

import (
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/opencontainers/runtime-spec/specs-go"

	"accelgate/internal/text/textfile"
)

const maxSpecBytes = 16 << 20

// Spec is a config.json. Its fields show the text as it was parsed, before any
// edit, and are only those that accelgate reads: decoding specs.Spec would cost
// each start a millisecond.
type Spec struct {
	Root struct {
		Path     string
		Readonly bool
	}
	Annotations map[string]string
	Mounts      []Mount
	Process     struct {
		Args, Env    []string
		User         struct{ UID uint32 }
		Capabilities struct{ Bounding []string }
	}
	Hooks struct{ Prestart, CreateRuntime []hook }
	Linux struct {
		CgroupsPath, MountLabel string
		Namespaces              []struct{ Type specs.LinuxNamespaceType }
	}

	raw json.RawMessage
}

type hook struct {
	Path string
	Args []string
}

// Mount is an entry of a spec's mounts.
type Mount struct {
	Destination string   `json:"destination"`
	Type        string   `json:"type,omitempty"`
	Source      string   `json:"source,omitempty"`
	Options     []string `json:"options,omitempty"`
}

// IsBind decides as runtimes do: a bind or rbind option counts, whatever the type says.
func (m Mount) IsBind() bool {
	return m.Type == "bind" || slices.Contains(m.Options, "bind") || slices.Contains(m.Options, "rbind")
}

// Path is the spec's cleaned destination, which may have been written as relative.
func (m Mount) Path() string { return filepath.Join("/", m.Destination) }

// File is the path of a bundle's spec.
func File(bundle string) string { return filepath.Join(bundle, "config.json") }

// Read parses a bundle's spec.
func Read(bundle string) (*Spec, error) {
	file, err := os.Open(File(bundle))
	if err != nil {
		return nil, err
	}
	defer file.Close()
	raw, err := textfile.ReadAll(file, file.Name(), maxSpecBytes)
	if err != nil {
		return nil, err
	}
	spec, err := Parse(raw)
	if err != nil {
		return nil, fmt.Errorf("%s: %w", file.Name(), err)
	}
	return spec, nil
}

// Parse reads a spec's text.
func Parse(raw []byte) (*Spec, error) {
	spec := &Spec{raw: raw}
	if err := json.Unmarshal(raw, spec); err != nil {
		return nil, fmt.Errorf("not an OCI spec: %w", err)
	}
	return spec, nil
}

// Bytes returns the text, with all edits.
func (s *Spec) Bytes() []byte { return s.raw }

// Has reports whether the container has a namespace of that kind, new or joined.
func (s *Spec) Has(kind specs.LinuxNamespaceType) bool {
	return slices.ContainsFunc(s.Linux.Namespaces, func(n struct{ Type specs.LinuxNamespaceType }) bool { return n.Type == kind })
}

// HasGPUsFlag reports whether the container was started with Docker's --gpus, for which alone Docker adds this hook.
func (s *Spec) HasGPUsFlag() bool {
	return slices.ContainsFunc(s.Hooks.Prestart, func(h hook) bool { return filepath.Base(h.Path) == "nvidia-container-runtime-hook" })
}

// InVolume reports whether a path lies in a bind mount of the container's, where nothing may be created.
func (s *Spec) InVolume(path string) bool {
	for _, mount := range slices.Backward(s.Mounts) {
		if dir := mount.Path(); strings.HasPrefix(path, dir+"/") {
			return mount.IsBind()
		}
	}
	return false
}

// RootIn returns the root filesystem's path on the host.
func (s *Spec) RootIn(bundle string) string {
	if filepath.IsAbs(s.Root.Path) {
		return s.Root.Path
	}
	return filepath.Join(bundle, s.Root.Path)
}

// MountAt returns the mount that the container sees at the path: the last one there.
func (s *Spec) MountAt(path string) (mount Mount, found bool) {
	for _, mount := range slices.Backward(s.Mounts) {
		if mount.Path() == path {
			return mount, true
		}
	}
	return Mount{}, false
}

// Package runc runs YARN's runc containers: it mounts an image's squashfs layers,
// mounts an overlay on them, writes a bundle that only root can read, and has runc start it.
package runc

import (
	"bytes"
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"path"
	"slices"
	"strings"

	specs "github.com/opencontainers/runtime-spec/specs-go"

	"accelgate/executor/internal/assign"
)

const (
	maxRequestBytes = 1 << 20
	// maxLayers keeps the overlay's options within the page that mount(2) reads. Docker stops at 127.
	maxLayers    = 128
	squashfsType = "application/vnd.squashfs"
)

// request is the NodeManager's JSON file. What has no field here never reaches runc.
type request struct {
	RunAs      string   `json:"runAsUser"`
	User       string   `json:"username"`
	App        string   `json:"applicationId"`
	Container  string   `json:"containerId"`
	PidFile    string   `json:"pidFile"`
	Script     string   `json:"containerScriptPath"`
	Tokens     string   `json:"containerCredentialsPath"`
	HTTPS      int      `json:"https"`
	Keystore   string   `json:"keystorePath"`
	Truststore string   `json:"truststorePath"`
	LocalDirs  []string `json:"localDirs"`
	LogDirs    []string `json:"logDirs"`
	Layers     []layer  `json:"layers"` // the base first
	KeepLayers int      `json:"reapLayerKeepCount"`
	Config     struct {
		Hostname string       `json:"hostname"`
		Mounts   []bindMount  `json:"mounts"`
		Linux    linuxSection `json:"linux"`
		Process  struct {
			Cwd  string   `json:"cwd"`
			Args []string `json:"args"`
			Env  []string `json:"env"`
		} `json:"process"`
	} `json:"ociRuntimeConfig"`
}

type layer struct {
	MediaType string `json:"mediaType"`
	Path      string `json:"path"`
}

type bindMount struct {
	Type        string   `json:"type"`
	Source      string   `json:"source"`
	Destination string   `json:"destination"`
	Options     []string `json:"options"`
}

type linuxSection struct {
	CgroupsPath string `json:"cgroupsPath"`
	Resources   struct {
		CPU     *specs.LinuxCPU     `json:"cpu"`
		BlockIO *specs.LinuxBlockIO `json:"blockIO"`
	} `json:"resources"`
	Seccomp *seccompProfile `json:"seccomp"`
}

// UnmarshalJSON refuses devices, namespaces and the like, rather than run without them.
func (l *linuxSection) UnmarshalJSON(data []byte) error {
	type fields linuxSection
	decoder := json.NewDecoder(bytes.NewReader(data))
	decoder.DisallowUnknownFields()
	if err := decoder.Decode((*fields)(l)); err != nil {
		return fmt.Errorf("linux may hold only cgroupsPath, resources.cpu, resources.blockIO and seccomp: %w", err)
	}
	return nil
}

type seccompProfile struct{ specs.LinuxSeccomp }

// UnmarshalJSON lets a profile keep the comments that operators' files have.
func (s *seccompProfile) UnmarshalJSON(data []byte) error {
	return json.Unmarshal(data, &s.LinuxSeccomp)
}

func parseRequest(data []byte) (request, error) {
	var r request
	if err := json.Unmarshal(data, &r); err != nil {
		return request{}, fmt.Errorf("the command file: %w", err)
	}
	return r, nil
}

func (r request) check() error {
	return cmp.Or(r.checkLayers(), r.checkProcess(), r.checkLinux(), r.checkMounts())
}

func (r request) checkLayers() error {
	if len(r.Layers) == 0 || len(r.Layers) > maxLayers {
		return fmt.Errorf("the image has %d layers; it may have 1 to %d", len(r.Layers), maxLayers)
	}
	for _, l := range r.Layers {
		if l.MediaType != squashfsType {
			return fmt.Errorf("layer %.200q has the type %.80q; convert the image to %s", l.Path, l.MediaType, squashfsType)
		}
	}
	return nil
}

func (r request) checkProcess() error {
	if process := r.Config.Process; len(process.Args) == 0 || !path.IsAbs(process.Cwd) {
		return errors.New("the process needs args and an absolute cwd")
	}
	return nil
}

func (r request) checkLinux() error {
	linux := r.Config.Linux
	if cgroup := linux.CgroupsPath; cgroup != "" {
		own := strings.TrimPrefix(path.Base(cgroup), "runc-") == r.Container
		if !own || !path.IsAbs(cgroup) || slices.Contains(strings.Split(cgroup, "/"), "..") {
			return fmt.Errorf("cgroupsPath %.200q is not the container's own cgroup, /HIERARCHY/runc-%s", cgroup, r.Container)
		}
	}
	if linux.Seccomp != nil && linux.Seccomp.ListenerPath != "" {
		return errors.New("the seccomp profile has a listenerPath, to which root would connect; remove it")
	}
	return nil
}

func (r request) checkMounts() error {
	allowed := []string{"ro", "rw", "rbind", "rprivate", "nosuid", "nodev", "noexec"}
	for _, m := range r.Config.Mounts {
		if m.Type != "bind" || !path.IsAbs(m.Destination) {
			return fmt.Errorf("the mount of %.200q needs the type bind and an absolute destination", m.Source)
		}
		if err := assign.CheckMountTarget(m.Destination); err != nil {
			return err
		}
		for _, option := range m.Options {
			if !slices.Contains(allowed, option) {
				return fmt.Errorf("the mount of %.200q has the option %.80q; use only %s",
					m.Source, option, strings.Join(allowed, ", "))
			}
		}
	}
	return nil
}

// writable is true only for a mount that says rw and not ro.
func (m bindMount) writable() bool {
	return slices.Contains(m.Options, "rw") && !slices.Contains(m.Options, "ro")
}

// oci is the mount as runc gets it, with the mode that was checked and no other.
func (m bindMount) oci(source string, writable bool) specs.Mount {
	options := []string{"rbind", "rprivate", "nosuid", "ro"}
	if writable {
		options[len(options)-1] = "rw"
	}
	for _, narrowing := range []string{"nodev", "noexec"} {
		if slices.Contains(m.Options, narrowing) {
			options = append(options, narrowing)
		}
	}
	return specs.Mount{Type: "bind", Source: source, Destination: m.Destination, Options: options}
}

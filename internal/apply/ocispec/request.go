package ocispec

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/opencontainers/runtime-spec/specs-go"

	"accelgate/config"
	"accelgate/devices"
	"accelgate/internal/grant/lease"
	"accelgate/internal/sys/environ"
)

const (
	requestAnnotation = "accelgate.devices"
	requestVariable   = "ACCELGATE_DEVICES"
	nvidiaVariable    = "NVIDIA_VISIBLE_DEVICES"
	amdVariable       = "AMD_VISIBLE_DEVICES"
	xilinxVariable    = "XILINX_VISIBLE_DEVICES"
	swarmPrefix       = "DOCKER_RESOURCE_"
	// RequestDirectory is where NVIDIA's device plugin mounts /dev/null, once for each device. The plugin then
	// sets NVIDIA_VISIBLE_DEVICES to this path.
	RequestDirectory = "/var/run/nvidia-container-devices"
)

// AskingNothing returns every environment variable that could hold a request, set to request nothing.
func AskingNothing() []string {
	return []string{
		requestVariable + "=void", nvidiaVariable + "=void", amdVariable + "=void", xilinxVariable + "=void", lease.TokenVariable + "=",
	}
}

// ContainerRequest is what a container wants.
type ContainerRequest struct {
	Request devices.Request
	// DriverOnly is NVIDIA_VISIBLE_DEVICES=none: the driver's files, with no GPU.
	DriverOnly bool
	// Token is that of a lease to join. The request, if there is one, then chooses among that lease's devices.
	Token string
	// PodWide is set for a pod's annotation, whose devices all of the pod's containers share.
	PodWide bool
}

// Nothing reports whether the container is to be left untouched.
func (r ContainerRequest) Nothing() bool {
	return len(r.Request) == 0 && !r.DriverOnly && r.Token == ""
}

// TakesLease is false for a container that asks for no device, or only to monitor.
func (r ContainerRequest) TakesLease() bool { return !r.Request.OnlyMonitors() || r.Token != "" }

// MayRequest is false for a container that asks for nothing under any policy.
func (s *Spec) MayRequest() bool {
	for _, policy := range []config.Policy{{AcceptAnnotation: true}, {AcceptEnv: true}, {AcceptMounts: true}} {
		if wanted, err := s.Request(&config.Config{Policy: policy}); err != nil || !wanted.Nothing() {
			return true
		}
	}
	return false
}

// Request reads the request from the first place that states one and that the policy accepts.
func (s *Spec) Request(cfg *config.Config) (ContainerRequest, error) {
	if s.Pod().IsPause {
		return ContainerRequest{}, nil
	}
	wanted, stated, err := s.ownRequest(cfg.Policy)
	if stated {
		if len(wanted.Request) > 0 {
			wanted.Token = s.Token()
		}
		return wanted, err
	}
	if cfg.Policy.AcceptEnv || s.privileged() {
		wanted, err = s.vendorRequest(cfg.Policy)
	}
	// An image that says "all" gets all of the lease, FPGAs included.
	if wanted.Token = s.Token(); wanted.Token != "" && len(wanted.Request) == 1 && wanted.Request[0].String() == "gpu=all" {
		wanted.Request = nil
	} else if cfg.Allocation.DockerCounts {
		wanted.Request = wanted.Request.DockerCount()
	}
	return wanted, err
}

// Token is the token of a lease that the container presents. It is a secret, so the policy need not accept environment variables.
func (s *Spec) Token() string {
	return strings.TrimSpace(environ.Get(s.Process.Env, lease.TokenVariable))
}

// ownRequest reads the places that come before the vendors' environment variables.
func (s *Spec) ownRequest(policy config.Policy) (wanted ContainerRequest, stated bool, err error) {
	variable, hasVariable := environ.Lookup(s.Process.Env, requestVariable)
	hasVariable = hasVariable && (policy.AcceptEnv || s.privileged())
	annotation, container := requestAnnotation, s.Pod().Container
	if _, own := s.Annotations[requestAnnotation+"."+container]; own {
		annotation += "." + container
	}
	// A pod's annotation reaches all of its containers, so a container's own variable comes first.
	podWide := container != "" && annotation == requestAnnotation
	if text, stated := s.Annotations[annotation]; stated && policy.AcceptAnnotation && (!podWide || !hasVariable) {
		wanted.PodWide = podWide
		wanted.Request, err = devices.ParseRequest(text)
		return wanted, true, from("annotation "+annotation, err)
	}
	if names := s.requestMounts(); policy.AcceptMounts && len(names) > 0 {
		wanted, err = nvidiaRequest(strings.Join(names, ","))
		return wanted, true, from("mounts under "+RequestDirectory, err)
	}
	if !hasVariable {
		return wanted, false, nil
	}
	wanted.Request, err = devices.ParseRequest(variable)
	return wanted, true, from(requestVariable, cmp.Or(err, refuseMonitor(wanted.Request)))
}

// refuseMonitor is for environment variables, which any image can set.
func refuseMonitor(request devices.Request) error {
	if request.Monitors() {
		return errors.New("+monitor is never read from an environment variable; put the request in the annotation " + requestAnnotation)
	}
	return nil
}

// swarmRequest reads the GPUs that Swarm assigned to a task. They replace the image's own "all".
// A variable that policy.swarm_resource does not name counts only if it holds ids of GPUs: a bare number may be a count.
func (s *Spec) swarmRequest(policy config.Policy) (wanted ContainerRequest, stated bool, err error) {
	named := strings.FieldsFunc(policy.SwarmResource, func(r rune) bool { return r == ',' || r == ' ' })
	for _, variable := range s.Process.Env {
		name, text, _ := strings.Cut(variable, "=")
		vendor, isID := "nvidia", strings.HasPrefix(text, "GPU-") || strings.HasPrefix(text, "MIG-")
		if strings.HasPrefix(text, "0x") || strings.Contains(name, "AMD") {
			vendor, isID = "amd", isID || strings.HasPrefix(text, "0x")
		}
		if !slices.Contains(named, name) && (!isID || !strings.HasPrefix(name, swarmPrefix) || !strings.Contains(name, "GPU")) {
			continue
		}
		request, err := devices.ParseVendorRequest(text, vendor, devices.GPU)
		if err = cmp.Or(err, refuseMonitor(request)); err != nil {
			return wanted, true, from(fmt.Sprintf("%.60q", name), err)
		}
		wanted.Request, stated = append(wanted.Request, request...), true
	}
	return wanted, stated, nil
}

func (s *Spec) vendorRequest(policy config.Policy) (ContainerRequest, error) {
	if wanted, stated, err := s.swarmRequest(policy); stated {
		return wanted, err
	}
	text, _ := environ.Lookup(s.Process.Env, nvidiaVariable)
	if text == RequestDirectory {
		return ContainerRequest{}, fmt.Errorf("%s points to mounts under %s; set policy.accept_mounts = true",
			nvidiaVariable, RequestDirectory)
	}
	wanted, err := nvidiaRequest(text)
	if err = cmp.Or(err, refuseMonitor(wanted.Request)); err != nil {
		return wanted, from(nvidiaVariable, err)
	}
	for _, other := range []struct {
		variable, vendor string
		kind             devices.Kind
	}{{amdVariable, "amd", devices.GPU}, {xilinxVariable, "xilinx", devices.FPGA}} {
		text, _ := environ.Lookup(s.Process.Env, other.variable)
		request, err := devices.ParseVendorRequest(text, other.vendor, other.kind)
		if err = cmp.Or(err, refuseMonitor(request)); err != nil {
			return wanted, from(other.variable, err)
		}
		wanted.Request = append(wanted.Request, request...)
	}
	return wanted, nil
}

func nvidiaRequest(text string) (ContainerRequest, error) {
	request, err := devices.ParseVendorRequest(text, "nvidia", devices.GPU)
	return ContainerRequest{Request: request, DriverOnly: strings.EqualFold(strings.TrimSpace(text), "none")}, err
}

func from(place string, err error) error {
	if err != nil {
		return fmt.Errorf("%s: %w", place, err)
	}
	return nil
}

// requestMounts takes only mounts of the host's /dev/null, which no image's
// volume and no pod without host paths can make.
func (s *Spec) requestMounts() (names []string) {
	for _, mount := range s.Mounts {
		name, below := strings.CutPrefix(mount.Path(), RequestDirectory+"/")
		// Subdirectories hold requests for other things: CDI names and IMEX channels.
		if below && mount.IsBind() && mount.Source == "/dev/null" && !strings.Contains(name, "/") {
			names = append(names, name)
		}
	}
	return names
}

// privileged is false in a user namespace, where anyone may hold the capability.
func (s *Spec) privileged() bool {
	return slices.Contains(s.Process.Capabilities.Bounding, "CAP_SYS_ADMIN") && !s.Has(specs.UserNamespace)
}

// Package cdi writes Container Device Interface specs. A spec names nodes by
// path alone, so the engine reads their numbers at each start. Everything else
// that can change (the lease, the driver's files) is left to a hook.
package cdi

import (
	"fmt"
	"slices"
	"strconv"
	"strings"

	"tags.cncf.io/container-device-interface/pkg/parser"
	specs "tags.cncf.io/container-device-interface/specs-go"

	"accelgate/config"
	"accelgate/devices"
	"accelgate/internal/apply/ocispec"
	"accelgate/internal/pipeline"
	"accelgate/internal/plan/driverfiles"
	"accelgate/internal/sys/tool"
)

const (
	// DefaultVendor gives names such as accelgate/gpu=0.
	DefaultVendor = "accelgate"
	// version is the first with host paths and names that are numbers. Old readers refuse newer ones.
	version = "0.5.0"
	// driversVariable records what a spec was written for. The hook does not read it.
	driversVariable = "ACCELGATE_WRITTEN_FOR="
)

// Source is what specs are made from.
type Source struct {
	Config    *config.Config
	Inventory devices.Inventory
	// Hook is the path of accelgate-hook.
	Hook string
	// Vendor is the part of a name before the slash. A hardware vendor's, such as
	// nvidia.com, covers only that vendor's devices, and numbers them as its tools do.
	Vendor string
}

// Specs returns a spec for each kind of which the host has a device.
func (s Source) Specs() (all []specs.Spec, err error) {
	if len(s.Vendor) == 1 { // CDI's own parser panics on it, in the engine
		return nil, fmt.Errorf("the vendor %q is too short; use a name such as %s or nvidia.com", s.Vendor, DefaultVendor)
	}
	if err := parser.ValidateVendorName(s.Vendor); err != nil {
		return nil, fmt.Errorf("%w; use a name such as %s or nvidia.com", err, DefaultVendor)
	}
	s = s.withoutDriverFiles()
	for _, kind := range devices.Kinds() {
		spec, err := s.spec(kind)
		if err != nil {
			return nil, err
		}
		if len(spec.Devices) > 0 {
			all = append(all, spec)
		}
	}
	return all, nil
}

// withoutDriverFiles serves a spec, which needs only the device nodes of a plan. The hook reports a broken driver when a container starts.
func (s Source) withoutDriverFiles() Source {
	s.Inventory = s.Inventory.Stat()
	s.Inventory.Drivers = slices.Clone(s.Inventory.Drivers)
	for i, driver := range s.Inventory.Drivers {
		s.Inventory.Drivers[i] = devices.Driver{Vendor: driver.Vendor, Kind: driver.Kind, Version: driver.Version, Nodes: driver.Nodes}
	}
	return s
}

func (s Source) spec(kind devices.Kind) (specs.Spec, error) {
	spec := specs.Spec{Version: version, Kind: s.Vendor + "/" + string(kind)}
	// Otherwise an image's own "all" would reach the wrapper or the hook, and add to what was named.
	spec.ContainerEdits.Env = map[devices.Kind][]string{
		devices.GPU:  {"NVIDIA_VISIBLE_DEVICES=void", "AMD_VISIBLE_DEVICES=void"},
		devices.FPGA: {"XILINX_VISIBLE_DEVICES=void"},
	}[kind]
	maker := map[string]string{"nvidia.com": "nvidia", "amd.com": "amd", "intel.com": "intel", "xilinx.com": "xilinx"}[s.Vendor]
	everything := devices.Item{Kind: kind, All: true, Vendor: maker}
	covered, _ := s.Inventory.Match(everything)
	if maker == "nvidia" && kind != devices.GPU || len(covered) == 0 {
		return spec, nil
	}
	skipped := 0
	for _, device := range s.Inventory.Devices {
		if !device.In(covered) {
			if device.Kind == kind && device.Slice == nil {
				skipped++
			}
			continue
		}
		name := strconv.Itoa(device.Index - skipped)
		if device.Slice != nil {
			name += ":" + strconv.Itoa(*device.Slice)
		}
		if err := s.add(&spec, device.Item(), name); err != nil {
			return spec, err
		}
		// An id must not take a name that an index, or all, has or will have.
		if parser.ValidateDeviceName(device.ID) == nil && strings.Trim(device.ID, "0123456789:") != "" && device.ID != "all" &&
			!slices.ContainsFunc(spec.Devices, func(d specs.Device) bool { return d.Name == device.ID }) {
			byIndex := spec.Devices[len(spec.Devices)-1]
			spec.Devices = append(spec.Devices, specs.Device{Name: device.ID, ContainerEdits: byIndex.ContainerEdits})
		}
	}
	return spec, s.add(&spec, everything, "all")
}

func (s Source) describe(item devices.Item) (devices.Plan, error) {
	return pipeline.Admit(s.Config, pipeline.Workload{
		Mode: pipeline.Describe, Inventory: &s.Inventory, Request: devices.Request{item},
		Env: []string{driverfiles.CapabilitiesVariable + "=all"},
	})
}

func (s Source) add(spec *specs.Spec, item devices.Item, name string) error {
	plan, err := s.describe(item)
	if err != nil {
		return err
	}
	request := item.String()
	if len(plan.Devices) > 0 {
		request = devices.Names(plan.Devices)
	}
	hook := &specs.Hook{
		HookName: "createRuntime", Path: s.Hook, Env: tool.Env(),
		Args: ocispec.CDIHookArgs(s.Config.Path(), request),
	}
	for _, driver := range s.Inventory.DriversOf(plan.Devices) {
		if driver.Version != "" {
			hook.Env = append(hook.Env, driversVariable+driver.Vendor+" "+driver.Version)
		}
	}
	spec.Devices = append(spec.Devices, specs.Device{Name: name, ContainerEdits: editsFor(plan, hook)})
	return nil
}

func editsFor(plan devices.Plan, hook *specs.Hook) specs.ContainerEdits {
	edits := specs.ContainerEdits{Hooks: []*specs.Hook{hook}}
	for _, node := range plan.Nodes {
		edits.DeviceNodes = append(edits.DeviceNodes, &specs.DeviceNode{
			Path: node.Path, HostPath: node.HostPath, Permissions: "rw", FileMode: new(ocispec.NodeMode),
		})
	}
	return edits
}

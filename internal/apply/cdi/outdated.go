package cdi

import (
	"fmt"
	"reflect"
	"slices"
	"strings"

	specs "tags.cncf.io/container-device-interface/specs-go"

	"accelgate/config"
	"accelgate/devices"
	"accelgate/internal/apply/ocispec"
)

// IsOurs reports whether accelgate wrote the spec, under its own vendor name or another.
func IsOurs(spec specs.Spec) bool {
	return strings.HasPrefix(spec.Kind, DefaultVendor+"/") || len(hooksOf(spec)) > 0
}

// Outdated says how a spec that accelgate wrote differs from what it would
// write now. It is "" for a current spec, and for another tool's. It changes
// nothing, and needs no driver snapshot.
func Outdated(cfg *config.Config, inv devices.Inventory, spec specs.Spec) (reason string) {
	hooks := hooksOf(spec)
	if len(hooks) == 0 {
		return ""
	}
	vendor, _, _ := strings.Cut(spec.Kind, "/")
	all, err := Source{Config: cfg, Inventory: inv, Hook: hooks[0].Path, Vendor: vendor}.Specs()
	if err != nil {
		return err.Error()
	}
	at := slices.IndexFunc(all, func(s specs.Spec) bool { return s.Kind == spec.Kind })
	if at < 0 {
		return "the host has no such device now"
	}
	current := all[at]
	if was, is := writtenFor(spec), writtenFor(current); was != is && was != "" && is != "" {
		return fmt.Sprintf("it was written for driver %.100q, and %q is loaded", was, is)
	}
	for _, device := range slices.Concat(spec.Devices, current.Devices) {
		if !reflect.DeepEqual(nodesAndRequest(spec, device.Name), nodesAndRequest(current, device.Name)) {
			return fmt.Sprintf("what %.100q stands for has changed", spec.Kind+"="+device.Name)
		}
	}
	return ""
}

func hooksOf(spec specs.Spec) (hooks []*specs.Hook) {
	for _, device := range spec.Devices {
		for _, hook := range device.ContainerEdits.Hooks {
			if hook == nil {
				continue
			}
			if _, ours := ocispec.CDIRequest(hook.Args); ours {
				hooks = append(hooks, hook)
			}
		}
	}
	return hooks
}

func writtenFor(spec specs.Spec) string {
	var drivers []string
	for _, hook := range hooksOf(spec) {
		for _, variable := range hook.Env {
			if driver, ok := strings.CutPrefix(variable, driversVariable); ok && !slices.Contains(drivers, driver) {
				drivers = append(drivers, driver)
			}
		}
	}
	return strings.Join(drivers, ", ")
}

// nodesAndRequest lists the nodes that a name brings, and the devices that it leases.
func nodesAndRequest(spec specs.Spec, name string) (parts []string) {
	spec.Devices = slices.DeleteFunc(slices.Clone(spec.Devices), func(d specs.Device) bool { return d.Name != name })
	for _, device := range spec.Devices {
		for _, node := range device.ContainerEdits.DeviceNodes {
			if node != nil {
				parts = append(parts, node.Path, node.HostPath)
			}
		}
	}
	for _, hook := range hooksOf(spec) {
		parts = append(parts, hook.Args[len(hook.Args)-1])
	}
	return parts
}

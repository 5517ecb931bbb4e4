package doctor

import (
	"cmp"
	"fmt"
	"path/filepath"
	"slices"

	specs "tags.cncf.io/container-device-interface/specs-go"

	"accelgate/devices"
	"accelgate/internal/apply/cdi"
)

func (h host) checkCDI() []Finding {
	var findings []Finding
	for _, file := range cdi.Installed("") {
		findings = append(findings, h.checkSpec(file)...)
	}
	return findings
}

func (h host) checkSpec(file cdi.File) []Finding {
	path, spec, ours := file.Path, file.Spec, file.Ours
	finding := Finding{ID: "host.cdi", Severity: Warning, File: path}
	if file.Err != nil {
		finding.Message = fmt.Sprintf("the CDI spec cannot be read, so engines know none of its devices: %.300s", file.Err)
		finding.Fix = "generate it again, or:\nsudo rm " + shellWord(path)
		return []Finding{finding}
	}
	if !ours && file.Vendor != "nvidia.com" {
		return nil
	}
	stale := cmp.Or(cdi.Outdated(h.cfg, h.Inventory, spec), staleEdits(spec))
	switch {
	case !ours:
		finding.ID = "host.nvidia-toolkit"
		finding.Message = fmt.Sprintf("the CDI spec of %.60s is NVIDIA's; %s", spec.Kind, unleased)
		finding.Fix = "sudo rm " + shellWord(path) + "\nsudo accelgate cdi generate --vendor nvidia.com --output /etc/cdi/"
		if cdi.NVIDIAWritesSpecs("") { // which would write it again at the next boot
			finding.Fix = "sudo systemctl mask nvidia-cdi-refresh.service\n" + finding.Fix
		}
		if stale == "" {
			return []Finding{finding}
		}
	case stale == "":
		finding.Severity, finding.Message = OK, fmt.Sprintf("the CDI spec of %.60s is current", spec.Kind)
		return []Finding{finding}
	default:
		finding.Fix = generateAgain(file)
	}
	finding.ID, finding.Severity = "host.cdi", Error
	finding.Message = fmt.Sprintf("the CDI spec of %.60s is stale: %s", spec.Kind, stale)
	return []Finding{finding}
}

// generateAgain is the command that wrote a spec.
func generateAgain(file cdi.File) string {
	command := "sudo accelgate cdi generate"
	if file.Vendor != cdi.DefaultVendor {
		command += " --vendor " + shellWord(file.Vendor)
	}
	if file.Output() != cdi.DefaultDir {
		command += " --output " + shellWord(file.Output())
	}
	return command
}

func allEdits(spec specs.Spec) []specs.ContainerEdits {
	edits := []specs.ContainerEdits{spec.ContainerEdits}
	for _, device := range spec.Devices {
		edits = append(edits, device.ContainerEdits)
	}
	return edits
}

// staleEdits describes the first path or device number in a spec that no longer matches the host.
func staleEdits(spec specs.Spec) string {
	for _, edits := range allEdits(spec) {
		var paths []string
		for _, mount := range edits.Mounts {
			if mount != nil && filepath.IsAbs(mount.HostPath) {
				paths = append(paths, mount.HostPath)
			}
		}
		for _, hook := range edits.Hooks {
			if hook != nil {
				paths = append(paths, hook.Path)
			}
		}
		if at := slices.IndexFunc(paths, isGone); at >= 0 {
			return fmt.Sprintf("%.200q is gone", paths[at])
		}
		for _, written := range edits.DeviceNodes {
			if stale := staleNode(written); stale != "" {
				return stale
			}
		}
	}
	return ""
}

func staleNode(written *specs.DeviceNode) string {
	if written == nil {
		return ""
	}
	node, err := devices.Node{Path: written.Path, HostPath: written.HostPath}.Stat()
	if err != nil {
		return err.Error()
	}
	// With no major, the engine takes the host's numbers at each container start.
	if written.Major != 0 && (written.Major != int64(node.Major) || written.Minor != int64(node.Minor)) {
		return fmt.Sprintf("it gives %.200q the numbers %d:%d, which are now %d:%d",
			node.Source(), written.Major, written.Minor, node.Major, node.Minor)
	}
	return ""
}

package doctor

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"accelgate/devices"
	"accelgate/internal/grant"
	"accelgate/internal/grant/lease"
	"accelgate/internal/inventory/discovery"
)

func (h host) checkDevices() []Finding {
	var findings []Finding
	for _, problem := range h.Inventory.Problems {
		findings = append(findings, Finding{
			ID: "host.discovery", Severity: Error, Message: problem, File: h.cfg.Path(),
			Fix: "fix that, or take the provider out of discovery.providers; then:\nsudo accelgate refresh",
		})
	}
	driverless := discovery.Driverless(h.cfg)
	for _, pci := range driverless {
		findings = append(findings, noDriver(pci))
	}
	var usable []string
	for _, device := range h.Inventory.Devices {
		switch {
		case device.Usable:
			usable = append(usable, device.String())
		case h.hasMIGInstances(device):
		case !slices.ContainsFunc(driverless, func(pci discovery.DriverlessDevice) bool { return pci.PCI == device.PCI }):
			findings = append(findings, h.unusable(device))
		}
	}
	if len(usable) > 0 {
		return append(findings, Finding{ID: "host.devices", Severity: OK, Message: "usable: " + strings.Join(usable, ", ")})
	}
	return append(findings, Finding{
		ID: "host.devices", Severity: Warning, Message: "this host has no usable GPU or FPGA", File: h.cfg.Path(),
		Fix: fmt.Sprintf("if `lspci` shows one, install its driver, or describe it with a [[device]] table in %s", h.configPath()),
	})
}

// hasMIGInstances reports whether a GPU is handed out as MIG instances, in place of itself.
func (h host) hasMIGInstances(gpu devices.Device) bool {
	return gpu.Slice == nil && slices.ContainsFunc(h.Inventory.Devices, func(other devices.Device) bool {
		return other.Slice != nil && other.Kind == gpu.Kind && other.Index == gpu.Index
	})
}

func noDriver(pci discovery.DriverlessDevice) Finding {
	finding := Finding{ID: "host.no-driver", Severity: Error, File: "/sys/bus/pci/devices/" + pci.PCI}
	name := fmt.Sprintf("the %s %s at %s (%s)", pci.Vendor, strings.ToUpper(string(pci.Kind)), pci.PCI, pci.Model)
	load := fmt.Sprintf("sudo modprobe %s\necho %s | sudo tee /sys/bus/pci/drivers_probe", pci.Needs, pci.PCI)
	if pci.Bound == "" {
		finding.Message = name + " has no driver"
		finding.Fix = fmt.Sprintf("install the %s driver and load it; if that fails, dmesg says why:\n%s", pci.Needs, load)
		return finding
	}
	// Another driver may be there on purpose: for a virtual machine, or for a laptop's screen.
	finding.Severity = Warning
	finding.Message = fmt.Sprintf("%s is bound to the driver %q, so it cannot be handed out; that needs %s",
		name, pci.Bound, pci.Needs)
	finding.Fix = fmt.Sprintf("if nothing uses it, install the %s driver, then:\necho %s | sudo tee %s/driver/unbind\n"+
		"echo | sudo tee %[3]s/driver_override\n%s",
		pci.Needs, pci.PCI, finding.File, load)
	return finding
}

func (h host) unusable(device devices.Device) Finding {
	finding := Finding{
		ID: "host.device", Severity: Error, Message: fmt.Sprintf("%s is unusable: %s", device, device.Problem),
		Fix: "see what the kernel says of the device, and once it is fixed, refresh:\nsudo dmesg | grep -iF " +
			shellWord(cmp.Or(strings.TrimSuffix(device.PCI, ".0"), device.Vendor, string(device.Kind))) + "\nsudo accelgate refresh",
	}
	if node, missing := firstMissing(device.Nodes); missing {
		finding.ID, finding.File, finding.Fix = "host.no-node", node.Source(), makeNodeFix(device.Vendor, device.Minor)
	}
	return finding
}

func firstMissing(nodes []devices.Node) (devices.Node, bool) {
	for _, node := range nodes {
		if !node.Optional && !exists(node.Source()) {
			return node, true
		}
	}
	return devices.Node{}, false
}

func makeNodeFix(vendor string, minor *int) string {
	switch {
	case vendor != "nvidia":
		return "load the device's driver, or correct the node's path in the config; " +
			"then have udev create the nodes:\nsudo udevadm trigger --action=add"
	case minor != nil:
		return fmt.Sprintf("sudo nvidia-modprobe -u -c %d", *minor)
	}
	return "sudo nvidia-modprobe -u -c 0"
}

func (h host) checkDrivers() []Finding {
	var findings []Finding
	for _, driver := range h.Inventory.DriversOf(h.Inventory.Devices) {
		finding := Finding{
			ID: "host.driver", Severity: OK, Message: fmt.Sprintf("the %s %s driver is loaded", driver.Vendor, driver.Kind),
		}
		if driver.Version != "" {
			finding.Message += " (" + driver.Version + ")"
		}
		switch node, missing := firstMissing(driver.Nodes); {
		case driver.Problem != "":
			finding.Severity, finding.Message = Error, fmt.Sprintf("the %s driver: %s", driver.Vendor, driver.Problem)
			finding.Fix = "after an upgrade, the old kernel module stays until it is unloaded. " +
				"If the driver's packages have one version:\nsudo reboot"
		case missing:
			finding.ID, finding.Severity, finding.File = "host.no-node", Error, node.Source()
			finding.Fix = makeNodeFix(driver.Vendor, nil)
			finding.Message = fmt.Sprintf("%s is missing, and every %s %s needs it", node.Source(), driver.Vendor, driver.Kind)
		case driver.Vendor == "nvidia" && len(driver.Libraries) == 0:
			finding.Severity = Warning
			finding.Message = fmt.Sprintf("none of NVIDIA's libraries is below %q, so containers get the GPU but no libcuda",
				h.cfg.Discovery.DriverRoot)
			finding.Fix = fmt.Sprintf("install the driver's libraries; if they are in a driver container, "+
				"in %s, set under [discovery]:\ndriver_root = \"/run/nvidia/driver\"", h.configPath())
		}
		findings = append(findings, finding)
	}
	return findings
}

// checkService finds what keeps working devices from being handed out.
func (h host) checkService() []Finding {
	var findings []Finding
	ledger, ledgerErr := lease.Read(h.cfg)
	if ledgerErr == nil && ledger.Rebuilt != nil {
		findings = append(findings, Finding{
			ID: "host.state", Severity: Warning,
			Message: fmt.Sprintf("the ledger of leases cannot be used (%v), so they are read from %s", ledger.Rebuilt, lease.JournalPath(h.cfg)),
			Fix:     "find what removed or changed " + lease.Path(h.cfg) + "; the next start that takes a device writes it again",
		})
	}
	drains, drainsErr := lease.Drains(h.cfg)
	for _, err := range []error{ledgerErr, drainsErr} {
		if err != nil {
			findings = append(findings, Finding{
				ID: "host.state", Severity: Error, Message: err.Error(), Fix: "do as the message says: no device is handed out until then",
			})
		}
	}
	allowed := grant.PolicyAllows(h.cfg, h.Inventory)
	var forbidden []string
	for at, device := range h.Inventory.Devices {
		if drain, drained := drains.Of(device); drained && drain.Is(device) {
			findings = append(findings, Finding{
				ID: "host.drained", Severity: Warning, Message: fmt.Sprintf("%s is drained: %q", device, drain.Reason),
				Fix: "sudo accelgate resume " + device.String(),
			})
		}
		if !allowed[at] && !h.hasMIGInstances(device) {
			forbidden = append(forbidden, device.String())
		}
	}
	if len(forbidden) > 0 {
		findings = append(findings, Finding{
			ID: "host.policy", Severity: Warning, File: h.cfg.Path(), Line: h.cfg.Line("policy.allowed"),
			Message: "policy.allowed excludes " + strings.Join(forbidden, ", "),
			Fix:     fmt.Sprintf("unless that is meant, in %s, set under [policy]:\nallowed = \"gpu=all,fpga=all\"", h.configPath()),
		})
	}
	return findings
}

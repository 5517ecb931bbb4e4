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
	for _, problem := range h.inventory.Problems {
		findings = append(findings, Finding{
			ID: "host.discovery", Severity: Error, Message: problem, File: h.cfg.Path(),
			Fix: "fix that, or take the provider out of discovery.providers; then:\nsudo accelgate refresh",
		})
	}
	bare := discovery.Driverless(h.cfg)
	for _, card := range bare {
		findings = append(findings, noDriver(card))
	}
	var usable []string
	for _, device := range h.inventory.Devices {
		switch {
		case device.Usable:
			usable = append(usable, device.String())
		case h.isSliced(device):
		case !slices.ContainsFunc(bare, func(card discovery.BareCard) bool { return card.PCI == device.PCI }):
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

// isSliced reports whether a GPU is handed out as MIG slices, which are then what matters.
func (h host) isSliced(gpu devices.Device) bool {
	return gpu.Slice == nil && slices.ContainsFunc(h.inventory.Devices, func(other devices.Device) bool {
		return other.Slice != nil && other.Kind == gpu.Kind && other.Index == gpu.Index
	})
}

func noDriver(card discovery.BareCard) Finding {
	finding := Finding{ID: "host.no-driver", Severity: Error, File: "/sys/bus/pci/devices/" + card.PCI}
	name := fmt.Sprintf("the %s %s at %s (%s)", card.Vendor, strings.ToUpper(string(card.Kind)), card.PCI, card.Model)
	load := fmt.Sprintf("sudo modprobe %s\necho %s | sudo tee /sys/bus/pci/drivers_probe", card.Needs, card.PCI)
	if card.Bound == "" {
		finding.Message = name + " has no driver"
		finding.Fix = fmt.Sprintf("install the %s driver and load it; if that fails, dmesg says why:\n%s", card.Needs, load)
		return finding
	}
	// Another driver may be there on purpose: for a virtual machine, or for a laptop's screen.
	finding.Severity = Warning
	finding.Message = fmt.Sprintf("%s is held by the driver %q, so it cannot be handed out; that needs %s", name, card.Bound, card.Needs)
	finding.Fix = fmt.Sprintf("if nothing uses it, install the %s driver, then:\necho %s | sudo tee %s/driver/unbind\necho | sudo tee %[3]s/driver_override\n%s",
		card.Needs, card.PCI, finding.File, load)
	return finding
}

func (h host) unusable(device devices.Device) Finding {
	finding := Finding{
		ID: "host.device", Severity: Error, Message: fmt.Sprintf("%s is unusable: %s", device, device.Problem),
		Fix: "see what the kernel says of the card, and once it is fixed, refresh:\nsudo dmesg | grep -iF " +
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
		return "load the card's driver, or correct the node's path in the config; then have udev make the nodes:\nsudo udevadm trigger --action=add"
	case minor != nil:
		return fmt.Sprintf("sudo nvidia-modprobe -u -c %d", *minor)
	}
	return "sudo nvidia-modprobe -u -c 0"
}

func (h host) checkDrivers() []Finding {
	var findings []Finding
	for _, driver := range h.inventory.DriversOf(h.inventory.Devices) {
		finding := Finding{ID: "host.driver", Severity: OK, Message: strings.TrimSpace(fmt.Sprintf("the %s %s driver is loaded %s", driver.Vendor, driver.Kind, parenthesised(driver.Version)))}
		switch node, missing := firstMissing(driver.Nodes); {
		case driver.Problem != "":
			finding.Severity, finding.Message = Error, fmt.Sprintf("the %s driver: %s", driver.Vendor, driver.Problem)
			finding.Fix = "after an upgrade, the old kernel module stays until it is unloaded. If the driver's packages have one version:\nsudo reboot"
		case missing:
			finding.ID, finding.Severity, finding.File, finding.Fix = "host.no-node", Error, node.Source(), makeNodeFix(driver.Vendor, nil)
			finding.Message = fmt.Sprintf("%s is missing, and every %s %s needs it", node.Source(), driver.Vendor, driver.Kind)
		case driver.Vendor == "nvidia" && len(driver.Libraries) == 0:
			finding.Severity = Warning
			finding.Message = fmt.Sprintf("none of NVIDIA's libraries is below %q, so containers get the GPU but no libcuda", h.cfg.Discovery.DriverRoot)
			finding.Fix = fmt.Sprintf("install the driver's libraries; if they are in a driver container, in %s, set under [discovery]:\ndriver_root = \"/run/nvidia/driver\"", h.configPath())
		}
		findings = append(findings, finding)
	}
	return findings
}

func parenthesised(text string) string {
	if text == "" {
		return ""
	}
	return "(" + text + ")"
}

// checkService finds what keeps sound devices from being handed out.
func (h host) checkService() []Finding {
	var findings []Finding
	_, ledgerErr := lease.Read(h.cfg)
	drains, drainsErr := lease.Drains(h.cfg)
	for _, err := range []error{ledgerErr, drainsErr} {
		if err != nil {
			findings = append(findings, Finding{ID: "host.state", Severity: Error, Message: err.Error(), Fix: "do as the message says: no device is handed out until then"})
		}
	}
	allowed, _ := grant.Allowed(h.cfg, h.inventory) // the config's check has read the request
	var forbidden []string
	for at, device := range h.inventory.Devices {
		if drain, drained := drains.Of(device); drained && drain.Is(device) {
			findings = append(findings, Finding{
				ID: "host.drained", Severity: Warning, Message: fmt.Sprintf("%s is drained: %q", device, drain.Reason), Fix: "sudo accelgate resume " + device.String(),
			})
		}
		if at < len(allowed) && !allowed[at] && !h.isSliced(device) {
			forbidden = append(forbidden, device.String())
		}
	}
	if len(forbidden) > 0 {
		findings = append(findings, Finding{
			ID: "host.policy", Severity: Warning, File: h.cfg.Path(), Line: h.cfg.Line("policy.allowed"),
			Message: "policy.allowed keeps back " + strings.Join(forbidden, ", "),
			Fix:     fmt.Sprintf("unless that is meant, in %s, set under [policy]:\nallowed = \"gpu=all,fpga=all\"", h.configPath()),
		})
	}
	return findings
}

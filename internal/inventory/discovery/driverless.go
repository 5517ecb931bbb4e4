package discovery

import (
	"fmt"

	"accelgate/config"
	"accelgate/devices"
	"accelgate/internal/inventory/sysfs"
)

// A BareCard is an accelerator on the PCI bus that has no driver that accelgate can use.
type BareCard struct {
	PCI    string
	Kind   devices.Kind
	Vendor string
	// Model is the PCI vendor and device ids, as lspci -n shows them.
	Model string
	// Bound is the driver that has it, such as nouveau or vfio-pci, or "" for none.
	Bound string
	// Needs is the driver to install.
	Needs string
}

// Driverless lists the cards that no provider can offer for want of their driver.
func Driverless(cfg *config.Config) []BareCard {
	var bare []BareCard
	for _, function := range sysfs.Root(cfg.Discovery.Root).Functions() {
		family, known := function.Family()
		if known && (function.Driver == "" || !function.DrivenBy(family.Drivers...)) {
			bare = append(bare, BareCard{
				PCI: function.Address, Kind: family.Kind, Vendor: family.Vendor, Bound: function.Driver, Needs: family.Drivers[0],
				Model: fmt.Sprintf("%04x:%04x", function.Vendor, function.Device),
			})
		}
	}
	return bare
}

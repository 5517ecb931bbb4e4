package discovery

import (
	"fmt"

	"accelgate/config"
	"accelgate/devices"
	"accelgate/internal/inventory/sysfs"
)

// A DriverlessDevice is an accelerator on the PCI bus that has no driver that accelgate can use.
type DriverlessDevice struct {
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

// Driverless lists the accelerators that no provider can use because their driver is missing.
func Driverless(cfg *config.Config) []DriverlessDevice {
	var driverless []DriverlessDevice
	for _, function := range sysfs.Root(cfg.Discovery.Root).Functions() {
		family, known := function.Family()
		if known && (function.Driver == "" || !function.DrivenBy(family.Drivers...)) {
			driverless = append(driverless, DriverlessDevice{
				PCI: function.Address, Kind: family.Kind, Vendor: family.Vendor, Bound: function.Driver, Needs: family.Drivers[0],
				Model: fmt.Sprintf("%04x:%04x", function.Vendor, function.Device),
			})
		}
	}
	return driverless
}

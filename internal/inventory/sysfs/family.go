package sysfs

import (
	"slices"

	"accelgate/devices"
)

// A Family is a line of accelerators that PCI ids alone identify.
type Family struct {
	Vendor string
	Kind   devices.Kind
	// Drivers are those that a provider can use; the first is the one to advise.
	Drivers []string
}

const classAccelerator = 0x1200

// Family tells what the function is by its ids, so also when it has no driver.
// Vendors put the same id on audio functions, bridges and network cards.
func (f Function) Family() (Family, bool) {
	_, isIntelFPGA := IntelFPGAModel(f.Device)
	switch {
	case f.Vendor == 0x10de && f.IsDisplay():
		return Family{"nvidia", devices.GPU, []string{"nvidia"}}, true
	case f.Vendor == 0x1002 && (f.IsDisplay() || f.Class == classAccelerator):
		return Family{"amd", devices.GPU, []string{"amdgpu"}}, true
	case f.Vendor == 0x8086 && f.IsDisplay():
		return Family{"intel", devices.GPU, []string{"i915", "xe"}}, true
	case f.Vendor == 0x8086 && isIntelFPGA:
		return Family{"intel", devices.FPGA, []string{"dfl-pci", "intel-fpga-pci"}}, true
	case f.IsXilinx() && f.Class == classAccelerator:
		return Family{"xilinx", devices.FPGA, []string{"xocl", "xclmgmt"}}, true
	}
	return Family{}, false
}

// IsXilinx reports whether the vendor is one of those that sell FPGAs for XRT.
func (f Function) IsXilinx() bool {
	return slices.Contains([]int{0x10ee, 0x1d0f, 0x13fe, 0x3475}, f.Vendor)
}

// IntelFPGAModel names a PCI device id of Intel's, from the table of the kernel's dfl-pci.
func IntelFPGAModel(device int) (model string, known bool) {
	switch device {
	case 0x09c4, 0x09c5:
		return "Intel PAC with Arria 10 GX", true
	case 0x0b2b, 0x0b2c:
		return "Intel PAC D5005", true
	case 0x0b30:
		return "Intel PAC N3000", true
	case 0xbcbd, 0xbcbf, 0xbcc0, 0xbcc1:
		return "Intel Xeon with FPGA", true
	case 0xbcce, 0xbccf:
		return "Intel OFS card", true
	}
	return "", false
}

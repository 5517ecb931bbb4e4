package intel

import (
	"cmp"
	"fmt"
	"path"
	"slices"

	"accelgate/devices"
	"accelgate/internal/inventory/sysfs"
)

const alteraVendor = 0x1172

// A port is the part of an FPGA that jobs use.
type port struct {
	devices.Device
	// objectID is how OPAE writes the node's numbers, and ends aocl's name for the board.
	objectID string
}

// readPorts lists the ports of both drivers, intel-fpga and dfl, and the FPGAs that should have one.
func readPorts(root sysfs.Root) []port {
	var ports []port
	functions := root.Functions("/sys/class/fpga/*/device", "/sys/class/fpga_region/*/device")
	for _, function := range functions {
		model, _ := sysfs.IntelFPGAModel(function.Device)
		fpga := devices.Device{Kind: devices.FPGA, Vendor: vendor, PCI: function.Address, Model: cmp.Or(model, "Intel FPGA")}
		managers := featureDirs(root, function.Dir, "fme")
		own := featureDirs(root, function.Dir, "port")
		// An FPGA that has only its manager has lent its port to a virtual function.
		family, _ := function.Family()
		if len(own)+len(managers) == 0 && family.Vendor == vendor && family.Kind == devices.FPGA &&
			function.Driver == "" && !root.Exists(function.Dir+"/physfn") {
			fpga.Problem = function.Lacks("dfl-pci or intel-fpga-pci")
			ports = append(ports, port{Device: fpga})
		}
		for _, dir := range own {
			found := port{Device: fpga}
			found.Nodes = []devices.Node{root.Node("/dev/" + path.Base(dir))}
			for _, manager := range slices.Concat(managers, featureDirs(root, function.Dir+"/physfn", "fme")) {
				found.Nodes = append(found.Nodes, root.OptionalNode("/dev/"+path.Base(manager), "reprogram"))
			}
			var major, minor int
			if _, err := fmt.Sscanf(root.Text(dir+"/dev"), "%d:%d", &major, &minor); err == nil {
				found.Minor, found.objectID = &minor, fmt.Sprintf("%x", major<<20|minor)
			}
			ports = append(ports, found)
		}
	}
	return ports
}

func featureDirs(root sysfs.Root, function, feature string) []string {
	return append(root.Glob(function+"/fpga/intel-fpga-dev.*/intel-fpga-"+feature+".*"),
		root.Glob(function+"/fpga_region/region*/dfl-"+feature+".*")...)
}

// alteraBoards lists the boards whose drivers are their makers' own, and which only aocl can name.
func alteraBoards(root sysfs.Root) []port {
	var boards []port
	for _, function := range root.Functions() {
		if function.Vendor == alteraVendor && function.Driver != "vfio-pci" {
			boards = append(boards, port{Device: devices.Device{Kind: devices.FPGA, Vendor: vendor, PCI: function.Address}})
		}
	}
	return boards
}

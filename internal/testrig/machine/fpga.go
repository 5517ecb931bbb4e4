package machine

import (
	"fmt"
	"strings"
)

// The two drivers of Intel's FPGAs, named as their nodes are.
const (
	OPAE = "intel-fpga"
	DFL  = "dfl"
)

// AddIntelFPGA adds a PAC with one port under OPAE or DFL, and returns its port and management nodes.
func (m *Machine) AddIntelFPGA(address, driver string) (port, management string) {
	number := m.ports
	m.ports++
	dir := m.AddPCI(PCI{Address: address, Vendor: 0x8086, Device: 0x09c4, Class: 0x120000, Driver: driver + "-pci"})
	class, name := "fpga", fmt.Sprintf("intel-fpga-dev.%d", number)
	if driver == DFL {
		class, name = "fpga_region", fmt.Sprintf("region%d", 2*number)
	}
	region := dir + "/" + class + "/" + name
	m.Link("/sys/class/"+class+"/"+name, region)
	m.Link(region+"/device", dir)

	portName, managerName := fmt.Sprintf("%s-port.%d", driver, number), fmt.Sprintf("%s-fme.%d", driver, number)
	m.publish(region+"/"+portName, "/dev/"+portName, driver+"-port", number)
	m.Write(region+"/"+portName+"/afu_id", "d8424dc4a4a3c413f89e433683f9040b\n")
	m.publish(region+"/"+managerName, "/dev/"+managerName, driver+"-fme", number)
	if driver == DFL {
		// The manager has a region of its own, with no port.
		inner := fmt.Sprintf("region%d", 2*number+1)
		innerDir := fmt.Sprintf("%s/%s/dfl-fme-region.%d/fpga_region/%s", region, managerName, number, inner)
		m.Write(innerDir+"/compat_id", "69528db6eb31577a8c3668f9faa081f6\n")
		m.Link("/sys/class/fpga_region/"+inner, innerDir)
	}
	return "/dev/" + portName, "/dev/" + managerName
}

// Xilinx is an Alveo FPGA.
type Xilinx struct {
	Address string // of the user's function, ending in ".1"; the manager's is ".0"
	Serial  string
	QDMA    bool
}

// AddXilinx adds both functions of an FPGA, and returns its render and management nodes.
func (m *Machine) AddXilinx(card Xilinx) (render, management string) {
	var domain, bus, slot, function int
	_, err := fmt.Sscanf(card.Address, "%x:%x:%x.%x", &domain, &bus, &slot, &function)
	m.check(err)
	instance := domain<<16 | bus<<8 | slot<<3

	managerAddress := strings.TrimSuffix(card.Address, ".1") + ".0"
	manager := m.AddPCI(PCI{Address: managerAddress, Vendor: 0x10ee, Device: 0x5004, Class: 0x120000, Driver: "xclmgmt"})
	m.Write(manager+"/mgmt_pf", "")
	m.Write(manager+"/instance", fmt.Sprintf("%d\n", instance))
	management = fmt.Sprintf("/dev/xclmgmt%d", instance)
	m.Mknod(management, "xclmgmt", m.cards)

	user := m.AddPCI(PCI{Address: card.Address, Vendor: 0x10ee, Device: 0x5005, Class: 0x120000, Driver: "xocl"})
	m.Write(user+"/user_pf", "")
	m.Write(user+"/rom.u.0/VBNV", "xilinx_u250_gen3x16_xdma_shell_4_1\n")
	if card.Serial != "" {
		m.Write(user+"/xmc.u.18874368/serial_num", card.Serial+"\n")
	}
	if card.QDMA {
		m.Write(user+"/dma.qdma.u.5242880/uevent", "")
		m.Mknod(fmt.Sprintf("/dev/xfpga/dma.qdma.u%d.0", instance|function), "xocl", m.cards)
	}
	return fmt.Sprintf("/dev/dri/renderD%d", m.addDRM(user)), management
}

package machine

import (
	"fmt"
	"os"
	"path"
)

// PCI is one function on the bus.
type PCI struct {
	Address        string // "0000:3b:00.0"
	Vendor, Device int
	Class          int
	Driver         string   // none if empty
	NUMA           int      // -1 where the firmware names none
	Bridges        []string // addresses from the root port down; none puts it on a root bus of its own
}

// AddPCI puts a function on the bus, and returns its directory under /sys/devices.
func (m *Machine) AddPCI(function PCI) string {
	chain := append(append([]string{}, function.Bridges...), function.Address)
	rootBus := chain[0][:len(chain[0])-len(":00.0")]
	dir := path.Join("/sys/devices/pci"+rootBus, path.Join(chain...))
	m.Write(dir+"/vendor", fmt.Sprintf("0x%04x\n", function.Vendor))
	m.Write(dir+"/device", fmt.Sprintf("0x%04x\n", function.Device))
	m.Write(dir+"/class", fmt.Sprintf("0x%06x\n", function.Class))
	m.Write(dir+"/numa_node", fmt.Sprintf("%d\n", function.NUMA))
	m.Link("/sys/bus/pci/devices/"+function.Address, dir)
	if function.Driver != "" {
		driver := "/sys/bus/pci/drivers/" + function.Driver
		m.Link(driver+"/"+function.Address, dir)
		m.Link(dir+"/driver", driver)
		m.Link("/sys/module/"+function.Driver+"/drivers/pci:"+function.Driver, driver)
	}
	return dir
}

// Unbind leaves a function on the bus with no driver, as after a failed probe.
func (m *Machine) Unbind(address string) {
	dir := "/sys/bus/pci/devices/" + address
	m.Remove(dir+"/driver", dir+"/drm", dir+"/fpga", dir+"/fpga_region", dir+"/user_pf",
		"/sys/bus/pci/drivers/*/"+address, "/proc/driver/nvidia/gpus/"+address)
}

// AddBMC adds a server's display-only management chip: a card node and no render node.
func (m *Machine) AddBMC(address string) {
	dir := m.AddPCI(PCI{Address: address, Vendor: 0x1a03, Device: 0x2000, Class: 0x030000, Driver: "ast"})
	m.addDRMNode(dir, fmt.Sprintf("card%d", m.cards), m.cards)
	m.cards++
}

// addDRM gives a device its card and render nodes, and returns the render minor.
func (m *Machine) addDRM(dir string) int {
	card, render := m.cards, 128+m.cards
	m.cards++
	m.addDRMNode(dir, fmt.Sprintf("card%d", card), card)
	m.addDRMNode(dir, fmt.Sprintf("renderD%d", render), render)
	m.check(os.MkdirAll(m.Path(fmt.Sprintf("%s/drm/controlD%d", dir, 64+card)), 0o755))
	if path.Base(path.Dir(dir)) != "platform" {
		byPath := "/dev/dri/by-path/pci-" + path.Base(dir)
		m.Link(byPath+"-card", fmt.Sprintf("/dev/dri/card%d", card))
		m.Link(byPath+"-render", fmt.Sprintf("/dev/dri/renderD%d", render))
	}
	return render
}

func (m *Machine) addDRMNode(dir, name string, minor int) {
	m.publish(dir+"/drm/"+name, "/dev/dri/"+name, "drm", minor)
	m.restrictToRenderGroup("/dev/dri/" + name)
	m.Link(dir+"/drm/"+name+"/device", dir)
	m.Link("/sys/class/drm/"+name, dir+"/drm/"+name)
}

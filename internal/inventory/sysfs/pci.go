package sysfs

import (
	"cmp"
	"fmt"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strings"

	"accelgate/devices"
)

// Bus is the directory that lists every PCI function.
const Bus = "/sys/bus/pci/devices"

// Address is devices.ParsePCI for a tool's text: "" stands for none.
func Address(text string) string {
	address, _ := devices.ParsePCI(strings.TrimSpace(text))
	return address
}

// CompareAddresses orders addresses as the bus does, and puts "" last.
func CompareAddresses(a, b string) int {
	if a == "" || b == "" {
		return cmp.Compare(b, a)
	}
	return cmp.Or(cmp.Compare(len(a), len(b)), cmp.Compare(a, b)) // a domain may have five digits
}

// Location splits an address from Address into its domain, and the 16 bits of bus, slot and function.
func Location(address string) (domain, routing int) {
	var bus, slot, function int
	_, _ = fmt.Sscanf(address, "%x:%x:%x.%x", &domain, &bus, &slot, &function)
	return domain, bus<<8 | slot<<3 | function
}

// PCIeRoot names the root complex above a function, such as pci0000:00, or is "" if there is no such function.
func (r Root) PCIeRoot(address string) string {
	target, _ := os.Readlink(r.Path(Bus + "/" + address))
	for name := range strings.SplitSeq(target, "/") {
		if address != "" && strings.HasPrefix(name, "pci") && strings.Contains(name, ":") {
			return name
		}
	}
	return ""
}

// Function is one PCI function. Reading it does not wake the device: the kernel answers from memory.
type Function struct {
	Address               string
	Dir                   string
	Vendor, Device, Class int    // 0 if unknown; Class is without its last byte, as in 0x0302
	Driver                string // "" when none is bound
}

// IsDisplay reports whether the function is a VGA, 3D or other display controller.
func (f Function) IsDisplay() bool { return f.Class>>8 == 0x03 }

// DrivenBy reports whether the function has one of these drivers or none. A device
// whose driver rejected it has none; one handed to a virtual machine has another.
func (f Function) DrivenBy(drivers ...string) bool {
	return f.Driver == "" || slices.Contains(drivers, f.Driver)
}

// Slot is the address without its function.
func (f Function) Slot() string { return f.Address[:len(f.Address)-len(".0")] }

// Lacks is the Problem of a PCI device for which its driver created no device node.
func (f Function) Lacks(driver string) string {
	if f.Driver != "" {
		return "its driver, " + f.Driver + ", shows no device for it; see why in dmesg, then reset the device or reboot"
	}
	return "no driver is bound to it; load " + driver + ", or see in dmesg why the driver rejected it"
}

// Functions lists the bus, then any function that only the given patterns lead to.
func (r Root) Functions(patterns ...string) []Function {
	var functions []Function
	seen := map[string]bool{"": true}
	for _, pattern := range append([]string{Bus + "/*"}, patterns...) {
		for _, dir := range r.Glob(pattern) {
			if function := r.Function(dir); !seen[function.Address] {
				seen[function.Address] = true
				functions = append(functions, function)
			}
		}
	}
	slices.SortFunc(functions, func(a, b Function) int { return CompareAddresses(a.Address, b.Address) })
	return functions
}

// Function reads the PCI function at or above dir. Its Address is "" if there is none.
func (r Root) Function(dir string) Function {
	function := Function{Dir: dir}
	if chain := r.chain(dir); len(chain) > 0 {
		function.Address = chain[len(chain)-1]
	}
	function.Vendor, _ = r.Int(dir + "/vendor")
	function.Device, _ = r.Int(dir + "/device")
	class, _ := r.Int(dir + "/class")
	function.Class = class >> 8
	if driver, err := os.Readlink(r.Path(dir + "/driver")); err == nil {
		function.Driver = path.Base(driver)
	}
	return function
}

// Bridges lists the bridges above a function, from the root port down.
func (r Root) Bridges(address string) []string {
	chain := r.chain(Bus + "/" + address)
	return chain[:max(len(chain)-1, 0)]
}

// chain lists the functions in the real path of dir.
func (r Root) chain(dir string) []string {
	resolved, err := filepath.EvalSymlinks(r.Path(dir))
	if err != nil {
		return nil
	}
	var chain []string
	for name := range strings.SplitSeq(resolved, "/") {
		if Address(name) != "" {
			chain = append(chain, Address(name))
		}
	}
	return chain
}

// DRMNodes lists the nodes of the device at dir. Only those for rendering are needed to compute.
func (r Root) DRMNodes(dir string) (render, display []devices.Node) {
	for _, entry := range r.Glob(dir + "/drm/renderD[0-9]*") {
		render = append(render, r.Node("/dev/dri/"+path.Base(entry)))
	}
	for _, entry := range r.Glob(dir + "/drm/card[0-9]*") {
		display = append(display, r.OptionalNode("/dev/dri/"+path.Base(entry)))
	}
	return render, display
}

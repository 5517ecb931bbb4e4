package discovery_test

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"accelgate/internal/testrig"
	"accelgate/internal/testrig/machine"
)

// Each board's node is found from its address, or is named as the board is.
func TestAOCLSamplesOnTheirMachines(t *testing.T) {
	for _, driver := range []string{machine.OPAE, machine.DFL} {
		eachSample(t, "aocl", func(t *testing.T, output string, want []stated) {
			h := newHost(t)
			nodes := make([]string, len(want))
			for i, board := range slices.Backward(want) { // so that no port's number is its index
				switch {
				case board.PCI == "":
				case strings.HasPrefix(board.ID, "acl"):
					nodes[i] = "/dev/" + board.ID
					h.AddPCI(machine.PCI{Address: board.PCI, Vendor: 0x1172, Device: 0x2494, Class: 0x120001, Driver: "aclpci"})
					h.Mknod(nodes[i], "aclpci", i)
				default:
					nodes[i], _ = h.AddIntelFPGA(board.PCI, driver)
				}
			}
			h.configure(h.printing("aocl", output))
			for i, d := range agree(t, h.list(), want) {
				if equal(t, "usable", d.Usable, nodes[i] != ""); d.Usable {
					equal(t, "the plan of "+d.Name, fmt.Sprint(names(h.plan("fpga="+d.Name).Nodes)),
						strings.TrimPrefix(nodes[i], "/dev/"))
				}
			}
		})
	}
}

func newPACHost(t *testing.T) (h *host, output string) {
	h = newHost(t)
	h.AddIntelFPGA("0000:3b:00.0", machine.DFL)
	h.AddIntelFPGA("0000:af:00.0", machine.DFL)
	return h, testrig.ReadFile(t, "../../testdata/aocl/two-pacs.txt")
}

const pac0, pac1 = "fpga0 0000:3b:00.0 ", "fpga1 0000:af:00.0 "

func TestAnUninitializedBoardKeepsItsIndex(t *testing.T) {
	h, output := newPACHost(t)
	h.AddIntelFPGA("0000:d8:00.0", machine.DFL)
	name := fmt.Sprintf("ofs_%x", h.Major("dfl-port")<<20)
	output = strings.NewReplacer("pac_ee00000         Passed", name+" Uninitialized", "PCIe 3b:00.0", "").Replace(output)
	h.printing("aocl", output)
	h.configure(h.tool("aocl", "cat "+h.Path("/opt/tools/aocl.txt")+"; exit 1"))
	listed := h.expect(pac0+"!Uninitialized", pac1+"dfl-port.1,dfl-fme.1", "fpga2 0000:d8:00.0 dfl-port.2,dfl-fme.2")
	equal(t, "names", listed[0].Name+","+listed[1].Name+","+listed[2].Name, "acl1,acl0,")
}

func TestAFailingAOCLCostsOnlyItsDevices(t *testing.T) {
	for script, problem := range map[string]string{"sleep 600": "timed out", "echo DIAGNOSTIC_PASSED": "no board",
		"echo oops >&2; exit 3": "oops"} {
		h, _ := newPACHost(t)
		h.AddXilinx(machine.Xilinx{Address: "0000:d8:00.1"})
		timeout := ""
		if problem == "timed out" {
			timeout = short
		}
		h.configure(h.tool("aocl", script), timeout)
		h.expect(pac0+"!"+problem, pac1+"!"+problem, "fpga2 0000:d8:00.1 renderD128,xclmgmt55296")
	}
}

func TestAutoFindsAOCLAndDoesWithoutIt(t *testing.T) {
	h, output := newPACHost(t)
	h.Write("/opt/sdk/boards", output)
	h.WriteProgram("/opt/sdk/bin/aocl", "#!/bin/sh\n[ \"$*\" = diagnose ] && cat \"$INTELFPGAOCLSDKROOT/boards\"\n")
	h.Link("/usr/bin/aocl", "/opt/sdk/bin/aocl")
	equal(t, "the name", h.expect(pac0+"dfl-port.0,dfl-fme.0", pac1+"dfl-port.1,dfl-fme.1")[0].Name, "acl1")
	h.WriteProgram("/opt/sdk/bin/aocl", "#!/bin/sh\nexit 1\n")
	equal(t, "the name", h.expect(pac0+"dfl-port.0,dfl-fme.0", pac1+"dfl-port.1,dfl-fme.1")[0].Name, "")
}

func TestAVirtualFunctionsPortIsManagedByItsDevice(t *testing.T) {
	h, _ := newPACHost(t)
	const physical, function = "/sys/bus/pci/devices/0000:3b:00.0", "/sys/bus/pci/devices/0000:af:00.0"
	h.Remove(physical+"/fpga_region/*/dfl-port.0", function+"/fpga_region/*/dfl-fme.1")
	h.Link("/sys/devices/pci0000:af/0000:af:00.0/physfn", physical)
	h.expect("fpga0 0000:af:00.0 dfl-port.1,dfl-fme.0")
}

package discovery_test

import (
	"fmt"
	"strings"
	"testing"

	"accelgate/internal/testrig"
	"accelgate/internal/testrig/machine"
)

func TestEveryVendorOnOneHost(t *testing.T) {
	testrig.Isolated(t, testrig.V2, func(t *testing.T) {
		h := newGPUHost(t, 1)
		h.AddBMC("0000:02:00.0")
		h.AddIntelGPU("0000:00:02.0", "i915")
		h.AddAMD(machine.AMD{Address: "0000:0c:00.0", UniqueID: 0xfedcba9876543210})
		h.AddIntelGPU("0000:4d:00.0", "xe")
		h.AddXilinx(machine.Xilinx{Address: "0000:d8:00.1", Serial: "XFL1ABC", QDMA: true})
		h.AddIntelFPGA("0000:3b:00.0", machine.DFL)
		listed := h.expect(
			"gpu0 0000:0c:00.0 renderD130,card2",
			"gpu1 0000:10:00.0 nvidia0",
			"gpu2 0000:4d:00.0 renderD131,card3,pci-0000:4d:00.0-card,pci-0000:4d:00.0-render",
			"gpu3 0000:00:02.0 renderD129,card1,pci-0000:00:02.0-card,pci-0000:00:02.0-render",
			"fpga0 0000:3b:00.0 dfl-port.0,dfl-fme.0",
			"fpga1 0000:d8:00.1 renderD132,dma.qdma.u55297.0,xclmgmt55296")
		var got []string
		for _, d := range listed {
			got = append(got, d.Vendor+" "+d.Model+" "+d.ID)
		}
		equal(t, "identities", strings.Join(got, "\n"), strings.Join([]string{
			"amd AMD Instinct MI210 GPU-fedcba9876543210", "nvidia NVIDIA A100-SXM4-40GB " + machine.GPUUUID(0),
			"intel Intel GPU 56c0 ", "intel Intel GPU 56c0 ", "intel Intel PAC with Arria 10 GX ",
			"xilinx xilinx_u250_gen3x16_xdma_shell_4_1 XFL1ABC",
		}, "\n"))
		h.checkOpens(t, "gpu=0,2,fpga=0",
			[]string{"/dev/kfd", "/dev/dri/renderD130", "/dev/dri/by-path/pci-0000:4d:00.0-render", "/dev/dfl-port.0"},
			[]string{"/dev/dri/renderD129", "/dev/dri/renderD132", "/dev/dri/card0", "/dev/nvidiactl", "/dev/dfl-fme.0"})

		for provider, want := range map[string]int{"amd": 1, "intel-gpu": 2, "intel-fpga": 1, "xilinx": 1, "nvidia": 1, "static": 0} {
			h.configure(fmt.Sprintf("providers = [%q]", provider))
			equal(t, "the number found by "+provider, len(h.list()), want)
		}
	})
}

func TestAHostWithNoDeviceRunsNoTool(t *testing.T) {
	h := newHost(t)
	h.AddBMC("0000:02:00.0")
	h.AddPCI(machine.PCI{Address: "0000:00:05.0", Vendor: 0x1d0f, Device: 0xec20, Class: 0x020000}) // Amazon's network device
	for _, tool := range []string{"nvidia-smi", "aocl"} {
		h.WriteProgram("/usr/bin/"+tool, "#!/bin/sh\necho "+tool+" >>"+h.Path("/runs")+"\n")
	}
	h.Write("/runs", "")
	h.expect()
	equal(t, "tools run", testrig.ReadFile(t, h.Path("/runs")), "")
}

func TestADeviceWithNoDriverKeepsItsIndex(t *testing.T) {
	h := newHost(t)
	h.AddAMD(machine.AMD{Address: "0000:10:00.0"})
	h.AddIntelGPU("0000:11:00.0", "i915")
	h.AddAMD(machine.AMD{Address: "0000:12:00.0"})
	h.AddXilinx(machine.Xilinx{Address: "0000:20:00.1"})
	h.AddIntelFPGA("0000:21:00.0", machine.OPAE)
	h.AddIntelFPGA("0000:22:00.0", machine.OPAE)
	for _, address := range []string{"0000:10:00.0", "0000:11:00.0", "0000:20:00.1", "0000:21:00.0"} {
		h.Unbind(address)
	}
	h.expect(gpu0+"!load amdgpu", gpu1+"!load i915", gpu2+"renderD130,card2", "fpga0 0000:20:00.1 !load xocl",
		"fpga1 0000:21:00.0 !load dfl-pci", "fpga2 0000:22:00.0 intel-fpga-port.1,intel-fpga-fme.1")
}

func TestAMDPartitionsAndLinks(t *testing.T) {
	h := newHost(t)
	h.AddAMD(machine.AMD{Address: "0000:10:00.0", UniqueID: 1, Partitions: 2})
	h.AddAMD(machine.AMD{Address: "0000:11:00.0", UniqueID: 2, Partitions: 1})
	h.Write("/sys/class/kfd/kfd/topology/nodes/3/io_links/0/properties", "type 2\nnode_to 0\n")
	h.Write("/sys/class/kfd/kfd/topology/nodes/3/io_links/1/properties", "type 11\nnode_to 1\n")
	listed := h.expect(gpu0+"renderD128,card0", "gpu1 0000:10:00.0 renderD129,card1", "gpu2 0000:11:00.0 renderD136,card8")
	equal(t, "the partition's id", listed[1].ID, "GPU-0000000000000001-p1")
	equal(t, "the partitions' memory", listed[0].Memory+listed[1].Memory, listed[2].Memory)
	equal(t, "links", fmt.Sprint(listed[2].Links), "map[0000:10:00.0:1]")
	h.expectNodes("gpu=1", "renderD129", "card1", "kfd")
}

func TestAnIntelGPUThatIsSplitIsNotGranted(t *testing.T) {
	h := newHost(t)
	h.AddIntelGPU("0000:10:00.0", "i915")
	h.AddIntelGPU("0000:10:00.1", "i915")
	h.Write("/sys/bus/pci/devices/0000:10:00.0/sriov_numvfs", "1\n")
	h.Remove("/dev/dri/by-path")
	h.expect(gpu0+"!virtual functions", "gpu1 0000:10:00.1 renderD129,card1")
}

func TestManagementNodesGoOnlyWithReprogramPolicy(t *testing.T) {
	h := newHost(t)
	h.AddIntelFPGA("0000:10:00.0", machine.OPAE)
	h.AddIntelFPGA("0000:11:00.0", machine.DFL)
	h.AddXilinx(machine.Xilinx{Address: "0000:12:00.1"})
	h.expectNodes("fpga=all", "intel-fpga-port.0", "dfl-port.1", "renderD128")
	h.configure("[policy]", `reprogram = "fpga=1,2"`)
	h.expectNodes("fpga=all", "intel-fpga-port.0", "dfl-port.1", "dfl-fme.1", "renderD128", "xclmgmt4608")
}

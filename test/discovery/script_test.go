package discovery_test

import (
	"fmt"
	"os"
	"strings"
	"testing"

	"accelgate/internal/testrig"
	"accelgate/internal/testrig/machine"
)

func TestAScriptMayPrintWhatListPrints(t *testing.T) {
	h := newGPUHost(t, 2)
	h.SetMIG("0000:11:00.0", 1, 2)
	h.AddIntelFPGA("0000:3b:00.0", machine.DFL)
	h.DropFromSMI("0000:10:00.0")
	printed := h.accelgate("list", "--json").Must(t)
	h.configure(`providers = ["script"]`, h.printing("script", printed))
	equal(t, "the list", h.accelgate("list", "--json").Must(t), printed)
}

func TestYARNScripts(t *testing.T) {
	h := newHost(t)
	h.AddIntelFPGA("0000:3b:00.0", machine.OPAE)
	h.Mknod("/dev/aclnalla_pcie0", "aclpci", 0) // which sysfs does not lead to
	port, other := h.number("/dev/intel-fpga-port.0"), h.number("/dev/aclnalla_pcie0")
	for _, form := range []string{"acl0/%s,acl1/%s,acl2/99:9", "\ufeffacl0 / %s , acl1/%s, acl2/99:9,\r\n\r\n",
		"acl2/99:9\nacl0/%s\nacl1/%s\n"} {
		h.configure(h.printing("script", fmt.Sprintf(form, other, port)))
		listed := h.expect("fpga0 aclnalla_pcie0", "fpga1 0000:3b:00.0 intel-fpga-port.0,intel-fpga-fme.0",
			"fpga2 !has the numbers 99:9")
		equal(t, "the FPGA that both find", listed[1].Name+" "+listed[1].Vendor, "acl1 intel")
	}
}

func TestAFailingScriptMovesNoIndex(t *testing.T) {
	h := newGPUHost(t, 1)
	h.Mknod("/dev/special", "special", 0)
	h.configure(h.printing("script", `{"devices": [{"kind": "GPU", "index": 0, "nodes": [{"path": "/dev/special"}]}]}`))
	h.expect("gpu0 special", "gpu1 0000:10:00.0 nvidia0")
	h.tool("script", "echo no licence >&2; exit 1")
	h.Reboot()
	h.expect("gpu0 !no licence", "gpu1 0000:10:00.0 nvidia0")
	h.printing("script", `{"devices": []}`)
	h.expect(gpu0 + "nvidia0")
}

func TestAScriptThatCannotRunSaysWhy(t *testing.T) {
	const good = "#!/bin/sh\necho '{\"devices\":[]}'\n"
	for phrase, spoil := range map[string]func(h *host, path string){
		"chmod +x":          func(h *host, path string) { testrig.Check(h.t, os.Chmod(path, 0o644)) },
		"not owned by root": func(h *host, path string) { testrig.Check(h.t, os.Chown(path, 1234, 0)) },
		"writable by":       func(h *host, _ string) { testrig.Check(h.t, os.Chmod(h.Path("/etc/accelgate"), 0o777)) },
		"Unix line ends": func(h *host, path string) {
			testrig.WriteFile(h.t, path, strings.ReplaceAll(good, "\n", "\r\n"), 0o755)
		},
		"byte order mark": func(h *host, path string) { testrig.WriteFile(h.t, path, "\ufeff"+good, 0o755) },
		"it is empty":     func(h *host, path string) { testrig.WriteFile(h.t, path, "#!/bin/sh\n", 0o755) },
	} {
		t.Run(phrase, func(t *testing.T) {
			h := newHost(t)
			path := h.WriteProgram("/etc/accelgate/discover", good)
			h.expect()
			spoil(h, path)
			h.accelgate("refresh").MustFail(t, phrase)
		})
	}
}

func TestTheEngineShowsWhyDiscoveryFailed(t *testing.T) {
	testrig.Isolated(t, testrig.V2, func(t *testing.T) {
		h := newHost(t)
		h.configure(h.tool("script", "sleep 600"), short)
		h.config.EachIntegration(t, func(t *testing.T, way testrig.Integration) {
			way.Run(t, way.Bundle(t, testrig.Busybox(t), "fpga=0", "true")).MustFail(t, "/opt/tools/script timed out")
			way.Run(t, way.Bundle(t, testrig.Busybox(t), "", "true")).Must(t)
		})
	})
}

func TestADeviceTableRenumbersADeviceThatIsFoundAnyway(t *testing.T) {
	h := newGPUHost(t, 3)
	h.Link("/dev/best", "/dev/nvidia2")
	h.configure("[[device]]", `kind = "gpu"`, "index = 0", `nodes = ["/dev/best:/dev/nvidia2"]`)
	listed := h.expect("gpu0 0000:12:00.0 nvidia2", "gpu1 0000:10:00.0 nvidia0", "gpu2 0000:11:00.0 nvidia1")
	equal(t, "its id", listed[0].ID, machine.GPUUUID(2))
	h.expectNodes("gpu=0", "nvidia2", "nvidiactl", "nvidia-uvm", "nvidia-uvm-tools")
}

func TestAScriptCannotTakeATablesIndex(t *testing.T) {
	h := newHost(t)
	h.Mknod("/dev/a", "special", 0)
	h.Mknod("/dev/b", "special", 1)
	h.configure(h.printing("script", "acl0/"+h.number("/dev/b")), "[[device]]", `kind = "fpga"`, "index = 0", `nodes = ["/dev/a"]`)
	h.expect("fpga0 a", "fpga1 !calls it fpga=0")
}

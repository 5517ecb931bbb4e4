package yarn_test

import (
	"fmt"
	"io"
	"net/http"
	"os"
	"strings"
	"testing"

	"accelgate/internal/testrig"
	"accelgate/internal/testrig/machine"
	"accelgate/internal/testrig/yarn"
)

const pacDiagnosis = `Device Name:
acl0

Physical Dev Name   Status            Information
pac_a10_f200000     Passed            PAC Arria 10 Platform (pac_a10_f200000)
                                      PCIe 08:00.0
DIAGNOSTIC_PASSED`

// newMixedNode has two NVIDIA devices whose minors are not their indices, an AMD device, and an Intel PAC.
// No file lists them: both accelgate and the NodeManager discover them.
func newMixedNode(t *testing.T) (n node, m *machine.Machine, programmed string) {
	m = machine.At(t, testrig.Dir(t))
	m.InstallNVIDIA("550.54.15", "12.4")
	m.AddNVIDIA(machine.NVIDIA{Address: "0000:10:00.0", Minor: 1})
	m.AddNVIDIA(machine.NVIDIA{Address: "0000:11:00.0", Minor: 0})
	render := m.AddAMD(machine.AMD{Address: "0000:20:00.0", UniqueID: 7})[0]
	port, _ := m.AddIntelFPGA("0000:08:00.0", machine.OPAE)
	programmed = testrig.Dir(t) + "/programmed"
	testrig.WriteFile(t, programmed, "", 0o666)
	testrig.Check(t, os.Chmod(programmed, 0o666))
	aocl := m.WriteProgram("/opt/intel/bin/aocl", fmt.Sprintf(
		"#!/bin/sh\ncase $1 in diagnose) echo '%s' ;; program) echo $2 $(cat $3) >>%s ;; esac\n", pacDiagnosis, programmed))

	host := testrig.NewHost(t, 0, 0)
	host.Discovery = fmt.Sprintf("root = %q\naocl = %q", m.Root, aocl)
	host.Save(t)
	n = node{Cluster: yarn.New(t, host), host: host, paths: map[string][]string{
		"gpu0": {m.Path("/dev/nvidia1")}, "gpu1": {m.Path("/dev/nvidia0")}, "gpu2": {m.Path(render)}, "fpga0": {m.Path(port)},
	}}
	for _, paths := range n.paths {
		testrig.Check(t, os.Chmod(paths[0], 0o666))
	}
	n.Schedule(t, "gpu", "fpga")
	return n, m, programmed
}

func TestDiscoveryThroughTheShims(t *testing.T) {
	testrig.Isolated(t, testrig.V2, func(t *testing.T) {
		n, m, programmed := newMixedNode(t)
		n.Start(t)
		resources := n.Node(t).Resources
		equal(t, "the node's GPUs and FPGAs", fmt.Sprint(resources["yarn.io/gpu"], resources["yarn.io/fpga"]), "3 1")

		t.Run("the web service shows the devices", func(t *testing.T) {
			response, err := http.Get(fmt.Sprintf("http://127.0.0.1:%d/ws/v1/node/resources/yarn.io%%2Fgpu", yarn.WebPort))
			testrig.Check(t, err)
			defer response.Body.Close()
			page, err := io.ReadAll(response.Body)
			if err != nil || !strings.Contains(string(page), machine.GPUUUID(1)) || !strings.Contains(string(page), "550.54.15") {
				t.Errorf("%s, %v: %s", response.Status, err, page)
			}
		})
		t.Run("YARN programs the PAC by aocl's name for it", func(t *testing.T) {
			image := testrig.Dir(t) + "/matmul.aocx"
			testrig.WriteFile(t, image, "bitstream", 0o644)
			job := yarn.Job{FPGAs: 1, Files: []string{image}, Env: map[string]string{"REQUESTED_FPGA_IP_ID": "matmul"}}
			equal(t, "the devices", n.runProbe(t, job), "fpga0")
			equal(t, "what aocl was asked", testrig.ReadFile(t, programmed), "acl0 bitstream\n")
		})
		t.Run("a failed and a drained device shift no grant", func(t *testing.T) {
			holders := map[string]holder{}
			for range 3 {
				h := n.hold(t, yarn.Job{GPUs: 1, Script: yarn.Shims + "/spark-gpus"})
				holders[h.devices] = h
				if want := `{"name":"gpu","addresses":["0"]}`; !strings.Contains(h.Log("stdout"), want) {
					t.Errorf("want Spark's script to print %s:\n%s", want, h.Log("stdout"))
				}
			}
			if len(holders) != 3 {
				t.Fatalf("want three jobs on three GPUs, got %v", holders)
			}
			holders["gpu0"].finish(t)
			n.host.Accelgate(t, "drain", "gpu=1").Must(t)
			m.DropFromSMI("0000:10:00.0")
			m.Remove("/proc/driver/nvidia/gpus/0000:10:00.0")
			n.host.Accelgate(t, "refresh").Must(t)
			n.restartNodeManager(t)

			n.Run(t, yarn.Job{GPUs: 1, Script: "true"}).MustFail(t, "gpu=0")
			holders["gpu1"].finish(t)
			holders["gpu2"].finish(t)
			equal(t, "the node's state", n.Node(t).State, "RUNNING")

			// The manual's way to have YARN schedule around them.
			n.Set(t, yarn.Site, yarn.Plugins+".gpu.allowed-gpu-devices", "2:"+reportedMinors(t, n)[2])
			n.restartNodeManager(t)
			equal(t, "the devices", n.runProbe(t, yarn.Job{GPUs: 1}), "gpu2")
		})
	})
}

func reportedMinors(t *testing.T, n node) (minors []string) {
	report := testrig.Finish(t, n.Command(t, yarn.Daemons, yarn.Shims+"/nvidia-smi", "-x", "-q")).Must(t)
	for _, rest := range strings.Split(report, "<minor_number>")[1:] {
		minor, _, _ := strings.Cut(rest, "<")
		minors = append(minors, minor)
	}
	return minors
}

func TestShimsRefuseWhatTheyCannotAnswer(t *testing.T) {
	testrig.Isolated(t, testrig.V2, func(t *testing.T) {
		n := newNode(t, 1, 1)
		call := func(name string, args ...string) testrig.Result {
			return testrig.Finish(t, n.Command(t, yarn.Daemons, yarn.Shims+"/"+name, args...))
		}
		call("nvidia-smi", "-L").MustFail(t, "-L")
		call("aocl", "flash", "acl0").MustFail(t, "diagnose")
		call("aocl", "program", "fpga0_0", "image.aocx").MustFail(t, "has no name")

		n.host.Tables = "[policy]\nallowed = \"gpu=all\""
		n.host.Save(t)
		call("fpga-discovery").MustFail(t, "policy.allowed")

		n.host.Discovery = fmt.Sprintf("providers = [\"nvidia-smi\"]\nnvidia_smi = %q\ntimeout = \"2s\"", yarn.Shims)
		n.host.Devices = nil
		n.host.Save(t)
		call("nvidia-smi", "-x", "-q").MustFail(t, "discovery shim")
	})
}

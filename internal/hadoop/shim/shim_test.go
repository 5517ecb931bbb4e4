package shim

import (
	"encoding/xml"
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"accelgate/devices"
)

func newHost(t testing.TB, kind devices.Kind, count int, allowed string) Host {
	t.Helper()
	request, err := devices.ParseRequest(allowed)
	if err != nil {
		t.Fatal(err)
	}
	h := Host{Allowed: request}
	for index := range count {
		h.Inventory.Devices = append(h.Inventory.Devices, devices.Device{
			Kind: kind, Index: index, ID: fmt.Sprint("GPU-", index), MemoryBytes: 2 << 30,
			Nodes: []devices.Node{{Path: "/dev/null", Major: 240, Minor: uint32(10 + index)}},
		})
	}
	return h
}

func reported(t testing.TB, h Host, live string) []gpu {
	t.Helper()
	text, err := h.GPUReport([]byte(live))
	var parsed report
	if err != nil || xml.Unmarshal([]byte(text), &parsed) != nil {
		t.Fatalf("%v: %s", err, text)
	}
	return parsed.GPUs
}

func minors(gpus []gpu) string {
	var minors []string
	for _, device := range gpus {
		minors = append(minors, device.Minor)
	}
	return strings.Join(minors, ",")
}

func TestFailedDevicesAreListedAndForbiddenOnesAreNot(t *testing.T) {
	h := newHost(t, devices.GPU, 4, "gpu=0,1,3,fpga=all")
	h.Inventory.Devices[0].Problem = "fell off the bus"
	if got := minors(reported(t, h, "")); got != "10,11,13" {
		t.Errorf("got minors %s", got)
	}
}

func TestAModelStaysText(t *testing.T) {
	h := newHost(t, devices.GPU, 1, "gpu=all")
	const model = `A & B</product_name><minor_number>9</minor_number>`
	h.Inventory.Devices[0].Model = model
	if got := reported(t, h, ""); got[0].Model != model || minors(got) != "10" {
		t.Errorf("got %+v", got)
	}
}

const live = `<?xml version="1.0" ?><!DOCTYPE nvidia_smi_log SYSTEM "nvsmi_device_v12.dtd">
<nvidia_smi_log><gpu><uuid>GPU-1</uuid><minor_number>N/A</minor_number>
<fb_memory_usage><total>2048 MiB</total><used>48 MiB</used><free>2000 MiB</free></fb_memory_usage>
<utilization><gpu_util>37 %</gpu_util></utilization>
<temperature><gpu_temp>61 C</gpu_temp><gpu_temp_max_threshold>N/A</gpu_temp_max_threshold></temperature>
</gpu></nvidia_smi_log>`

func TestReadingsGoToTheirOwnDevice(t *testing.T) {
	got := reported(t, newHost(t, devices.GPU, 2, "gpu=all"), live)
	if r := got[0].readings; r.Utilization.GPU != "" || r.Memory.Free != "2048 MiB" {
		t.Errorf("the device that the real program missed has %+v", r)
	}
	if r := got[1].readings; r.Utilization.GPU != "37 %" || r.Memory.Used != "48 MiB" || r.Temperature.Now != "61 C" ||
		r.Temperature.Max != "" {
		t.Errorf("the measured device has %+v", r)
	}
}

func FuzzLiveOutputNeverChangesTheList(f *testing.F) {
	f.Add(live)
	f.Add(live[:200])
	f.Add("Unable to determine the device handle for GPU 0000:11:00.0: Unknown Error\n")
	samples, _ := filepath.Glob("../../../testdata/nvidia-smi/*.xml")
	for _, sample := range samples {
		text, err := os.ReadFile(sample)
		if err != nil {
			f.Fatal(err)
		}
		f.Add(string(text))
	}
	f.Fuzz(func(t *testing.T, live string) {
		if got := minors(reported(t, newHost(t, devices.GPU, 2, "gpu=all"), live)); got != "10,11" {
			t.Errorf("got minors %s", got)
		}
	})
}

func TestFailedDiscoveryIsNotAnEmptyHost(t *testing.T) {
	h := newHost(t, devices.GPU, 0, "gpu=all,fpga=all")
	if got := reported(t, h, ""); len(got) != 0 {
		t.Errorf("got %+v", got)
	}
	if text, err := h.Diagnosis(); err == nil {
		t.Errorf("with no FPGA, got %q", text)
	}
	h.Inventory.Problems = []string{"the script timed out"}
	if _, err := h.GPUReport(nil); err == nil || !strings.Contains(err.Error(), "the script timed out") {
		t.Errorf("got %v", err)
	}
}

func TestEveryFPGAFitsTheNodeManagersPattern(t *testing.T) {
	list, err := newHost(t, devices.FPGA, 12, "fpga=all").FPGAList()
	if err != nil || !regexp.MustCompile(`\A(\w+[0-3]/240:\d+,){11}fpga11_0/240:21\z`).MatchString(list) {
		t.Errorf("got %q, %v", list, err)
	}
}

func TestAOCLName(t *testing.T) {
	h := newHost(t, devices.FPGA, 2, "fpga=all")
	h.Inventory.Devices[1].Name = "acl0"
	if name, err := h.AOCLName("fpga1_0"); name != "acl0" || err != nil {
		t.Errorf("got %q, %v", name, err)
	}
	for _, unknown := range []string{"fpga0_0", "fpga2_0", "acl0"} {
		if name, err := h.AOCLName(unknown); err == nil {
			t.Errorf("%s is called %q", unknown, name)
		}
	}
}

func TestSparkCountsFromZero(t *testing.T) {
	inventory := newHost(t, devices.GPU, 3, "none").Inventory
	inventory.Devices[0].Nodes[0].Path = filepath.Join(t.TempDir(), "absent")
	for kind, want := range map[devices.Kind]string{
		devices.GPU: `{"name":"gpu","addresses":["0","1"]}`, devices.FPGA: `{"name":"fpga","addresses":[]}`,
	} {
		if got, err := SparkResource(inventory, kind); got != want+"\n" || err != nil {
			t.Errorf("got %s, %v; want %s", got, err, want)
		}
	}
}

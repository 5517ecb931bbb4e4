package nvidia

import (
	"fmt"
	"html"
	"reflect"
	"strings"
	"testing"

	"pgregory.net/rapid"

	"accelgate/internal/inventory/sysfs"
)

func TestAnyTagMayBeMissingOrNA(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		var want []gpuInfo
		output := "WARNING: infoROM is corrupted\n<?xml version=\"1.0\" ?>\n<nvidia_smi_log>"
		for i := range rapid.IntRange(0, 9).Draw(t, "GPUs") {
			gpu := gpuInfo{address: fmt.Sprintf("0000:%02x:00.0", 0xa0+i), minor: unknown}
			var tags []string
			tag := func(form, value string, set func()) {
				switch rapid.IntRange(0, 2).Draw(t, "given") {
				case 0:
					tags = append(tags, fmt.Sprintf(form, " "+html.EscapeString(value)+"\n"))
					set()
				case 1:
					tags = append(tags, fmt.Sprintf(form, "N/A"))
				}
			}
			minor, memory := rapid.IntRange(0, 253).Draw(t, "minor"), rapid.Uint64Range(1, 1<<20).Draw(t, "memory")
			tag("<uuid>%s</uuid>", "GPU-1", func() { gpu.uuid = "GPU-1" })
			tag("<product_name>%s</product_name>", "A<&>B", func() { gpu.model = "A<&>B" })
			tag("<minor_number>%s</minor_number>", fmt.Sprint(minor), func() { gpu.minor = minor })
			tag("<fb_memory_usage><total>%s</total></fb_memory_usage>", fmt.Sprint(memory, " MiB"),
				func() { gpu.memory = memory << 20 })
			tag("<bar1_memory_usage><total>%s</total></bar1_memory_usage>", "1 MiB", func() {})
			tag("<pci><pci_bus_id>%s</pci_bus_id></pci>", gpu.address, func() {})
			output += fmt.Sprintf(`<gpu id="0000%s">%s</gpu>`, strings.ToUpper(gpu.address),
				strings.Join(rapid.Permutation(tags).Draw(t, "order"), ""))
			want = append(want, gpu)
		}
		if got, err := parseSMI(output + "</nvidia_smi_log>\nWARNING <"); err != nil || !reflect.DeepEqual(got.gpus, want) {
			t.Fatalf("%s\ngives %+v, %v; want %+v", output, got.gpus, err, want)
		}
	})
}

func TestALostDeviceIsNamed(t *testing.T) {
	for _, output := range []string{
		`<nvidia_smi_log><gpu id="00000000:3B:00.0"><uuid>GPU is lost</uuid></gpu></nvidia_smi_log>`,
		"Unable to determine the device handle for GPU 0000:3B:00.0: GPU is lost.  Reboot the system",
		"Unable to determine the device handle for GPU0000:3B:00.0: GPU is lost",
		"<nvidia_smi_log>\nUnable to determine the device handle for gpu1: 0000:3B:00.0: GPU is lost",
	} {
		got, err := parseSMI(output)
		if err != nil || len(got.gpus) != 1 || got.gpus[0].address != "0000:3b:00.0" ||
			!strings.Contains(got.gpus[0].problem, "GPU is lost") {
			t.Errorf("%q gives %+v, %v", output, got, err)
		}
	}
}

func FuzzSMI(f *testing.F) {
	f.Add(`<nvidia_smi_log><driver_version>550.54.15</driver_version><gpu id="0:3B:00.0"><minor_number>1</minor_number>` +
		`<mig_devices><mig_device><gpu_instance_id>1</gpu_instance_id></mig_device></mig_devices></gpu></nvidia_smi_log>`)
	f.Add("Unable to determine the device handle for GPU0: 0000:01:00.0: Unknown Error")
	f.Fuzz(func(t *testing.T, output string) {
		got, _ := parseSMI(output)
		// Each of these becomes part of a path.
		if strings.Trim(got.driverVersion, "0123456789.") != "" {
			t.Fatalf("read the version %q", got.driverVersion)
		}
		for _, gpu := range join(nil, report{}, []answer{{report: got}}) {
			if gpu.minor < unknown || gpu.address != sysfs.Address(gpu.address) {
				t.Fatalf("read %+v", gpu)
			}
		}
	})
}

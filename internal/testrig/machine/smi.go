package machine

import (
	"fmt"
	"os"
	"slices"
	"strings"
)

// SMI is where the fake nvidia-smi is installed. It is a shell script that
// answers "-q -x" with the machine's GPUs, and anything else with
// "NVIDIA-SMI <driver version>".
const SMI = "/usr/bin/nvidia-smi"

// writeSMI keeps the program, where it is installed, in step with the GPUs.
func (m *Machine) writeSMI() {
	if m.nvidia.real {
		return
	}
	if _, err := os.Stat(m.Path(SMI)); err != nil {
		return
	}
	gpus := slices.DeleteFunc(slices.Clone(m.nvidia.gpus), func(gpu NVIDIA) bool { return gpu.hidden })
	slices.SortFunc(gpus, func(a, b NVIDIA) int { return strings.Compare(a.Address, b.Address) })

	var report strings.Builder
	fmt.Fprintf(&report, "<?xml version=\"1.0\" ?>\n<!DOCTYPE nvidia_smi_log SYSTEM \"nvsmi_device_v12.dtd\">\n"+
		"<nvidia_smi_log>\n<driver_version>%s</driver_version>\n<cuda_version>%s</cuda_version>\n<attached_gpus>%d</attached_gpus>\n",
		m.nvidia.version, m.nvidia.cuda, len(gpus))
	for _, gpu := range gpus {
		report.WriteString(smiElement(gpu))
	}
	m.WriteProgram(SMI, fmt.Sprintf("#!/bin/sh\n[ \"$*\" = '-q -x' ] || { echo NVIDIA-SMI %s; exit; }\n"+
		"cat <<'END'\n%s</nvidia_smi_log>\nEND\n",
		m.nvidia.version, report.String()))
}

func smiElement(gpu NVIDIA) string {
	mode, instances := "Disabled", "None"
	if len(gpu.instances) > 0 {
		mode, instances = "Enabled", ""
	}
	for index, instance := range gpu.instances {
		instances += fmt.Sprintf("\n\t\t<mig_device><index>%d</index><gpu_instance_id>%d</gpu_instance_id>"+
			"<compute_instance_id>0</compute_instance_id><fb_memory_usage><total>4864 MiB</total></fb_memory_usage></mig_device>",
			index, instance)
	}
	return fmt.Sprintf(`<gpu id="0000%[1]s">
	<product_name>%[2]s</product_name>
	<mig_mode><current_mig>%[3]s</current_mig></mig_mode>
	<mig_devices>%[4]s</mig_devices>
	<uuid>%[5]s</uuid>
	<minor_number>%[6]d</minor_number>
	<pci><pci_bus_id>0000%[1]s</pci_bus_id></pci>
	<fb_memory_usage><total>40960 MiB</total></fb_memory_usage>
</gpu>
`, strings.ToUpper(gpu.Address), gpu.Model, mode, instances, gpu.UUID, gpu.Minor)
}

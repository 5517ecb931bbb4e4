package nvidia

import (
	"cmp"
	"encoding/xml"
	"fmt"
	"regexp"
	"strconv"
	"strings"

	"accelgate/internal/inventory/sysfs"
)

// smiLog is the part of `nvidia-smi -q -x` that schemas v8 to v13 share. Every
// value is text, since any of them may be "N/A".
type smiLog struct {
	XMLName       xml.Name `xml:"nvidia_smi_log"`
	DriverVersion string   `xml:"driver_version"`
	CUDAVersion   string   `xml:"cuda_version"`
	GPUs          []smiGPU `xml:"gpu"`
}

type smiGPU struct {
	ID        string        `xml:"id,attr"`
	BusID     string        `xml:"pci>pci_bus_id"`
	Model     string        `xml:"product_name"`
	UUID      string        `xml:"uuid"`
	Minor     string        `xml:"minor_number"`
	Memory    string        `xml:"fb_memory_usage>total"`
	Instances []smiInstance `xml:"mig_devices>mig_device"`
}

type smiInstance struct {
	GPUInstance string `xml:"gpu_instance_id"`
	Compute     string `xml:"compute_instance_id"`
	Memory      string `xml:"fb_memory_usage>total"`
}

var (
	versionPattern = regexp.MustCompile(`\b\d+(?:\.\d+)+\b`)
	// What stands in place of a value that a faulty GPU cannot give.
	faultPattern = regexp.MustCompile(`(?i)GPU is lost|GPU requires reset|Unknown Error|ERR!`)
	// What stands in place of the whole report when one GPU is lost.
	lostPattern = regexp.MustCompile(`(?i)Unable to determine the device handle for GPU ?(?:\d+: )?([[:xdigit:]:]+\.\d): *(.{0,80})`)
)

// parseSMI reads the XML report. Warnings may come before and after it.
func parseSMI(output string) (report, error) {
	parsed, err := parseSMILog(output)
	if err == nil {
		return parsed, nil
	}
	for _, lost := range lostPattern.FindAllStringSubmatch(output, -1) {
		parsed.partial, err = true, nil
		parsed.gpus = append(parsed.gpus, gpuInfo{address: sysfs.Address(lost[1]), minor: unknown, problem: smiFault(lost[2])})
	}
	return parsed, err
}

func smiFault(words string) string {
	return fmt.Sprintf("nvidia-smi reports %q for it; %s", strings.TrimSpace(words), resetAdvice)
}

func parseSMILog(output string) (report, error) {
	start := strings.Index(output, "<nvidia_smi_log")
	if start < 0 {
		return report{}, fmt.Errorf("it printed %.200q in place of an XML report", strings.TrimSpace(output))
	}
	var log smiLog
	if err := xml.Unmarshal([]byte(output[start:]), &log); err != nil {
		return report{}, fmt.Errorf("its report is damaged: %w", err)
	}
	parsed := report{
		driverVersion: versionPattern.FindString(log.DriverVersion),
		cudaVersion:   versionPattern.FindString(log.CUDAVersion),
	}
	for _, gpu := range log.GPUs {
		parsed.gpus = append(parsed.gpus, gpu.info())
	}
	return parsed, nil
}

func (g smiGPU) info() gpuInfo {
	found := gpuInfo{
		address: cmp.Or(sysfs.Address(g.BusID), sysfs.Address(g.ID)),
		uuid:    knownUUID(g.UUID),
		model:   strings.TrimSpace(g.Model),
		minor:   number(g.Minor),
		memory:  mebibytes(g.Memory),
	}
	if found.model == "N/A" || faultPattern.MatchString(found.model) {
		found.model = ""
	}
	if fault := faultPattern.FindString(g.Model + g.UUID + g.Minor + g.Memory); fault != "" {
		found.problem = smiFault(fault)
	}
	for _, instance := range g.Instances {
		found.instances = append(found.instances, migInstance{
			gpuInstance: number(instance.GPUInstance), compute: number(instance.Compute),
			memory: mebibytes(instance.Memory),
		})
	}
	return found
}

// knownUUID drops "N/A", and the question marks that the driver shows for a GPU that it cannot reach.
func knownUUID(text string) string {
	text = strings.TrimSpace(text)
	if !strings.HasPrefix(text, "GPU-") || strings.Contains(text, "?") {
		return ""
	}
	return text
}

func number(text string) int {
	value, err := strconv.ParseUint(strings.TrimSpace(text), 10, 20)
	if err != nil {
		return unknown
	}
	return int(value)
}

func mebibytes(text string) uint64 {
	digits, _, _ := strings.Cut(strings.TrimSpace(text), " ")
	value, err := strconv.ParseUint(digits, 10, 40)
	if err != nil {
		return 0
	}
	return value << 20
}

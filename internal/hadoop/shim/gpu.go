package shim

import (
	"cmp"
	"encoding/xml"
	"fmt"
	"slices"
	"strings"

	"accelgate/devices"
)

// report is the part of `nvidia-smi -q -x` that the NodeManager reads.
type report struct {
	XMLName       xml.Name `xml:"nvidia_smi_log"`
	DriverVersion string   `xml:"driver_version"`
	Attached      int      `xml:"attached_gpus"`
	GPUs          []gpu    `xml:"gpu"`
}

type gpu struct {
	PCI   string `xml:"id,attr"`
	Model string `xml:"product_name"`
	UUID  string `xml:"uuid"`
	Minor string `xml:"minor_number"`
	readings
}

// readings change from moment to moment, so the inventory has none.
// The NodeManager's monitor needs each group to be present, even if it is empty.
type readings struct {
	Memory struct {
		Total string `xml:"total,omitempty"`
		Used  string `xml:"used,omitempty"`
		Free  string `xml:"free,omitempty"`
	} `xml:"fb_memory_usage"`
	Utilization struct {
		GPU string `xml:"gpu_util,omitempty"`
	} `xml:"utilization"`
	Temperature struct {
		Now  string `xml:"gpu_temp,omitempty"`
		Max  string `xml:"gpu_temp_max_threshold,omitempty"`
		Slow string `xml:"gpu_temp_slow_threshold,omitempty"`
	} `xml:"temperature"`
}

// GPUReport is the shim's output for `nvidia-smi -q -x`. live is the real program's output, or nil.
// It adds readings to the devices that it knows, and never changes which are listed.
func (h Host) GPUReport(live []byte) (string, error) {
	listed, err := h.list(devices.GPU)
	if err != nil {
		return "", err
	}
	var measured report
	if xml.Unmarshal(live, &measured) != nil {
		measured = report{}
	}
	out := report{DriverVersion: "N/A", Attached: len(listed)}
	hasVersion := func(d devices.Driver) bool { return d.Kind == devices.GPU && d.Version != "" }
	if at := slices.IndexFunc(h.Inventory.Drivers, hasVersion); at >= 0 {
		out.DriverVersion = h.Inventory.Drivers[at].Version
	}
	for _, o := range listed {
		entry := gpu{
			PCI: o.Device.PCI, Minor: fmt.Sprint(o.Number),
			Model: cmp.Or(o.Device.Model, "N/A"), UUID: cmp.Or(o.Device.ID, "N/A"),
		}
		if at := slices.IndexFunc(measured.GPUs, func(g gpu) bool { return g.UUID == o.Device.ID }); at >= 0 {
			entry.readings = measured.GPUs[at].numeric()
		} else if size := o.Device.MemoryBytes >> 20; size > 0 {
			// The NodeManager computes the total as used plus free.
			entry.Memory.Total, entry.Memory.Used, entry.Memory.Free = fmt.Sprint(size, " MiB"), "0 MiB", fmt.Sprint(size, " MiB")
		}
		out.GPUs = append(out.GPUs, entry)
	}
	text, err := xml.MarshalIndent(out, "", "\t")
	return xml.Header + string(text) + "\n", err
}

// numeric drops readings such as N/A, which the NodeManager would try to read as numbers.
func (r readings) numeric() readings {
	for _, value := range []*string{
		&r.Memory.Total, &r.Memory.Used, &r.Memory.Free, &r.Utilization.GPU,
		&r.Temperature.Now, &r.Temperature.Max, &r.Temperature.Slow,
	} {
		if number, _, _ := strings.Cut(*value, " "); number == "" || strings.Trim(number, "0123456789") != "" {
			*value = ""
		}
	}
	return r
}

package status

import (
	"fmt"
	"math"
	"strings"

	"accelgate/internal/text/printable"
)

// Prometheus writes the report in the text format of node_exporter's textfile collector.
func (r Report) Prometheus() string {
	m := metrics{seen: map[string]bool{}}
	m.family("accelgate_device_state", "1 for the state that a device is in, and 0 for the others.")
	for _, device := range r.Devices {
		for _, state := range []State{Free, Shared, Exclusive, Drained, Unusable, Forbidden, Missing, Queued} {
			m.sample(oneIf(state == device.State), device.labels(), label("state", string(state)))
		}
	}
	m.family("accelgate_device_leases", "Live leases on a device.")
	for _, device := range r.Devices {
		m.sample(int64(len(device.Holders)), device.labels())
	}
	m.family("accelgate_device_unleased_processes", "Processes that have a device open with no lease on it.")
	for _, device := range r.Devices {
		m.sample(int64(len(device.Unleased)), device.labels())
	}
	m.family("accelgate_lease_start_time_seconds", "When a holder got a device, in seconds since 1970.")
	for _, held := range r.Leases {
		for _, device := range held.Devices {
			m.sample(held.Since.Unix(), device.labels(), label("container", held.Container), label("user", held.User))
		}
	}
	m.family("accelgate_lease_info", "1 for each lease, with what is known of its holder.")
	for _, held := range r.Leases {
		m.sample(1, label("container", held.Container), label("user", held.User), label("engine", held.Engine),
			label("name", held.Name), label("namespace", held.Namespace), label("pod", held.Pod))
	}
	m.family("accelgate_lease_idle", "1 if none of a holder's devices is doing any work, and 0 otherwise.")
	for _, held := range r.Leases {
		m.sample(oneIf(held.Idle), label("container", held.Container), label("user", held.User))
	}
	m.family("accelgate_device_utilization_percent", "How busy a device is, where its vendor tells.")
	for _, device := range r.Devices {
		if device.UtilizationPercent != nil {
			m.sample(int64(*device.UtilizationPercent), device.labels())
		}
	}
	m.family("accelgate_device_memory_used_bytes", "A device's memory in use, where its vendor tells.")
	for _, device := range r.Devices {
		if device.MemoryUsedBytes != nil {
			m.sample(int64(min(*device.MemoryUsedBytes, math.MaxInt64)), device.labels())
		}
	}
	m.family("accelgate_leases", "Live leases.")
	m.sample(int64(len(r.Leases)))
	m.family("accelgate_queue_length", "Commands that wait for devices.")
	m.sample(int64(len(r.Queue)))
	return m.text.String()
}

func oneIf(condition bool) int64 {
	if condition {
		return 1
	}
	return 0
}

type metrics struct {
	text strings.Builder
	name string
	seen map[string]bool
}

func (m *metrics) family(name, help string) {
	m.name = name
	fmt.Fprintf(&m.text, "# HELP %s %s\n# TYPE %[1]s gauge\n", name, help)
}

// sample drops a repeated series, which would spoil the whole file: containers
// of two engines can have one id.
func (m *metrics) sample(value int64, labels ...string) {
	series := m.name
	if len(labels) > 0 {
		series += "{" + strings.Join(labels, ",") + "}"
	}
	if !m.seen[series] {
		fmt.Fprintf(&m.text, "%s %d\n", series, value)
	}
	m.seen[series] = true
}

func (n Name) labels() string {
	kind, index, _ := strings.Cut(n.String(), "=")
	return label("kind", kind) + "," + label("index", index) + "," + label("id", n.ID)
}

// label uses only the escapes that the format has, which are fewer than Go's.
func label(name, value string) string {
	value = strings.ReplaceAll(printable.Line(value), `\`, `\\`)
	return name + `="` + strings.ReplaceAll(value, `"`, `\"`) + `"`
}

// Package config reads accelgate's TOML file and Hadoop's container-executor.cfg.
package config

import (
	"fmt"
	"path/filepath"
	"strings"
	"time"

	"accelgate/devices"
)

// DefaultPath is the file that every program reads unless told otherwise.
const DefaultPath = "/etc/accelgate/config.toml"

const (
	defaultStateDir = "/run/accelgate"
	defaultDataDir  = "/var/lib/accelgate"
)

// Config is the whole file, with defaults filled in.
type Config struct {
	// StateDir holds state that a reboot clears: the inventory cache, leases, the audit log.
	StateDir string `toml:"state_dir"`
	// DataDir holds state that survives a reboot: drains, and the copies of driver files.
	DataDir    string         `toml:"data_dir"`
	Discovery  Discovery      `toml:"discovery"`
	Devices    []StaticDevice `toml:"device"`
	Policy     Policy         `toml:"policy"`
	Runtime    Runtime        `toml:"runtime"`
	Allocation Allocation     `toml:"allocation"`
	Executor   Executor       `toml:"executor"`

	source     source
	devicesErr error
	// allowed was parsed from allowedText.
	allowed     devices.Request
	allowedText string
}

// Discovery says how devices are found.
type Discovery struct {
	// Providers are in lower case; each is one of Providers().
	Providers []string `toml:"providers"`
	// Root is where /sys, /proc and /dev are read.
	Root string `toml:"root"`
	// DriverRoot is where the driver's files are read. It defaults to Root.
	DriverRoot string `toml:"driver_root"`
	// NvidiaSMI, AOCL and Script are empty unless set; a provider then looks
	// in the usual places.
	NvidiaSMI string `toml:"nvidia_smi"`
	AOCL      string `toml:"aocl"`
	Script    string `toml:"script"`
	// Timeout bounds each provider.
	Timeout Duration `toml:"timeout"`
}

// StaticDevice is a [[device]] table as written; StaticDevices checks them.
type StaticDevice struct {
	Kind     devices.Kind `toml:"kind"`
	Index    *int         `toml:"index"`
	ID       string       `toml:"id"`
	Nodes    []string     `toml:"nodes"`
	Name     string       `toml:"name"`
	Vendor   string       `toml:"vendor"`
	Model    string       `toml:"model"`
	PCI      string       `toml:"pci"`
	NUMANode *int         `toml:"numa_node"`
}

// Policy says who may ask, and what may be granted.
type Policy struct {
	AcceptAnnotation bool `toml:"accept_annotation"`
	AcceptEnv        bool `toml:"accept_env"`
	AcceptMounts     bool `toml:"accept_mounts"`
	// AllowMonitor lets a request have +monitor, which opens devices whoever holds them.
	AllowMonitor bool `toml:"allow_monitor"`
	// MonitorNamespaces are the Kubernetes namespaces whose pods may ask the wrapper for +monitor.
	MonitorNamespaces []string `toml:"monitor_namespaces"`
	// AllowFeatures lists what a container may ask for beside its GPUs; each is one of Features().
	AllowFeatures []string `toml:"allow_features"`
	// ToolkitMode is the mode of NVIDIA's toolkit whose reading of an image's variables is followed: ToolkitLegacy or ToolkitCDI.
	ToolkitMode string `toml:"toolkit_mode"`
	// SwarmResource names the environment variables, with commas between, in which Docker Swarm passes GPUs by index.
	SwarmResource string `toml:"swarm_resource"`
	// Allowed is a request: the only devices that may be granted.
	Allowed string `toml:"allowed"`
	// Reprogram is a request: the FPGAs that are granted with their management node.
	Reprogram string `toml:"reprogram"`
	// ExtraNodes and ExtraMounts are patterns of files that are added to every grant.
	ExtraNodes  []string `toml:"extra_nodes"`
	ExtraMounts []string `toml:"extra_mounts"`
}

// The values of policy.toolkit_mode.
const (
	// ToolkitLegacy brings the capabilities that an image names, and checks its NVIDIA_REQUIRE_* variables.
	ToolkitLegacy = "legacy"
	// ToolkitCDI brings every capability and checks nothing, as the toolkit does from 1.18 on.
	ToolkitCDI = "cdi"
)

// Features lists the values of policy.allow_features.
func Features() []string {
	return []string{"gds", "gdrcopy", "mofed", "nvswitch", "imex", "mig-config", "mig-monitor"}
}

// Runtime names the real OCI runtime.
type Runtime struct {
	// Path is empty for runc, then crun, from the fixed PATH.
	Path string `toml:"path"`
}

// Allocation says how devices are shared out.
type Allocation struct {
	// ReleaseWait is how long a count request waits for devices that are being released.
	ReleaseWait Duration `toml:"release_wait"`
	// Reserved is a request: the devices that counts never take.
	Reserved string `toml:"reserved"`
	// DockerCounts reads the indices 0 to N-1, which is how Docker passes --gpus N, as gpu:N.
	DockerCounts bool `toml:"docker_counts"`
	// StrictQueue keeps requests by index, and for all, from passing the queue.
	StrictQueue bool `toml:"strict_queue"`
	// MaxPerUser has a count for each kind, such as "gpu:4": the most that a user other than root may hold at once.
	MaxPerUser string `toml:"max_per_user"`
	// MaxTime is the longest that a command of accelgate run may take, or 0 for no limit.
	MaxTime Duration `toml:"max_time"`
}

// Duration is a length of time, written with its unit: "10s", "2m".
type Duration struct{ time.Duration }

// UnmarshalText refuses a bare number, whose unit would be a guess.
func (d *Duration) UnmarshalText(text []byte) error {
	parsed, err := time.ParseDuration(strings.ToLower(strings.ReplaceAll(string(text), " ", "")))
	if err != nil || parsed < 0 {
		return fmt.Errorf(`%.60q is not a duration; write it in s, m or h, such as "10s" or "48h"`, text)
	}
	d.Duration = parsed
	return nil
}

// MarshalText writes what UnmarshalText reads.
func (d Duration) MarshalText() ([]byte, error) { return []byte(d.String()), nil }

// Providers lists the values of discovery.providers.
func Providers() []string {
	return []string{"auto", "nvidia", "nvidia-smi", "amd", "intel-gpu", "intel-fpga", "aocl", "xilinx", "script", "static"}
}

// Default is the config of a host with no file.
func Default() *Config {
	return &Config{
		StateDir:   defaultStateDir,
		DataDir:    defaultDataDir,
		Discovery:  Discovery{Providers: []string{"auto"}, Root: "/", DriverRoot: "/", Timeout: Duration{10 * time.Second}},
		Policy:     Policy{AcceptAnnotation: true, AcceptEnv: true, Allowed: "gpu=all,fpga=all", Reprogram: "none", ToolkitMode: ToolkitLegacy},
		Allocation: Allocation{ReleaseWait: Duration{10 * time.Second}},
		Executor:   DefaultExecutor(),
	}
}

// Node reads "host path" or "host path:path in the container". A host path
// under /dev is looked for below discovery.root.
func (c *Config) Node(entry string) devices.Node {
	host, inside := splitPaths(entry)
	if strings.HasPrefix(host, "/dev/") {
		host = filepath.Join(c.Discovery.Root, host)
	}
	if host == inside {
		return devices.Node{Path: inside}
	}
	return devices.Node{Path: inside, HostPath: host}
}

// Mount reads an entry of policy.extra_mounts, which has the same form as for Node.
func (c *Config) Mount(entry string) devices.Mount {
	host, inside := splitPaths(entry)
	return devices.Mount{Source: host, Destination: inside}
}

// splitPaths cuts only at a colon before a slash, because node names can contain PCI addresses.
func splitPaths(entry string) (host, inside string) {
	for at, char := range entry {
		if rest := strings.TrimSpace(entry[min(at+1, len(entry)):]); char == ':' && strings.HasPrefix(rest, "/") {
			return filepath.Clean(strings.TrimSpace(entry[:at])), filepath.Clean(rest)
		}
	}
	host = filepath.Clean(strings.TrimSpace(entry))
	return host, host
}

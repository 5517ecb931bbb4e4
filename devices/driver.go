package devices

// Driver is what the devices of one vendor and kind need beside their own nodes.
type Driver struct {
	Vendor string `json:"vendor"`
	Kind   Kind   `json:"kind"`
	// Version is the loaded kernel module's.
	Version string `json:"version,omitempty"`
	// CUDA is the newest CUDA version that the driver runs, such as 12.4.
	CUDA string `json:"cuda,omitempty"`
	// LimitsMemory is set if the driver can limit the GPU memory of a cgroup.
	LimitsMemory bool `json:"limits_memory,omitempty"`
	// Problem says why no workload can use this driver, such as libraries
	// that do not match the loaded module. It refuses the start.
	Problem string `json:"problem,omitempty"`
	// Nodes are the control nodes, such as /dev/nvidiactl or /dev/kfd.
	Nodes     []Node       `json:"nodes,omitempty"`
	Libraries []Library    `json:"libraries,omitempty"`
	Files     []DriverFile `json:"files,omitempty"`
	// ProcFiles cover files in /proc, where no runtime mounts anything.
	ProcFiles []DriverFile `json:"proc_files,omitempty"`
	// Staged is the driver snapshot: the directory that a refresh prepared from Libraries and Files,
	// with one subdirectory per capability. A provider leaves it empty.
	Staged string `json:"staged,omitempty"`
}

// Library is a shared library of the user-space driver.
type Library struct {
	// Source is the real file on the host. Its base name is kept inside.
	Source string `json:"source"`
	// Names are the links to make beside it: its soname, and extras such as
	// libcuda.so.
	Names []string `json:"names,omitempty"`
	// Directory is where the host has the library, as seen below discovery.driver_root.
	Directory string `json:"directory,omitempty"`
	// Modules are further links, in subdirectories where a loader of plugins looks, such as gbm/nvidia-drm_gbm.so.
	Modules []string `json:"modules,omitempty"`
	// Capabilities are those that bring the library; at least one. A 32-bit
	// library has only compat32.
	Capabilities []string `json:"capabilities"`
}

// DriverFile is a program, firmware, settings file or socket of the driver.
type DriverFile struct {
	// Source is the real file on the host.
	Source string `json:"source"`
	// Destination is its path in a container, such as /usr/bin/nvidia-smi.
	Destination string `json:"destination"`
	// Capabilities are those that bring the file; at least one.
	Capabilities []string `json:"capabilities"`
	// Content, if set, is used in place of the source's.
	Content string `json:"content,omitempty"`
	// Live marks a daemon's socket, which comes and goes. It is not in the
	// driver snapshot, and is mounted if it exists when a workload starts.
	Live bool `json:"live,omitempty"`
}

// Capabilities lists the values of NVIDIA_DRIVER_CAPABILITIES.
func Capabilities() []string {
	return []string{"compute", "utility", "video", "graphics", "display", "ngx", "compat32"}
}

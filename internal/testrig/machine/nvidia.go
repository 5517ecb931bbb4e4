package machine

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
)

// NVIDIA is a GPU driven by NVIDIA's module.
type NVIDIA struct {
	Address string
	Minor   int
	UUID    string // made from the minor if empty
	Model   string // an A100 if empty
	NUMA    int
	Bridges []string // as in PCI
	DRM     bool     // whether nvidia-drm gives it nodes under /dev/dri

	instances []int // GPU instance ids
	hidden    bool
}

type nvidiaState struct {
	version, cuda string
	gpus          []NVIDIA
	real          bool // the files are NVIDIA's own
}

// GPUUUID is the id of a GPU with this minor that was given none.
func GPUUUID(minor int) string {
	return fmt.Sprintf("GPU-5ad1e000-0000-4000-8000-%012x", minor)
}

// InstallNVIDIA loads the kernel module and installs the user-space driver of
// the same version; cuda is like "12.4". Called again, it upgrades both, and
// deletes the old files.
func (m *Machine) InstallNVIDIA(version, cuda string) {
	if old := m.nvidia.version; old != "" {
		m.Remove(LibraryDir+"/*.so."+old, LibraryDir+"/vdpau/*.so."+old, "/lib/firmware/nvidia/"+old)
	}
	m.LoadNVIDIA(version, cuda)
	m.InstallNVIDIAFiles(version, cuda)
	m.writeSMI()
}

// LoadNVIDIA loads the kernel modules alone. As after a boot, the nvidia-uvm nodes do not exist yet.
func (m *Machine) LoadNVIDIA(version, cuda string) {
	m.nvidia.version, m.nvidia.cuda = version, cuda
	m.Write("/proc/driver/nvidia/version", "NVRM version: NVIDIA UNIX x86_64 Kernel Module  "+version+
		"  Tue Mar  5 22:23:56 UTC 2024\nGCC version:  gcc version 12.2.0 (Debian 12.2.0-14)\n")
	m.Write("/proc/driver/nvidia/params",
		"ResmanDebugLevel: 4294967295\nModifyDeviceFiles: 1\nDeviceFileUID: 0\nDeviceFileGID: 0\nDeviceFileMode: 438\n")
	m.Write("/sys/module/nvidia/version", version+"\n")
	m.Mknod("/dev/nvidiactl", "nvidia-frontend", 255)
	m.Mknod("/dev/nvidia-modeset", "nvidia-frontend", 254)
	m.Major("nvidia-uvm")
	m.Major("nvidia-caps")

	var minors strings.Builder
	minors.WriteString("config 1\nmonitor 2\n")
	for gpu := range 32 {
		for instance := range 15 {
			first := CapabilityMinor(gpu, instance)
			fmt.Fprintf(&minors, "gpu%d/gi%d/access %d\n", gpu, instance, first)
			for compute := range 8 {
				fmt.Fprintf(&minors, "gpu%d/gi%d/ci%d/access %d\n", gpu, instance, compute, first+1+compute)
			}
		}
	}
	m.Write("/proc/driver/nvidia-caps/mig-minors", minors.String())
	m.writeCapability("mig/config", 1)
	m.writeCapability("mig/monitor", 2)
}

// CapabilityMinor is N in /dev/nvidia-caps/nvidia-cap<N> for a GPU instance.
// Its first compute instance has N+1.
func CapabilityMinor(gpuMinor, instance int) int { return 3 + 135*gpuMinor + 9*instance }

// AddGPUs adds n NVIDIA GPUs at 0000:10:00.0, 0000:11:00.0 and so on; each one's minor is its index.
func (m *Machine) AddGPUs(n int) {
	for range n {
		minor := len(m.nvidia.gpus)
		m.AddNVIDIA(NVIDIA{Address: fmt.Sprintf("0000:%02x:00.0", 0x10+minor), Minor: minor})
	}
}

// AddNVIDIA adds a GPU and its node, /dev/nvidia<minor>.
func (m *Machine) AddNVIDIA(gpu NVIDIA) {
	gpu.UUID = cmp.Or(gpu.UUID, GPUUUID(gpu.Minor))
	gpu.Model = cmp.Or(gpu.Model, "NVIDIA A100-SXM4-40GB")
	dir := m.AddPCI(PCI{
		Address: gpu.Address, Vendor: 0x10de, Device: 0x20b0, Class: 0x030200,
		Driver: "nvidia", NUMA: gpu.NUMA, Bridges: gpu.Bridges,
	})
	if gpu.DRM {
		m.addDRM(dir)
	}
	m.Write("/proc/driver/nvidia/gpus/"+gpu.Address+"/information", fmt.Sprintf(
		"Model: \t\t %s\nIRQ:   \t\t 94\nGPU UUID: \t %s\nVideo BIOS: \t 92.00.19.00.10\nBus Type: \t PCIe\n"+
			"DMA Size: \t 47 bits\nBus Location: \t %s\nDevice Minor: \t %d\nGPU Excluded:\t No\n",
		gpu.Model, gpu.UUID, gpu.Address, gpu.Minor))
	m.Mknod(fmt.Sprintf("/dev/nvidia%d", gpu.Minor), "nvidia-frontend", gpu.Minor)
	m.nvidia.gpus = append(m.nvidia.gpus, gpu)
	m.writeSMI()
}

// SetMIG divides a GPU into MIG instances, one for each GPU instance id, in place of
// those it had. As on a real host, their capability nodes do not exist yet.
func (m *Machine) SetMIG(address string, instances ...int) {
	gpu := m.nvidiaAt(address)
	gpu.instances = instances
	dir := fmt.Sprintf("gpu%d/mig", gpu.Minor)
	m.Remove("/proc/driver/nvidia/capabilities/" + dir + "/*")
	for _, instance := range instances {
		minor := CapabilityMinor(gpu.Minor, instance)
		m.writeCapability(fmt.Sprintf("%s/gi%d/access", dir, instance), minor)
		m.writeCapability(fmt.Sprintf("%s/gi%d/ci0/access", dir, instance), minor+1)
	}
	m.writeSMI()
}

// DropFromSMI makes nvidia-smi omit a GPU that is still in /sys and /proc.
func (m *Machine) DropFromSMI(address string) {
	m.nvidiaAt(address).hidden = true
	m.writeSMI()
}

func (m *Machine) nvidiaAt(address string) *NVIDIA {
	at := slices.IndexFunc(m.nvidia.gpus, func(gpu NVIDIA) bool { return gpu.Address == address })
	if at < 0 {
		m.t.Fatalf("the machine has no NVIDIA card at %s", address)
	}
	return &m.nvidia.gpus[at]
}

func (m *Machine) writeCapability(name string, minor int) {
	m.Write("/proc/driver/nvidia/capabilities/"+name,
		fmt.Sprintf("DeviceFileMinor: %d\nDeviceFileMode: 292\nDeviceFileModify: 1\n", minor))
}

package nvidia

// A report is what one source knows of the GPUs: /proc, NVML or nvidia-smi.
type report struct {
	driverVersion, cudaVersion string
	gpus                       []gpuInfo
	limitsMemory               bool
	// partial is set when a GPU's absence says nothing of its health.
	partial bool
}

// unknown stands for a number that a source does not give.
const unknown = -1

const resetAdvice = "look for Xid errors in dmesg, then reset the GPU or reboot"

type gpuInfo struct {
	address     string
	uuid, model string
	minor       int
	memory      uint64
	instances   []migInstance
	nvlinks     map[string]int // active links, by the address at the other end
	problem     string
	excluded    bool // by NVreg_ExcludedGpus, which hides it from nvidia-smi
}

// A migInstance is a MIG compute instance.
type migInstance struct {
	gpuInstance, compute int
	uuid, model          string
	memory               uint64
}

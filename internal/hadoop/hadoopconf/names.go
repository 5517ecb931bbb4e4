package hadoopconf

import "accelgate/devices"

// The files of a Hadoop configuration directory.
const (
	CoreSite          = "core-site.xml"
	YarnSite          = "yarn-site.xml"
	ResourceTypes     = "resource-types.xml"
	NodeResources     = "node-resources.xml"
	CapacityScheduler = "capacity-scheduler.xml"
	MapredSite        = "mapred-site.xml"
)

// The properties that accelgate reads or writes.
const (
	KeyResourceTypes = "yarn.resource-types"
	KeyScheduler     = "yarn.resourcemanager.scheduler.class"
	KeyCalculator    = "yarn.scheduler.capacity.resource-calculator"
	KeyHTTPPolicy    = "yarn.http.policy"
	KeyFramework     = "mapreduce.framework.name"

	NodeManager           = "yarn.nodemanager."
	KeyLocalDirs          = NodeManager + "local-dirs"
	KeyLogDirs            = NodeManager + "log-dirs"
	KeyAuxServices        = NodeManager + "aux-services"
	KeyWebAddress         = NodeManager + "webapp.address"
	KeyAllowedRuntimes    = NodeManager + "runtime.linux.allowed-runtimes"
	KeyExecutorClass      = NodeManager + "container-executor.class"
	KeyDeviceFramework    = NodeManager + "pluggable-device-framework.enabled"
	KeyDeviceClasses      = NodeManager + "pluggable-device-framework.device-classes"
	KeyResourceTypePrefix = NodeManager + "resource-type."

	LinuxExecutor       = NodeManager + "linux-container-executor."
	KeyExecutorPath     = LinuxExecutor + "path"
	KeyExecutorGroup    = LinuxExecutor + "group"
	KeyCgroupHierarchy  = LinuxExecutor + "cgroups.hierarchy"
	KeyCgroupMountPath  = LinuxExecutor + "cgroups.mount-path"
	KeyCgroupMount      = LinuxExecutor + "cgroups.mount"
	KeyResourcesHandler = LinuxExecutor + "resources-handler.class"
	KeyLocalUser        = LinuxExecutor + "nonsecure-mode.local-user"
	KeyLimitUsers       = LinuxExecutor + "nonsecure-mode.limit-users"

	KeyPlugins          = NodeManager + "resource-plugins"
	KeyAllowedGPUs      = KeyPlugins + ".gpu.allowed-gpu-devices"
	KeyGPUDiscovery     = KeyPlugins + ".gpu.path-to-discovery-executables"
	KeyGPUDockerPlugin  = KeyPlugins + ".gpu.docker-plugin"
	KeyAllowedFPGAs     = KeyPlugins + ".fpga.allowed-fpga-devices"
	KeyAvailableFPGAs   = KeyPlugins + ".fpga.available-devices"
	KeyFPGADiscovery    = KeyPlugins + ".fpga.path-to-discovery-executables"
	KeyFPGAScript       = KeyPlugins + ".fpga.device-discovery-script"
	KeyFPGAVendorPlugin = KeyPlugins + ".fpga.vendor-plugin.class"
)

// Values of those properties.
const (
	GPUResource  = "yarn.io/gpu"
	FPGAResource = "yarn.io/fpga"
	// AllDevices in place of a device list leaves the choice to discovery.
	AllDevices = "auto"

	LinuxExecutorClass      = "org.apache.hadoop.yarn.server.nodemanager.LinuxContainerExecutor"
	AccelgateExecutorClass  = "accelgate.yarn.AccelgateContainerExecutor"
	DominantCalculatorClass = "org.apache.hadoop.yarn.util.resource.DominantResourceCalculator"
)

// Resource is the resource type under which Hadoop's own plugin schedules a kind of device.
func Resource(kind devices.Kind) string { return "yarn.io/" + string(kind) }

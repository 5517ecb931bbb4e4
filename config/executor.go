package config

// Executor is the policy of YARN's container-executor: the [executor] table,
// or a container-executor.cfg read into the same shape.
type Executor struct {
	// Group is the NodeManager's group, which owns the setuid program.
	Group string `toml:"group"`
	// MinUserID is the lowest uid that may run jobs, AllowedSystemUsers aside.
	MinUserID          int      `toml:"min_user_id"`
	BannedUsers        []string `toml:"banned_users"`
	AllowedSystemUsers []string `toml:"allowed_system_users"`

	Features ExecutorFeatures `toml:"features"`
	Cgroups  ExecutorCgroups  `toml:"cgroups"`
	GPU      ExecutorGPU      `toml:"gpu"`
	FPGA     ExecutorModule   `toml:"fpga"`
	Devices  ExecutorDevices  `toml:"devices"`
	Docker   ExecutorDocker   `toml:"docker"`
	Runc     ExecutorRunc     `toml:"runc"`
}

// ExecutorFeatures are the operations that are off until they are enabled.
type ExecutorFeatures struct {
	TrafficControl bool `toml:"tc"`
	Docker         bool `toml:"docker"`
	Runc           bool `toml:"runc"`
	Terminal       bool `toml:"terminal"`
	MountCgroup    bool `toml:"mount_cgroup"`
	Sysfs          bool `toml:"sysfs"`
}

// ExecutorCgroups says where the NodeManager makes a container's device cgroup:
// Root/devices/Hierarchy/CONTAINER.
type ExecutorCgroups struct {
	Root      string `toml:"root"`
	Hierarchy string `toml:"hierarchy"`
}

// ExecutorModule governs --module-gpu or --module-fpga.
type ExecutorModule struct {
	Enabled bool `toml:"enabled"`
	// Major is the major number that goes with the minors YARN names.
	Major int `toml:"major"`
	// AllowedMinors are the devices that YARN manages; none means all.
	AllowedMinors []int `toml:"allowed_minors"`
}

// ExecutorGPU is an ExecutorModule with one more key, which Hadoop does not have.
type ExecutorGPU struct {
	Enabled       bool  `toml:"enabled"`
	Major         int   `toml:"major"`
	AllowedMinors []int `toml:"allowed_minors"`
	// NodeManagerWebPort is where to ask which GPUs a Docker or runc container has; 0 is unset.
	NodeManagerWebPort int `toml:"nodemanager_web_port"`
}

// Module is the part that GPUs and FPGAs have in common.
func (g ExecutorGPU) Module() ExecutorModule {
	return ExecutorModule{g.Enabled, g.Major, g.AllowedMinors}
}

// ExecutorDevices governs --module-devices, which device plugins call.
type ExecutorDevices struct {
	Enabled bool `toml:"enabled"`
	// DeniedNumbers are MAJOR:MINOR pairs that no job may open.
	DeniedNumbers []string `toml:"denied_numbers"`
}

// DefaultExecutor has the values that Hadoop gives to keys left unset.
func DefaultExecutor() Executor {
	return Executor{
		MinUserID:   1000,
		BannedUsers: []string{"hdfs", "yarn", "mapred", "bin"},
		GPU:         ExecutorGPU{Major: 195},
		FPGA:        ExecutorModule{Major: 246},
		Docker:      defaultExecutorDocker(),
		Runc:        defaultExecutorRunc(),
	}
}

// Keys lists every key of container-executor.cfg, each bound to its field of e.
func (e *Executor) Keys() []ExecutorKey {
	keys := []ExecutorKey{
		{"", "yarn.nodemanager.linux-container-executor.group", "group", text(&e.Group)},
		{"", "min.user.id", "min_user_id", number(&e.MinUserID)},
		{"", "banned.users", "banned_users", texts(&e.BannedUsers)},
		{"", "allowed.system.users", "allowed_system_users", texts(&e.AllowedSystemUsers)},
		{"", "feature.tc.enabled", "features.tc", toggle(&e.Features.TrafficControl)},
		{"", "feature.docker.enabled", "features.docker", toggle(&e.Features.Docker)},
		{"", "feature.runc.enabled", "features.runc", toggle(&e.Features.Runc)},
		{"", "feature.terminal.enabled", "features.terminal", toggle(&e.Features.Terminal)},
		{"", "feature.mount-cgroup.enabled", "features.mount_cgroup", toggle(&e.Features.MountCgroup)},
		{"", "feature.yarn.sysfs.enabled", "features.sysfs", toggle(&e.Features.Sysfs)},
		{"cgroups", "root", "cgroups.root", text(&e.Cgroups.Root)},
		{"cgroups", "yarn-hierarchy", "cgroups.hierarchy", text(&e.Cgroups.Hierarchy)},
		{"gpu", "module.enabled", "gpu.enabled", toggle(&e.GPU.Enabled)},
		{"gpu", "gpu.major-device-number", "gpu.major", number(&e.GPU.Major)},
		{"gpu", "gpu.allowed-device-minor-numbers", "gpu.allowed_minors", numbers(&e.GPU.AllowedMinors)},
		{"gpu", "gpu.nodemanager-web-port", "gpu.nodemanager_web_port", number(&e.GPU.NodeManagerWebPort)},
		{"fpga", "module.enabled", "fpga.enabled", toggle(&e.FPGA.Enabled)},
		{"fpga", "fpga.major-device-number", "fpga.major", number(&e.FPGA.Major)},
		{"fpga", "fpga.allowed-device-minor-numbers", "fpga.allowed_minors", numbers(&e.FPGA.AllowedMinors)},
		{"devices", "module.enabled", "devices.enabled", toggle(&e.Devices.Enabled)},
		{"devices", "devices.denied-numbers", "devices.denied_numbers", texts(&e.Devices.DeniedNumbers)},
	}
	return append(append(keys, e.Docker.keys()...), e.Runc.keys()...)
}

package runc

import (
	"slices"

	specs "github.com/opencontainers/runtime-spec/specs-go"

	"accelgate/executor/internal/account"
)

// jobUmask is the same as for a job outside a container.
const jobUmask = 0o027

// buildSpec describes a container with a read-only root, the host's network,
// no capability and no device. The grant adds the devices afterwards.
func buildSpec(r request, runAs account.Identity, mounts []specs.Mount) *specs.Spec {
	user := specs.User{UID: uint32(runAs.UID), GID: uint32(runAs.GID), Umask: new(uint32(jobUmask))} //nolint:gosec // ids have 32 bits
	for _, gid := range runAs.Groups {
		user.AdditionalGids = append(user.AdditionalGids, uint32(gid)) //nolint:gosec // ids have 32 bits
	}
	process, linux := r.Config.Process, r.Config.Linux
	spec := &specs.Spec{
		Version:  "1.0.2",
		Hostname: r.Config.Hostname,
		Root:     &specs.Root{Path: rootfsName, Readonly: true},
		Process: &specs.Process{
			Args: process.Args, Cwd: process.Cwd, Env: process.Env, User: user,
			Capabilities:    &specs.LinuxCapabilities{},
			NoNewPrivileges: true,
		},
		Mounts: slices.Concat(systemMounts(), mounts),
		Linux: &specs.Linux{
			CgroupsPath: linux.CgroupsPath,
			Resources: &specs.LinuxResources{
				Devices: []specs.LinuxDeviceCgroup{{Allow: false, Access: "rwm"}},
				CPU:     linux.Resources.CPU,
				BlockIO: linux.Resources.BlockIO,
			},
			Namespaces: []specs.LinuxNamespace{
				{Type: specs.PIDNamespace}, {Type: specs.IPCNamespace}, {Type: specs.UTSNamespace}, {Type: specs.MountNamespace},
			},
			MaskedPaths: []string{
				"/proc/acpi", "/proc/kcore", "/proc/keys", "/proc/latency_stats", "/proc/sched_debug",
				"/proc/scsi", "/proc/timer_list", "/proc/timer_stats", "/sys/firmware",
			},
			ReadonlyPaths: []string{"/proc/asound", "/proc/bus", "/proc/fs", "/proc/irq", "/proc/sys", "/proc/sysrq-trigger"},
		},
	}
	if linux.Seccomp != nil {
		spec.Linux.Seccomp = &linux.Seccomp.LinuxSeccomp
	}
	return spec
}

func systemMounts() []specs.Mount {
	mount := func(kind, destination string, options ...string) specs.Mount {
		return specs.Mount{Type: kind, Source: kind, Destination: destination, Options: append(options, "nosuid")}
	}
	return []specs.Mount{
		mount("proc", "/proc", "noexec", "nodev"),
		mount("tmpfs", "/dev", "strictatime", "mode=755", "size=65536k"),
		mount("devpts", "/dev/pts", "noexec", "newinstance", "ptmxmode=0666", "mode=0620", "gid=5"),
		mount("tmpfs", "/dev/shm", "noexec", "nodev", "mode=1777", "size=8g"),
		mount("mqueue", "/dev/mqueue", "noexec", "nodev"),
		mount("sysfs", "/sys", "noexec", "nodev", "ro"),
		mount("cgroup", "/sys/fs/cgroup", "noexec", "nodev", "relatime", "ro"),
	}
}

package testrig

import (
	"fmt"
	"os"
	"strings"
	"testing"

	"github.com/opencontainers/runtime-spec/specs-go"
	"golang.org/x/sys/unix"
)

// Systemd is a real systemd, which runs as the first process of a container. It has a cgroup namespace
// of its own and a read-only /proc/sys. It sees the Isolated test's files and configuration at their own paths.
type Systemd struct {
	runtime Runtime
	bundle  *Bundle
}

// StartSystemd boots the Current set in an Isolated test on cgroup v2.
func StartSystemd(t testing.TB) Systemd {
	t.Helper()
	needIsolation(t)
	layers := Dir(t)
	for _, name := range []string{"upper", "work", "root"} {
		Check(t, os.Mkdir(layers+"/"+name, 0o755))
	}
	root := layers + "/root"
	Check(t, unix.Mount("overlay", root, "overlay", 0, fmt.Sprintf("lowerdir=%s,upperdir=%s/upper,workdir=%[2]s/work", Current.Dir(), layers)))
	t.Cleanup(func() { Check(t, unix.Unmount(root, unix.MNT_DETACH)) })
	for name, content := range map[string]string{
		"/etc/passwd": "root:x:0:0::/root:/bin/sh\nmessagebus:x:100:100::/:/bin/false\n", "/etc/group": "root:x:0:\nmessagebus:x:100:\n",
		"/etc/machine-id":                     strings.Repeat("a", 32) + "\n",
		"/etc/systemd/system/rig.target":      "[Unit]\nDefaultDependencies=no\nWants=rig-bus.service\n",
		"/etc/systemd/system/dbus.socket":     "[Unit]\nDefaultDependencies=no\n[Socket]\nListenStream=/run/dbus/system_bus_socket\n",
		"/etc/systemd/system/dbus.service":    "[Unit]\nDefaultDependencies=no\nRequires=dbus.socket\n[Service]\nType=notify\n" + dbusStart,
		"/etc/systemd/system/rig-bus.service": "[Unit]\nDefaultDependencies=no\nRequires=dbus.service\nAfter=dbus.service\n" + rigReady,
	} {
		WriteFile(t, root+name, content, 0o644)
	}
	s := Systemd{NewRuntime(t, "runc-current"), NewBundle(t, root, "/usr/lib/systemd/systemd", "--unit=rig.target", "--log-target=console")}
	s.configure()
	s.runtime.Start(t, s.bundle).Must(t)
	t.Cleanup(func() { s.runtime.Delete(t, s.bundle) })
	Eventually(t, "systemd to boot", func() bool { return s.Run(t, "systemctl", "is-active", "rig-bus").Code == 0 })
	return s
}

const (
	dbusStart = "ExecStart=/usr/bin/dbus-daemon --system --address=systemd: --nofork --nopidfile --systemd-activation\n"
	rigReady  = "[Service]\nType=oneshot\nRemainAfterExit=yes\nExecStart=/usr/bin/dash -c :\n"
)

func (s Systemd) configure() {
	spec := s.bundle.Spec
	var capabilities []string
	for name := range strings.FieldsSeq("CHOWN DAC_OVERRIDE DAC_READ_SEARCH FOWNER FSETID KILL SETGID SETUID SETPCAP NET_ADMIN " +
		"SYS_CHROOT SYS_PTRACE SYS_ADMIN MKNOD BPF PERFMON") {
		capabilities = append(capabilities, "CAP_"+name)
	}
	spec.Process.Capabilities = &specs.LinuxCapabilities{Bounding: capabilities, Effective: capabilities, Permitted: capabilities}
	s.bundle.Setenv("container=test")
	spec.Linux.Namespaces = append(spec.Linux.Namespaces, specs.LinuxNamespace{Type: specs.CgroupNamespace})
	spec.Linux.Resources.Devices = []specs.LinuxDeviceCgroup{{Allow: true, Access: "rwm"}}
	spec.Mounts = append(spec.Mounts,
		specs.Mount{Destination: "/run", Type: "tmpfs", Source: "tmpfs", Options: []string{"mode=755"}},
		specs.Mount{Destination: "/sys/fs/cgroup", Type: "cgroup", Source: "cgroup"},
		specs.Mount{Destination: "/sys/fs/bpf", Type: "bpf", Source: "bpf"})
	s.bundle.Bind(Cache, Cache)
	s.bundle.Bind("/etc/accelgate", "/etc/accelgate")
}

// Run runs a command beside systemd, to its end.
func (s Systemd) Run(t testing.TB, command ...string) Result {
	t.Helper()
	return s.runtime.Call(t, append([]string{"exec", "--cgroup", "init.scope", s.bundle.ID}, command...)...)
}

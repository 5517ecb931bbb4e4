package testrig

import (
	"encoding/json"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/opencontainers/runtime-spec/specs-go"
)

// Busybox makes a root filesystem with busybox's commands and /bin/probe.
func Busybox(t testing.TB) string {
	t.Helper()
	root := Dir(t)
	for _, dir := range []string{"bin", "dev", "etc", "proc", "sys", "tmp"} {
		Check(t, os.Mkdir(filepath.Join(root, dir), 0o755))
	}
	Check(t, os.Chmod(root+"/tmp", os.ModeSticky|0o777))
	CopyFile(t, Tool(t, "busybox"), root+"/bin/busybox")
	CopyFile(t, Probe(t), root+"/bin/probe")
	for name := range strings.FieldsSeq(Run(t, Tool(t, "busybox"), "--list").Must(t)) {
		if name != "busybox" {
			Check(t, os.Symlink("busybox", filepath.Join(root, "bin", name)))
		}
	}
	return root
}

// AddLoader compiles /bin/load into rootfs with its interpreter, and returns the host's libraries that it needs.
func AddLoader(t testing.TB, rootfs, compiler string) (libraries []string) {
	t.Helper()
	Run(t, compiler, "-o", rootfs+"/bin/load", Root(t)+"/testdata/programs/load.c").Must(t)
	interpreter := regexp.MustCompile(`/[\w/-]*ld-[\w.-]+`).FindString(ReadFile(t, rootfs+"/bin/load"))
	CopyFile(t, interpreter, rootfs+interpreter)
	for _, match := range regexp.MustCompile(`=> (/\S+)`).FindAllStringSubmatch(Run(t, interpreter, "--list", rootfs+"/bin/load").Must(t), -1) {
		libraries = append(libraries, match[1])
	}
	return libraries
}

// GlibcImage is Busybox with glibc and /bin/load, but no ldconfig and no /etc/ld.so.*.
func GlibcImage(t testing.TB) string {
	t.Helper()
	rootfs := Busybox(t)
	for _, library := range AddLoader(t, rootfs, "gcc") {
		CopyFile(t, library, rootfs+library)
	}
	return rootfs
}

// Bundle is an OCI bundle. A Runtime saves Spec before it uses the bundle.
type Bundle struct {
	Dir, ID string
	Spec    *specs.Spec
}

// NewBundle describes a container much as Docker does: a writable root, a cgroup of
// its own, no device allowed, and CAP_MKNOD.
func NewBundle(t testing.TB, rootfs string, command ...string) *Bundle {
	t.Helper()
	cgroup := Cgroup(t)
	capabilities := []string{"CAP_CHOWN", "CAP_DAC_OVERRIDE", "CAP_FOWNER", "CAP_KILL", "CAP_MKNOD"}
	return &Bundle{Dir: Dir(t), ID: filepath.Base(cgroup), Spec: &specs.Spec{
		Version: "1.0.2",
		Root:    &specs.Root{Path: rootfs},
		Process: &specs.Process{
			Args: command, Cwd: "/", Env: []string{"PATH=/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin"},
			Capabilities: &specs.LinuxCapabilities{Bounding: capabilities, Effective: capabilities, Permitted: capabilities},
		},
		Mounts: []specs.Mount{
			{Destination: "/proc", Type: "proc", Source: "proc"},
			{Destination: "/dev", Type: "tmpfs", Source: "tmpfs", Options: []string{"nosuid", "mode=755", "size=65536k"}},
			{
				Destination: "/dev/pts", Type: "devpts", Source: "devpts",
				Options: []string{"nosuid", "noexec", "newinstance", "ptmxmode=0666"},
			},
			{Destination: "/dev/shm", Type: "tmpfs", Source: "shm", Options: []string{"nosuid", "noexec", "nodev", "mode=1777"}},
			{Destination: "/sys", Type: "sysfs", Source: "sysfs", Options: []string{"nosuid", "noexec", "nodev", "ro"}},
		},
		Linux: &specs.Linux{
			CgroupsPath: cgroup,
			Resources:   &specs.LinuxResources{Devices: []specs.LinuxDeviceCgroup{{Allow: false, Access: "rwm"}}},
			Namespaces: []specs.LinuxNamespace{
				{Type: specs.PIDNamespace}, {Type: specs.NetworkNamespace}, {Type: specs.IPCNamespace},
				{Type: specs.UTSNamespace}, {Type: specs.MountNamespace},
			},
			MaskedPaths:   []string{"/proc/kcore", "/sys/firmware"},
			ReadonlyPaths: []string{"/proc/sys"},
		},
	}}
}

// Setenv appends environment variables, each as NAME=VALUE.
func (b *Bundle) Setenv(variables ...string) {
	b.Spec.Process.Env = append(b.Spec.Process.Env, variables...)
}

// Bind mounts a host path in the container.
func (b *Bundle) Bind(source, destination string) {
	mount := specs.Mount{Source: source, Destination: destination, Type: "bind", Options: []string{"rbind"}}
	b.Spec.Mounts = append(b.Spec.Mounts, mount)
}

// AddHook adds accelgate-hook as the prestart and poststop hook.
func (b *Bundle) AddHook(t testing.TB, host *Host) {
	t.Helper()
	hook := func(phase string) []specs.Hook {
		return []specs.Hook{{Path: Program(t, "accelgate-hook"), Args: []string{"accelgate-hook", "--config", host.Config, phase}}}
	}
	//nolint:staticcheck // Docker still calls prestart
	b.Spec.Hooks = &specs.Hooks{Prestart: hook("prestart"), Poststop: hook("poststop")}
}

// File is the path of config.json.
func (b *Bundle) File() string { return filepath.Join(b.Dir, "config.json") }

// Save writes Spec. With a nil Spec it leaves config.json as it is. It is safe in any goroutine.
func (b *Bundle) Save(t testing.TB) {
	t.Helper()
	if b.Spec == nil {
		return
	}
	text, err := json.Marshal(b.Spec)
	if err == nil {
		err = os.WriteFile(b.File(), text, 0o644)
	}
	if err != nil {
		t.Error(err)
	}
}

// Saved reads config.json as it is now.
func (b *Bundle) Saved(t testing.TB) *specs.Spec {
	t.Helper()
	spec := new(specs.Spec)
	Check(t, json.Unmarshal([]byte(ReadFile(t, b.File())), spec))
	return spec
}

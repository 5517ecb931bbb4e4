package testrig

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"golang.org/x/sys/unix"
)

// DefaultConfig is where the programs look for their configuration.
const DefaultConfig = "/etc/accelgate/config.toml"

// FakeDevice is a fake device: a character device node whose major has no driver. Opening it
// gives ENXIO if the device cgroup permits that, and EPERM if not.
type FakeDevice struct {
	Kind         string
	Index        int
	Path         string // on the host
	Major, Minor uint32
}

// Name is such as "gpu0".
func (d FakeDevice) Name() string { return fmt.Sprint(d.Kind, d.Index) }

// Inside is the node's path in a container.
func (d FakeDevice) Inside() string { return "/dev/" + d.Name() }

// Number is the argument that has the probe make this node for itself.
func (d FakeDevice) Number() string { return fmt.Sprintf("%d:%d", d.Major, d.Minor) }

// FreeMajor returns a character major, of those set aside for local use, that no driver has.
func FreeMajor(t testing.TB) uint32 {
	t.Helper()
	taken := ReadFile(t, "/proc/devices")
	for major := uint32(120); major <= 127; major++ {
		if !regexp.MustCompile(fmt.Sprintf(`(?m)^%d `, major)).MatchString(taken) {
			return major
		}
	}
	t.Fatal("drivers have all of the majors 120-127")
	return 0
}

// Mknod makes a character device node that everyone may open, and the directories above it.
func Mknod(t testing.TB, path string, major, minor uint32) {
	t.Helper()
	Check(t, os.MkdirAll(filepath.Dir(path), 0o755))
	Check(t, unix.Mknod(path, unix.S_IFCHR, int(unix.Mkdev(major, minor))))
	Check(t, os.Chmod(path, 0o666))
}

// Host is a configuration file that lists fake devices. After changing a field, call Save.
type Host struct {
	Config            string // DefaultConfig in an Isolated test, so that every program finds it
	StateDir, DataDir string
	NodeDir           string // holds the nodes, each under its Name
	Devices           []FakeDevice
	Runtime           string // runtime.path; Debian's runc at first
	Discovery         string // the lines of the [discovery] table
	Tables            string // any other tables, such as "[policy]\naccept_env = false"
}

// NewHost makes that many GPUs and FPGAs, and saves their configuration.
func NewHost(t testing.TB, gpus, fpgas int) *Host {
	t.Helper()
	dir := Dir(t)
	h := &Host{
		Config: dir + "/config.toml", StateDir: dir + "/state", DataDir: dir + "/data", NodeDir: dir + "/dev",
		Runtime: Tool(t, "runc"), Discovery: `providers = ["static"]`,
	}
	if isolated() {
		h.Config = DefaultConfig
	}
	major := FreeMajor(t)
	for minor := range gpus + fpgas {
		device := FakeDevice{Kind: "gpu", Index: minor, Major: major, Minor: uint32(minor)}
		if minor >= gpus {
			device.Kind, device.Index = "fpga", minor-gpus
		}
		device.Path = filepath.Join(h.NodeDir, device.Name())
		Mknod(t, device.Path, device.Major, device.Minor)
		h.Devices = append(h.Devices, device)
	}
	h.Save(t)
	return h
}

// Save writes the configuration file.
func (h *Host) Save(t testing.TB) {
	t.Helper()
	var text strings.Builder
	fmt.Fprintf(&text, "state_dir = %q\ndata_dir = %q\n\n[discovery]\n%s\n\n[runtime]\npath = %q\n\n%s\n",
		h.StateDir, h.DataDir, h.Discovery, h.Runtime, h.Tables)
	for _, d := range h.Devices {
		fmt.Fprintf(&text, "\n[[device]]\nkind = %q\nindex = %d\nid = %q\nnodes = [%q]\n",
			d.Kind, d.Index, "fake-"+d.Name(), d.Path+":"+d.Inside())
	}
	WriteFile(t, h.Config, text.String(), 0o644)
}

// Command prepares the accelgate command, with this configuration.
func (h *Host) Command(t testing.TB, args ...string) *exec.Cmd {
	t.Helper()
	command := exec.Command(Program(t, "accelgate"), args...)
	// With SUDO_UID, `accelgate run` would act for whoever typed sudo make test.
	command.Env = slices.DeleteFunc(os.Environ(), func(v string) bool { return strings.HasPrefix(v, "SUDO_") })
	command.Env = append(command.Env, "ACCELGATE_CONFIG="+h.Config)
	return command
}

// Accelgate runs Command.
func (h *Host) Accelgate(t testing.TB, args ...string) Result {
	t.Helper()
	return Finish(t, h.Command(t, args...))
}

// Probe is the command with which a Busybox container tries every device, both by its
// path and by a device node that it creates. It needs CAP_MKNOD.
func (h *Host) Probe() []string {
	command := []string{"/bin/probe"}
	for _, device := range h.Devices {
		command = append(command, device.Inside(), device.Number())
	}
	return command
}

// CheckProbe checks the output of Probe: the named devices open, and the kernel refuses all others.
func (h *Host) CheckProbe(t testing.TB, output string, granted ...string) {
	t.Helper()
	want := map[string]string{}
	for _, name := range granted {
		want["/dev/"+name] = "open"
	}
	for _, device := range h.Devices {
		if slices.Contains(granted, device.Name()) {
			want[device.Number()] = "open"
		} else {
			want[device.Inside()], want[device.Number()] = "absent", "refused"
		}
	}
	CheckVerdicts(t, output, want)
}

// Verdicts reads the probe's output: for each argument "open", "refused", "absent" or an error's text.
func Verdicts(output string) map[string]string {
	verdicts := map[string]string{}
	for line := range strings.Lines(output) {
		if argument, verdict, ok := strings.Cut(strings.TrimSpace(line), ": "); ok {
			verdicts[argument] = verdict
		}
	}
	return verdicts
}

// CheckVerdicts fails the test unless the probe's output has each wanted verdict.
func CheckVerdicts(t testing.TB, output string, want map[string]string) {
	t.Helper()
	got := Verdicts(output)
	var wrong []string
	for argument, verdict := range want {
		if got[argument] != verdict {
			wrong = append(wrong, fmt.Sprintf("%s is %q, want %q", argument, got[argument], verdict))
		}
	}
	if slices.Sort(wrong); len(wrong) > 0 {
		t.Errorf("%s\nin:\n%s", strings.Join(wrong, "\n"), output)
	}
}

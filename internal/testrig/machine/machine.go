// Package machine builds a directory that looks like a host with accelerators:
// sys/, proc/, dev/ and NVIDIA's user-space driver. Point discovery.root at it.
//
//	m := machine.New(t)
//	m.InstallNVIDIA("550.54.15", "12.4")
//	m.AddGPUs(4) // or AddNVIDIA, AddAMD, AddIntelGPU, AddIntelFPGA, AddXilinx
//	config := "[discovery]\nroot = " + strconv.Quote(m.Root)
//
// The nodes are real character devices whose majors no driver owns, so a
// permitted open fails with ENXIO and a refused one with EPERM. Making them
// needs root.
package machine

import (
	"crypto/rand"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"golang.org/x/sys/unix"
)

// RenderGroup owns the DRM and KFD nodes, which are mode 0660. No image has it.
const RenderGroup = 4711

// Machine is a tree under construction. Paths given to its methods are as the
// imitated host sees them, such as "/dev/nvidia0".
type Machine struct {
	Root string

	t      testing.TB
	majors map[string]int // by the driver's name in /proc/devices
	free   []int
	nvidia nvidiaState
	cards  int // DRM devices so far
	kfd    int // KFD topology nodes so far
	ports  int // Intel FPGA ports so far
}

// New makes a machine with no accelerator in a temporary directory.
func New(t testing.TB) *Machine {
	t.Helper()
	dir := t.TempDir()
	// Containers in a user namespace bind nodes and files from here.
	if err := os.Chmod(filepath.Dir(dir), 0o755); err != nil {
		t.Fatal(err)
	}
	return At(t, dir)
}

// At makes a machine with no accelerator in dir, which the caller removes.
func At(t testing.TB, dir string) *Machine {
	t.Helper()
	m := &Machine{Root: dir, t: t, majors: map[string]int{}}
	m.free = m.unownedMajors()
	m.check(os.MkdirAll(m.Path("/dev"), 0o755))
	m.check(os.Chmod(dir, 0o755))
	m.writeMajors()
	m.Reboot()
	m.AddPCI(PCI{Address: "0000:00:00.0", Vendor: 0x8086, Device: 0x2020, Class: 0x060000})
	return m
}

// Path gives the real path of one of the machine's files.
func (m *Machine) Path(name string) string { return filepath.Join(m.Root, name) }

// Reboot changes the boot id.
func (m *Machine) Reboot() { m.Write("/proc/sys/kernel/random/boot_id", rand.Text()+"\n") }

// Write creates or replaces a file.
func (m *Machine) Write(name, content string) { m.write(name, []byte(content), 0o644) }

// WriteProgram creates or replaces an executable file, and returns its real path.
func (m *Machine) WriteProgram(name, content string) string {
	m.write(name, []byte(content), 0o755)
	return m.Path(name)
}

// write replaces by rename, as a package manager does.
func (m *Machine) write(name string, content []byte, mode os.FileMode) {
	m.t.Helper()
	m.check(os.MkdirAll(filepath.Dir(m.Path(name)), 0o755))
	m.check(os.WriteFile(m.Path(name)+".new", content, mode))
	m.check(os.Rename(m.Path(name)+".new", m.Path(name)))
}

// Remove deletes everything that matches the patterns.
func (m *Machine) Remove(patterns ...string) {
	m.t.Helper()
	for _, pattern := range patterns {
		matches, err := filepath.Glob(m.Path(pattern))
		m.check(err)
		for _, match := range matches {
			m.check(os.RemoveAll(match))
		}
	}
}

// Link makes name a relative link to target, as sysfs does.
func (m *Machine) Link(name, target string) {
	m.t.Helper()
	relative, err := filepath.Rel(filepath.Dir(name), target)
	m.check(err)
	m.check(os.MkdirAll(filepath.Dir(m.Path(name)), 0o755))
	m.check(os.RemoveAll(m.Path(name)))
	m.check(os.Symlink(relative, m.Path(name)))
}

// Major returns the major of a driver named in /proc/devices, adding the driver if it is new.
func (m *Machine) Major(driver string) int {
	m.t.Helper()
	if major, known := m.majors[driver]; known {
		return major
	}
	return m.ChangeMajor(driver)
}

// ChangeMajor gives a driver another major in /proc/devices. Its nodes stay as they are.
func (m *Machine) ChangeMajor(driver string) int {
	m.t.Helper()
	if len(m.free) == 0 {
		m.t.Fatalf("no unowned major is left for %s", driver)
	}
	m.majors[driver], m.free = m.free[0], m.free[1:]
	m.writeMajors()
	return m.majors[driver]
}

// Mknod makes a character node of a driver, mode 0666.
func (m *Machine) Mknod(name, driver string, minor int) {
	m.t.Helper()
	m.check(os.MkdirAll(filepath.Dir(m.Path(name)), 0o755))
	m.check(os.RemoveAll(m.Path(name)))
	number := unix.Mkdev(uint32(m.Major(driver)), uint32(minor))
	m.check(unix.Mknod(m.Path(name), unix.S_IFCHR, int(number)))
	m.check(os.Chmod(m.Path(name), 0o666))
}

// publish makes a node together with the sysfs entries that lead to it.
func (m *Machine) publish(sysDir, name, driver string, minor int) {
	m.Mknod(name, driver, minor)
	number := fmt.Sprintf("%d:%d", m.Major(driver), minor)
	m.Write(sysDir+"/dev", number+"\n")
	m.Write(sysDir+"/uevent", fmt.Sprintf("MAJOR=%d\nMINOR=%d\nDEVNAME=%s\n",
		m.Major(driver), minor, strings.TrimPrefix(name, "/dev/")))
	m.Link("/sys/dev/char/"+number, sysDir)
}

func (m *Machine) restrictToRenderGroup(name string) {
	m.check(os.Chown(m.Path(name), 0, RenderGroup))
	m.check(os.Chmod(m.Path(name), 0o660))
}

func (m *Machine) writeMajors() {
	text := "Character devices:\n  1 mem\n  5 /dev/tty\n 10 misc\n"
	for _, driver := range slices.Sorted(maps.Keys(m.majors)) {
		text += fmt.Sprintf("%3d %s\n", m.majors[driver], driver)
	}
	m.Write("/proc/devices", text+"\nBlock devices:\n  8 sd\n259 blkext\n")
}

// unownedMajors lists the majors set aside for local use that the running kernel leaves free.
func (m *Machine) unownedMajors() []int {
	listing, err := os.ReadFile("/proc/devices")
	m.check(err)
	character, _, _ := strings.Cut(string(listing), "Block devices:")
	local := []int{120, 121, 122, 123, 124, 125, 126, 127, 60, 61, 62, 63}
	return slices.DeleteFunc(local, func(major int) bool {
		return strings.Contains(character, fmt.Sprintf("\n%3d ", major))
	})
}

func (m *Machine) check(err error) {
	m.t.Helper()
	if err != nil {
		m.t.Fatalf("building the machine in %s: %v", m.Root, err)
	}
}

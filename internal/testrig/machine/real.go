package machine

import (
	"fmt"
	"io/fs"
	"os"
	"path"
	"path/filepath"
	"regexp"
	"strings"

	"accelgate/internal/testrig"
)

// realDriver is Debian's build of NVIDIA's user-space driver, which scripts/test-deps.d unpacks.
const realDriver = "/var/cache/accelgate-test/nvidia-driver"

// Layout is where a distribution puts the driver's files.
type Layout string

// The layouts. All but Debian's are imitations, made of Debian's files.
const (
	Debian Layout = "debian"
	Ubuntu Layout = "ubuntu"
	RHEL   Layout = "rhel"
	// Cloud is the single directory of Google's Container-Optimized OS, as discovery.driver_root sees it.
	Cloud Layout = "cloud"
)

// InstallRealNVIDIA installs NVIDIA's own files, loads a module of their version, and returns that version.
func (m *Machine) InstallRealNVIDIA(layout Layout) (version string) {
	m.t.Helper()
	found, _ := filepath.Glob(realDriver + LibraryDir + "/nvidia/current/libcuda.so.*.*") // the pattern is valid
	if len(found) != 1 {
		m.t.Fatalf("NVIDIA's driver is not under %s; run sudo make test-deps", realDriver)
	}
	version = strings.TrimPrefix(path.Base(found[0]), "libcuda.so.")
	m.LoadNVIDIA(version, "")
	m.check(filepath.WalkDir(realDriver, func(source string, entry fs.DirEntry, err error) error {
		if err != nil || entry.IsDir() {
			return err
		}
		name := layout.place(strings.TrimPrefix(source, realDriver))
		m.check(os.MkdirAll(filepath.Dir(m.Path(name)), 0o755))
		if layout == RHEL && path.Base(name) == "nvidia_icd.x86_64.json" {
			manifest, err := os.ReadFile(source)
			m.Write(name, strings.Replace(string(manifest), `"libGLX`, `"/usr/lib64/libGLX`, 1))
			return err
		}
		return os.Link(source, m.Path(name)) // of a symbolic link, too
	}))
	if layout == Debian {
		m.linkAlternatives()
	}
	m.nvidia.real = true
	return version
}

// place returns where the layout has one of Debian's files.
func (l Layout) place(name string) string {
	libraries := map[Layout]string{Ubuntu: LibraryDir, RHEL: "/usr/lib64", Cloud: "/lib64"}[l]
	switch base := path.Base(name); {
	case l == Debian, strings.HasPrefix(name, "/usr/share/lintian"), strings.HasPrefix(name, "/usr/share/bug"):
	case base == "nvidia-smi", base == "nvidia-cuda-mps-server", l == Cloud && path.Dir(name) == "/usr/bin":
		return map[bool]string{true: "/bin/", false: "/usr/bin/"}[l == Cloud] + base
	case base == "nvoptix.bin":
		return "/usr/share/nvidia/" + base
	case base == "nvidia-drm-outputclass.conf":
		return "/usr/share/X11/xorg.conf.d/" + base
	case l == RHEL && base == "nvidia_icd.json":
		return "/usr/share/vulkan/icd.d/nvidia_icd.x86_64.json"
	case base == "nvidia_drv.so" || strings.HasPrefix(base, "libglxserver"):
		if l == Ubuntu {
			return libraries + "/nvidia/xorg/" + base
		}
		return "/usr/lib64/xorg/modules/" + map[bool]string{true: "drivers/", false: "extensions/"}[base == "nvidia_drv.so"] + base
	case strings.HasPrefix(base, "libvdpau"):
		return libraries + "/vdpau/" + base
	case strings.HasPrefix(name, LibraryDir):
		return libraries + "/" + base
	}
	return name
}

// linkAlternatives makes the links that Debian's update-alternatives would, by the list in the package's own script.
func (m *Machine) linkAlternatives() {
	script, err := os.ReadFile(realDriver + "/.alternatives")
	m.check(err)
	link := func(name, target string) {
		if _, err := os.Stat(m.Path(target)); err == nil {
			m.Link(name, target)
		}
	}
	for _, slave := range regexp.MustCompile(`add_slave (/\S+) \S+ (/[^\s)]+)`).FindAllStringSubmatch(string(script), -1) {
		link(slave[1], slave[2])
	}
	for _, slave := range regexp.MustCompile(`add_multiarch_slave /usr/lib (\S+) (\S+)`).FindAllStringSubmatch(string(script), -1) {
		link(path.Join(LibraryDir, strings.Trim(slave[1], `"`), slave[2]), path.Join(LibraryDir, "nvidia/current", slave[2]))
	}
}

// ReplaceNVML puts a fake in the place of the driver's NVML. It lists that many GPUs; testdata/programs/nvml.c has its other flags.
func (m *Machine) ReplaceNVML(gpus int, flags ...string) {
	m.t.Helper()
	source, err := os.ReadFile(testrig.Root(m.t) + "/testdata/programs/nvml.c")
	m.check(err)
	m.check(filepath.WalkDir(m.Root, func(file string, entry fs.DirEntry, err error) error {
		if err == nil && entry.Name() == "libnvidia-ml.so."+m.nvidia.version {
			m.CompileLibrary(strings.TrimPrefix(file, m.Root), "libnvidia-ml.so.1", string(source), append(flags,
				fmt.Sprint("-DCARDS=", gpus), "-DLOST=-1", "-DINIT=return 0", fmt.Sprintf("-DVERSION=%q", m.nvidia.version))...)
		}
		return err
	}))
}

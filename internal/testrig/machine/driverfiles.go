package machine

import (
	"crypto/sha256"
	"fmt"
	"os"
	"os/exec"
	"path"
	"path/filepath"
	"strings"
)

// LibraryDir holds the driver's libraries.
const LibraryDir = "/usr/lib/x86_64-linux-gnu"

// librarySource needs no C library, so that glibc and musl both load the result.
const librarySource = `
const char *fake_version(void) { return "%s"; }
int cuInit(unsigned flags) { return flags != 0; }
int cuDriverGetVersion(int *version) { *version = %d; return 0; }
`

// InstallNVIDIAFiles installs a user-space driver, whichever module is loaded.
// Every library has these symbols:
//
//	const char *fake_version(void) // the driver's version
//	int cuInit(unsigned)              // 0
//	int cuDriverGetVersion(int *)     // 0, and 12040 for CUDA "12.4"
//
// By capability, the sonames are libnvidia-ml.so.1 (utility), libcuda.so.1 and
// libnvidia-opencl.so.1 (compute), libnvcuvid.so.1 and libvdpau_nvidia.so.1
// (video), libGLX_nvidia.so.0 and libnvidia-glcore.so.<version> (graphics).
func (m *Machine) InstallNVIDIAFiles(version, cuda string) {
	var major, minor int
	_, err := fmt.Sscanf(cuda, "%d.%d", &major, &minor)
	m.check(err)
	source := fmt.Sprintf(librarySource, version, 1000*major+10*minor)
	for name, abi := range map[string]string{
		"libnvidia-ml": "1", "libcuda": "1", "libnvidia-opencl": "1", "libnvcuvid": "1",
		"vdpau/libvdpau_nvidia": "1", "libGLX_nvidia": "0", "libnvidia-glcore": version,
	} {
		file, link := LibraryDir+"/"+name+".so."+version, LibraryDir+"/"+name+".so."+abi
		m.CompileLibrary(file, path.Base(link), source)
		if link != file {
			m.Link(link, file)
		}
	}
	m.Link(LibraryDir+"/libcuda.so", LibraryDir+"/libcuda.so.1")
	m.WriteProgram(SMI, "#!/bin/sh\necho 'Failed to initialize NVML: Driver/library version mismatch'\nexit 18\n")
	if version == m.nvidia.version {
		m.writeSMI()
	}
	m.WriteProgram("/usr/bin/nvidia-cuda-mps-control", "#!/bin/sh\necho mps "+version+"\n")
	m.Write("/lib/firmware/nvidia/"+version+"/gsp_ga10x.bin", "firmware "+version+"\n")
	m.Write("/etc/OpenCL/vendors/nvidia.icd", "libnvidia-opencl.so.1\n")
	m.Write("/usr/share/vulkan/icd.d/nvidia_icd.json",
		`{"file_format_version":"1.0.0","ICD":{"library_path":"libGLX_nvidia.so.0","api_version":"1.3.277"}}`+"\n")
	m.Write("/usr/share/glvnd/egl_vendor.d/10_nvidia.json",
		`{"file_format_version":"1.0.0","ICD":{"library_path":"libEGL_nvidia.so.0"}}`+"\n")
}

// CompileLibrary builds C source that needs no C library into the shared library name.
func (m *Machine) CompileLibrary(name, soname, source string, flags ...string) {
	m.t.Helper()
	flags = append([]string{"-shared", "-fPIC", "-nostdlib", "-fno-stack-protector", "-Wl,-soname," + soname}, flags...)
	// Hundreds of tests install the same few libraries.
	cache := "/var/cache/accelgate-test/libraries"
	built := filepath.Join(cache, fmt.Sprintf("%x", sha256.Sum256(fmt.Appendf(nil, "%q%s", flags, source))))
	if _, err := os.Stat(built); err != nil {
		m.check(os.MkdirAll(cache, 0o755))
		scratch, err := os.MkdirTemp(cache, "building")
		m.check(err)
		defer func() { m.check(os.RemoveAll(scratch)) }()
		gcc := exec.CommandContext(m.t.Context(), "gcc", append(flags, "-x", "c", "-o", scratch+"/library", "-")...)
		gcc.Stdin = strings.NewReader(source)
		if output, err := gcc.CombinedOutput(); err != nil {
			m.t.Fatalf("compiling %s: %v\n%s", name, err, output)
		}
		m.check(os.Rename(scratch+"/library", built))
	}
	content, err := os.ReadFile(built)
	m.check(err)
	m.write(name, content, 0o755)
}

package nvidia

import (
	"fmt"
	"os"
	"slices"
	"strings"
	"testing"

	"accelgate/internal/testrig/machine"
)

const version = "550.54.15"

// describe discovers a driver that lives apart from /proc, and gives a line a file.
func describe(t *testing.T, files *machine.Machine) []string {
	t.Helper()
	kernel := machine.New(t)
	kernel.LoadNVIDIA(version, "12.4")
	kernel.AddGPUs(1)
	driver := Discover(t.Context(), Options{Root: kernel.Root, DriverRoot: files.Root}).Drivers[0]
	if driver.Version != version || driver.CUDA != "12.4" || driver.Problem != "" {
		t.Fatalf("the driver is %+v", driver)
	}
	var lines []string
	for _, library := range driver.Libraries {
		lines = append(lines, fmt.Sprint(strings.TrimPrefix(library.Source, files.Root), " ", library.Names, library.Capabilities))
	}
	for _, file := range driver.Files {
		if !file.Live {
			lines = append(lines, fmt.Sprint(strings.TrimPrefix(file.Source, files.Root), " ", file.Destination, " ",
				file.Capabilities))
		}
	}
	return lines
}

func expectLines(t *testing.T, got []string, want ...string) {
	t.Helper()
	for i := range want {
		want[i] = strings.NewReplacer("$V", version, "$L", machine.LibraryDir).Replace(want[i])
	}
	if !slices.Equal(got, want) {
		t.Errorf("found\n%s\nwant\n%s", strings.Join(got, "\n"), strings.Join(want, "\n"))
	}
}

func TestFilesOfTheLoadedVersion(t *testing.T) {
	m := machine.New(t)
	m.InstallNVIDIAFiles(version, "12.4")
	m.InstallNVIDIAFiles("570.86.15", "12.8") // its links now lead away from ours
	expectLines(t, describe(t, m),
		"$L/libGLX_nvidia.so.$V [libGLX_nvidia.so.0 libGLX_nvidia.so libGLX_indirect.so.0] [graphics]",
		"$L/libcuda.so.$V [libcuda.so.1 libcuda.so] [compute]",
		"$L/libnvcuvid.so.$V [libnvcuvid.so.1 libnvcuvid.so] [video]",
		"$L/libnvidia-glcore.so.$V [] [graphics]",
		"$L/libnvidia-ml.so.$V [libnvidia-ml.so.1 libnvidia-ml.so] [utility]",
		"$L/libnvidia-opencl.so.$V [libnvidia-opencl.so.1 libnvidia-opencl.so] [compute]",
		"$L/vdpau/libvdpau_nvidia.so.$V [libvdpau_nvidia.so.1 libvdpau_nvidia.so] [video]",
		"/usr/bin/nvidia-smi /usr/bin/nvidia-smi [utility]",
		"/usr/bin/nvidia-cuda-mps-control /usr/bin/nvidia-cuda-mps-control [compute]",
		"/etc/OpenCL/vendors/nvidia.icd /etc/OpenCL/vendors/nvidia.icd [compute]",
		"/usr/share/vulkan/icd.d/nvidia_icd.json /etc/vulkan/icd.d/nvidia_icd.json [graphics]",
		"/usr/share/glvnd/egl_vendor.d/10_nvidia.json /usr/share/glvnd/egl_vendor.d/10_nvidia.json [graphics]",
		"/lib/firmware/nvidia/$V/gsp_ga10x.bin /lib/firmware/nvidia/$V/gsp_ga10x.bin [compute graphics utility]")
}

// toolkit#1124
func TestALibraryThatNoListKnowsIsPickedByItsVersion(t *testing.T) {
	m := machine.New(t)
	for _, file := range []string{"libcuda.so." + version, "libnvidia-future.so." + version, "libnvidia-present.so." + version, "libother.so.1.2"} {
		m.CompileLibrary("/usr/lib64/"+file, file, "")
	}
	expectLines(t, describe(t, m), "/usr/lib64/libcuda.so.$V [] [compute]",
		"/usr/lib64/libnvidia-future.so.$V [] [compute graphics]", "/usr/lib64/libnvidia-present.so.$V [] [graphics]")
}

func TestWhereverADistributionPutsThem(t *testing.T) {
	for _, directory := range []string{"/usr/lib64", "/usr/lib", machine.LibraryDir + "/nvidia/current",
		"/usr/local/nvidia/lib64", "/opt/listed"} {
		m := machine.New(t)
		m.Write("/etc/ld.so.conf.d/nvidia.conf", "# ours\n /opt/listed/ # too\r\n")
		m.CompileLibrary(directory+"/libcuda.so."+version, "libcuda.so.1", "")
		expectLines(t, describe(t, m), directory+"/libcuda.so.$V [libcuda.so.1 libcuda.so] [compute]")
	}
}

func TestLinksStayBelowTheDriversRoot(t *testing.T) {
	m := machine.New(t)
	m.CompileLibrary("/usr/lib64/libcuda.so."+version, "../libcuda.so.1", "")
	m.CompileLibrary("/usr/lib64/libnvidia-egl-gbm.so.1.1.0", "libnvidia-egl-gbm.so.1", "")
	m.Link("/usr/lib64/libnvidia-egl-gbm.so.1", "/usr/lib64/libnvidia-egl-gbm.so.1.1.0")
	m.WriteProgram("/usr/lib/nvidia/current/nvidia-smi", "")
	m.Write("/usr/bin/true", "")
	if err := os.Symlink("/usr/lib/nvidia/current/nvidia-smi", m.Path("/usr/bin/nvidia-smi")); err != nil {
		t.Fatal(err)
	}
	expectLines(t, describe(t, m),
		"/usr/lib64/libcuda.so.$V [libcuda.so] [compute]",
		"/usr/lib64/libnvidia-egl-gbm.so.1.1.0 [libnvidia-egl-gbm.so.1 libnvidia-egl-gbm.so] [graphics]",
		"/usr/lib/nvidia/current/nvidia-smi /usr/bin/nvidia-smi [utility]")
}

package machine_test

import (
	"errors"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"
	"testing"

	"accelgate/internal/testrig/machine"
)

func TestNoDriverAnswersAtTheNodes(t *testing.T) {
	m := machine.New(t)
	m.LoadNVIDIA("550.54.15", "12.4")
	m.AddGPUs(1)
	port, _ := m.AddIntelFPGA("0000:08:00.0", machine.DFL)
	render, _ := m.AddXilinx(machine.Xilinx{Address: "0000:5e:00.1", QDMA: true})
	partitions := m.AddAMD(machine.AMD{Address: "0000:c1:00.0", Partitions: 2})
	for _, node := range append(partitions, "/dev/nvidia0", port, render, m.AddIntelGPU("0000:4d:00.0", "xe")) {
		if _, err := os.Open(m.Path(node)); !errors.Is(err, syscall.ENXIO) {
			t.Errorf("opening %s: %v, want ENXIO", node, err)
		}
	}
}

func TestGlibcAndMuslLoadTheLibraries(t *testing.T) {
	const source = `#include <dlfcn.h>
#include <stdio.h>
int main(void) {
	void *cuda = dlopen("libcuda.so.1", RTLD_NOW);
	if (!cuda) return puts(dlerror());
	int version;
	((int (*)(int *))dlsym(cuda, "cuDriverGetVersion"))(&version);
	printf("%s %d", ((const char *(*)(void))dlsym(cuda, "fake_version"))(), version);
}`
	m := machine.New(t)
	m.InstallNVIDIA("550.54.15", "12.4")
	for _, compiler := range []string{"gcc", "musl-gcc"} {
		program := filepath.Join(t.TempDir(), "load")
		build := exec.CommandContext(t.Context(), compiler, "-x", "c", "-o", program, "-")
		build.Stdin = strings.NewReader(source)
		if output, err := build.CombinedOutput(); err != nil {
			t.Fatalf("%s: %v\n%s", compiler, err, output)
		}
		load := exec.CommandContext(t.Context(), program)
		load.Env = []string{"LD_LIBRARY_PATH=" + m.Path(machine.LibraryDir)}
		if output, err := load.CombinedOutput(); err != nil || string(output) != "550.54.15 12040" {
			t.Errorf("built by %s: %q, %v", compiler, output, err)
		}
	}
}

package driverfiles

import (
	"bytes"
	"fmt"
	"os"
	"testing"

	"pgregory.net/rapid"

	"accelgate/internal/testrig"
	"accelgate/internal/testrig/machine"
)

// compatLibrary is a library with a note in the form of NVIDIA's cuda-compat 13.2.
func compatLibrary(t testing.TB, branches string) []byte {
	text := fmt.Sprintf(`{"format":1,"CUDA version":"13.2","driver":[%s],"device":[1,2,7,8,9,10,11,12,13,14]}`, branches)
	workshop := machine.At(t, testrig.Dir(t))
	workshop.CompileLibrary("/library", "libcuda.so.1", fmt.Sprintf(`__attribute__((section(%q), used, aligned(4)))
		const struct { int sizes[3]; char owner[20], text[%d]; } note = {{19, %[2]d, 1}, "NVIDIA Corporation", %q};`,
		noteSection, (len(text)+4)&^3, text))
	return []byte(testrig.ReadFile(t, workshop.Path("/library")))
}

func TestTheImagesOwnDriverIsUsedWhereItsNoteSays(t *testing.T) {
	for _, c := range []struct{ version, branches, model, want string }{
		{"595.45.04", "535,550,570", "NVIDIA A100", compatDirectory},
		{"595.45.04", "535,570", "NVIDIA A100", Inside + "/compute"},
		{"595.45.04", "550", "Quadro RTX 8000", compatDirectory},
		{"595.45.04", "550", "NVIDIA GeForce RTX 3080", Inside + "/compute"},
		{"550.999", "550", "NVIDIA A100", compatDirectory},
		{"535.1", "535,550", "NVIDIA A100", Inside + "/compute"},
	} {
		root, plan := testrig.Dir(t), planFor(t, c.model)
		testrig.WriteFile(t, root+compatDirectory+"/libcuda.so."+c.version, string(compatLibrary(t, c.branches)), 0o755)
		testrig.Check(t, os.Symlink("libcuda.so."+c.version, root+compatDirectory+"/libcuda.so.1"))
		testrig.Check(t, ConfigureLoader(&plan, Image{Root: root}))
		if got := cudaIn(t, root+cacheFile); got != c.want+"/libcuda.so.1" {
			t.Errorf("%+v on a host with 550: the loader gets %s", c, got)
		}
	}
}

// countingReader adds up what is asked of it.
type countingReader struct {
	*bytes.Reader
	asked *int
}

func (r countingReader) ReadAt(data []byte, offset int64) (int, error) {
	*r.asked += len(data)
	return r.Reader.ReadAt(data, offset)
}

func readsLittle(data []byte) bool {
	asked := 0
	readCompatNote(countingReader{bytes.NewReader(data), &asked})
	return asked <= 4*maxNoteBytes
}

func TestADamagedLibraryCostsLittle(t *testing.T) {
	whole := compatLibrary(t, "550")
	rapid.Check(t, func(t *rapid.T) {
		damaged := bytes.Clone(whole)
		// The file's header is at its start, and the sections' headers are at its end.
		places := rapid.OneOf(rapid.IntRange(32, 63), rapid.IntRange(len(whole)-1200, len(whole)-1))
		for _, at := range rapid.SliceOfN(places, 1, 20).Draw(t, "places") {
			damaged[at] = rapid.Byte().Draw(t, "byte")
		}
		if !readsLittle(damaged) {
			t.Fatal("it read more than its limit")
		}
	})
}

func FuzzCompatNote(f *testing.F) {
	f.Add(compatLibrary(f, "550"))
	f.Fuzz(func(t *testing.T, data []byte) {
		if !readsLittle(data) {
			t.Fatal("it read more than its limit")
		}
	})
}

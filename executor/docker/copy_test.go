package docker

import (
	"bytes"
	"os"
	"testing"
)

func TestALargeLibraryIsCopiedWithoutItsMiddle(t *testing.T) {
	for _, size := range []int{0, 10, keptAtEachEnd + 1, 5 * keptAtEachEnd} {
		whole, path := bytes.Repeat([]byte{1}, size), t.TempDir()+"/libcuda.so.1"
		if err := copyEnds(bytes.NewReader(whole), int64(size), path); err != nil {
			t.Fatal(err)
		}
		if size > 2*keptAtEachEnd {
			clear(whole[keptAtEachEnd : size-keptAtEachEnd])
		}
		if got, err := os.ReadFile(path); err != nil || !bytes.Equal(got, whole) {
			t.Errorf("a file of %d bytes came out with %d, or with other content: %v", size, len(got), err)
		}
	}
}

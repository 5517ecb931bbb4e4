package safefs

import (
	"bytes"
	"os"
	"path/filepath"
	"sync"
	"testing"
)

func TestReadersSeeOnlyWholeFiles(t *testing.T) {
	path := filepath.Join(t.TempDir(), "file")
	if err := os.WriteFile(path, nil, 0o640); err != nil {
		t.Fatal(err)
	}
	// What a killed writer left.
	if err := os.WriteFile(filepath.Join(filepath.Dir(path), ".file.new"), make([]byte, 9000), 0o600); err != nil {
		t.Fatal(err)
	}
	var writers sync.WaitGroup
	for letter := byte(1); letter <= 8; letter++ {
		writers.Go(func() {
			for range 20 {
				if err := WriteFile(path, bytes.Repeat([]byte{letter}, 1000*int(letter)), 0o600); err != nil {
					t.Error(err)
				}
				if seen, _ := os.ReadFile(path); len(seen) == 0 || !bytes.Equal(seen, bytes.Repeat(seen[:1], 1000*int(seen[0]))) {
					t.Errorf("a reader saw a mix of %d bytes", len(seen))
				}
			}
		})
	}
	writers.Wait()
	if info, err := os.Stat(path); err != nil || info.Mode() != 0o640 {
		t.Errorf("the mode changed: %v, %v", info, err)
	}
	if entries, _ := os.ReadDir(filepath.Dir(path)); len(entries) != 1 {
		t.Errorf("left %v", entries)
	}
}

package safefs

import (
	"bytes"
	"errors"
	"io"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"testing"
	"testing/iotest"
	"time"

	"accelgate/internal/testrig"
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

// A killed writer can leave a temporary file that every user may open, and so lock.
func TestALockOnALeftoverTemporaryFileDelaysNoWriter(t *testing.T) {
	dir := t.TempDir()
	testrig.WriteFile(t, dir+"/.leases.new", "half", 0o644)
	leftover, err := os.Open(dir + "/.leases.new")
	testrig.Check(t, err)
	defer leftover.Close()
	testrig.Check(t, Lock(leftover, time.Minute))
	testrig.Check(t, WriteFile(dir+"/leases", []byte("whole"), 0o644))
	if got := testrig.ReadFile(t, dir+"/leases"); got != "whole" {
		t.Errorf("the file holds %q", got)
	}
}

func TestPutReplacesALinkAndWritesThroughNone(t *testing.T) {
	base := t.TempDir()
	testrig.WriteFile(t, base+"/victim", "untouched", 0o600)
	testrig.Check(t, errors.Join(os.Symlink("victim", base+"/file"), os.Symlink("victim", base+"/.file.new")))
	dir, err := OpenDirFollowing(base)
	testrig.Check(t, err)
	defer dir.Close()
	for _, name := range []string{"file", strings.Repeat("n", 255)} {
		testrig.Check(t, dir.Put(name, 0o750, strings.NewReader("new")))
		if info, err := os.Lstat(base + "/" + name); err != nil || info.Mode() != 0o750 || testrig.ReadFile(t, base+"/"+name) != "new" {
			t.Errorf("%.10s is %v, %v", name, info, err)
		}
	}
	if got := testrig.ReadFile(t, base+"/victim"); got != "untouched" {
		t.Errorf("the link's target holds %q", got)
	}
}

func TestAFailedWriteChangesNothing(t *testing.T) {
	base := t.TempDir()
	testrig.WriteFile(t, base+"/file", "old", 0o600)
	dir, err := OpenDirFollowing(base)
	testrig.Check(t, err)
	defer dir.Close()
	broken := io.MultiReader(strings.NewReader("half"), iotest.ErrReader(io.ErrUnexpectedEOF))
	if err := dir.Put("file", 0o600, broken); !errors.Is(err, io.ErrUnexpectedEOF) {
		t.Errorf("got %v, want the reader's error", err)
	}
	if names, _ := dir.Names(); len(names) != 1 || testrig.ReadFile(t, base+"/file") != "old" {
		t.Errorf("the directory holds %q, or the file changed", names)
	}
}

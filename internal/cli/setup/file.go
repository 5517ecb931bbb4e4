package setup

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"unicode"

	"github.com/aymanbagabas/go-udiff"

	"accelgate/internal/cli/setup/document"
	"accelgate/internal/sys/safefs"
)

const (
	maxFileBytes = 1 << 20
	// backupSuffix names the copy of a file as it is without accelgate.
	backupSuffix = ".accelgate-backup"
)

// file is an engine's file, with the edits that are planned for it.
type file struct {
	*document.Document
	syntax document.Syntax
	path   string
	before []byte
	// info is nil if the file is absent.
	info fs.FileInfo
	// blank is what an absent file starts as.
	blank []byte
}

// undoFunc removes accelgate from a file, given the file as it was without it.
type undoFunc func(f *file, original *document.Document) error

func readFile(syntax document.Syntax, path string) (*file, error) {
	return readOrStart(syntax, path, "")
}

func readOrStart(syntax document.Syntax, path, blank string) (*file, error) {
	f := &file{syntax: syntax, path: path, blank: []byte(blank)}
	err := f.load()
	if err != nil {
		return nil, err
	}
	content := f.before
	if f.info == nil {
		content = f.blank
	}
	if f.Document, err = document.Parse(syntax, content); err != nil {
		return nil, fmt.Errorf("%s: %w", path, err)
	}
	return f, nil
}

// load does not use textfile: these bytes are written back, so they must not be decoded.
func (f *file) load() error {
	handle, err := os.OpenFile(f.path, os.O_RDONLY|syscall.O_NONBLOCK, 0)
	if errors.Is(err, fs.ErrNotExist) {
		return nil
	} else if err != nil {
		return err
	}
	defer handle.Close()
	if f.info, err = handle.Stat(); err != nil {
		return err
	}
	if !f.info.Mode().IsRegular() || f.info.Size() > maxFileBytes {
		return fmt.Errorf("%s is not a plain file of at most 1 MiB; name the engine's settings with --config-file", f.path)
	}
	f.before, err = io.ReadAll(io.LimitReader(handle, f.info.Size()))
	return err
}

func (f *file) isDropIn() bool { return strings.HasPrefix(filepath.Base(f.path), dropInName+".") }

// withoutAccelgate returns the file with accelgate taken out, and whether it would exist.
func (f *file) withoutAccelgate(undo undoFunc) (content []byte, present bool, err error) {
	if f.info == nil || f.isDropIn() {
		return nil, false, nil
	}
	backup := f.path + backupSuffix
	original, saved := &document.Document{}, exists(backup)
	if saved {
		read, err := readFile(f.syntax, backup)
		if err != nil {
			return nil, false, err
		}
		original = read.Document
	}
	clean := *f
	if clean.Document, err = document.Parse(f.syntax, f.before); err == nil {
		err = undo(&clean, original)
	}
	if err != nil {
		return nil, false, fmt.Errorf("%s: %w", f.path, err)
	}
	content = clean.Bytes()
	start := f.blank
	if saved {
		start = original.Bytes()
	}
	if !bytes.Equal(content, f.before) && bytes.Equal(normalized(content), normalized(start)) {
		return start, saved, nil
	}
	return content, true, nil
}

// normalized drops the white space and the empty object that an edit and its reverse can leave.
func normalized(content []byte) []byte {
	return bytes.TrimSuffix(bytes.Join(bytes.FieldsFunc(content, unicode.IsSpace), nil), []byte("{}"))
}

// save returns the step that writes the planned edits, after a backup.
func (f *file) save(undo undoFunc) ([]Step, error) {
	after := f.Bytes()
	if bytes.Equal(after, f.before) {
		return nil, nil
	}
	backup, present, err := f.withoutAccelgate(undo)
	if err != nil {
		return nil, err
	}
	return []Step{{Change: f.diff(after), Apply: func() error {
		if present {
			err = safefs.WriteFileDurable(f.path+backupSuffix, backup, f.info.Mode().Perm())
		} else {
			err = removeIfThere(f.path + backupSuffix)
		}
		if err != nil {
			return err
		}
		return f.write(after)
	}}}, nil
}

// revert returns the step that takes accelgate out of the file, and drops the backup.
func (f *file) revert(undo undoFunc) ([]Step, error) {
	after, present, err := f.withoutAccelgate(undo)
	if err != nil {
		return nil, err
	}
	var steps []Step
	if present && !bytes.Equal(after, f.before) {
		steps = append(steps, Step{Change: f.diff(after), Apply: func() error { return f.write(after) }})
	} else if !present && f.info != nil {
		steps = append(steps, Step{Change: "remove " + f.path, Apply: f.remove})
	}
	if backup := f.path + backupSuffix; exists(backup) {
		steps = append(steps, Step{Change: "remove " + backup, Apply: func() error { return os.Remove(backup) }})
	}
	return steps, nil
}

func (f *file) diff(after []byte) string {
	return strings.TrimSuffix(udiff.Unified(f.path, f.path, string(f.before), string(after)), "\n")
}

// write replaces the file, behind any link that leads to it.
func (f *file) write(content []byte) error {
	path, err := filepath.EvalSymlinks(f.path)
	if errors.Is(err, fs.ErrNotExist) {
		path, err = f.path, safefs.MkdirAll(filepath.Dir(f.path))
	}
	if err != nil {
		return err
	}
	return safefs.WriteFileDurable(path, content, 0o644)
}

func (f *file) remove() error {
	if err := os.Remove(f.path); err != nil {
		return err
	}
	if f.isDropIn() {
		_ = syscall.Rmdir(filepath.Dir(f.path)) // stays if others' files are in it
	}
	return nil
}

// refuseOthersLink keeps root from writing through a link that the owner of Hadoop's directory has put there.
func refuseOthersLink(path string) error {
	var stat syscall.Stat_t
	if syscall.Lstat(path, &stat) == nil && stat.Mode&syscall.S_IFMT == syscall.S_IFLNK && stat.Uid != 0 {
		return fmt.Errorf("%s is a symbolic link that root does not own; check where it leads, then run chown -h root on it", path)
	}
	return nil
}

func removeIfThere(path string) error {
	if err := os.Remove(path); !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	return nil
}

// restore gives keys their original values. One that had none goes, and with
// it each table that was made only to hold it.
func restore(f *file, original *document.Document, keys ...document.Key) error {
	for _, key := range keys {
		if raw, had := original.Raw(key); had {
			if err := f.Set(key, raw); err != nil {
				return err
			}
			continue
		}
		for len(key) > 1 && !original.Has(key[:len(key)-1]) && len(f.Names(key[:len(key)-1])) == 1 && f.Has(key) {
			key = key[:len(key)-1]
		}
		if err := f.Remove(key); err != nil {
			return err
		}
		if table := key[:len(key)-1]; !original.Declares(table) {
			if err := f.RemoveEmptyHeader(table); err != nil {
				return err
			}
		}
	}
	return nil
}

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
}

// unwirer removes accelgate from a file, given the file as it was without it.
type unwirer func(f *file, original *document.Document) error

func readFile(syntax document.Syntax, path string) (*file, error) {
	f := &file{syntax: syntax, path: path}
	// Not textfile: these bytes are written back, so they must not be decoded.
	handle, err := os.OpenFile(path, os.O_RDONLY|syscall.O_NONBLOCK, 0)
	if err == nil {
		err = errors.Join(f.fill(handle), handle.Close())
	}
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return nil, err
	}
	if f.Document, err = document.Parse(syntax, f.before); err != nil {
		return nil, fmt.Errorf("%s: %w", path, err)
	}
	return f, nil
}

func (f *file) fill(handle *os.File) (err error) {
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

// withoutUs returns the file with accelgate taken out, and whether it would exist.
func (f *file) withoutUs(unwire unwirer) (content []byte, present bool, err error) {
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
		err = unwire(&clean, original)
	}
	if err != nil {
		return nil, false, fmt.Errorf("%s: %w", f.path, err)
	}
	content = clean.Bytes()
	if !bytes.Equal(content, f.before) && bytes.Equal(essence(content), essence(original.Bytes())) {
		return original.Bytes(), saved, nil
	}
	return content, true, nil
}

// essence drops the blanks and the empty object that an edit and its reverse can leave.
func essence(content []byte) []byte {
	return bytes.TrimSuffix(bytes.Join(bytes.FieldsFunc(content, unicode.IsSpace), nil), []byte("{}"))
}

// save returns the step that writes the planned edits, after a backup.
func (f *file) save(unwire unwirer) ([]Step, error) {
	after := f.Bytes()
	if bytes.Equal(after, f.before) {
		return nil, nil
	}
	backup, present, err := f.withoutUs(unwire)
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
func (f *file) revert(unwire unwirer) ([]Step, error) {
	after, present, err := f.withoutUs(unwire)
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
		path, err = f.path, os.MkdirAll(filepath.Dir(f.path), 0o755)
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
			if err := f.RemoveBareHead(table); err != nil {
				return err
			}
		}
	}
	return nil
}

package hadoopconf

import (
	"errors"
	"fmt"
	"io/fs"
	"net/url"
	"os"
	"path/filepath"
	"slices"

	"accelgate/internal/text/textfile"
)

const (
	// maxBytes bounds a file together with all that it includes.
	maxBytes    = 8 << 20
	maxIncludes = 256
)

// An Error is a fault at a place in a file.
type Error struct {
	File string
	// Line is 0 when the fault is the whole file's.
	Line int
	Err  error
}

func (e *Error) Error() string {
	if e.Line == 0 {
		return fmt.Sprintf("%s: %v", e.File, e.Err)
	}
	return fmt.Sprintf("%s:%d: %v", e.File, e.Line, e.Err)
}

func (e *Error) Unwrap() error { return e.Err }

// Read returns a file's properties in order, with those of the files it
// includes. Every error is an *Error; it is fs.ErrNotExist only if path itself is absent.
func Read(path string) ([]Property, error) {
	reader := reader{directory: filepath.Dir(path), bytesLeft: maxBytes}
	err := reader.read(path)
	if err == nil {
		return reader.properties, nil
	}
	if _, placed := errors.AsType[*Error](err); !placed {
		err = &Error{File: path, Err: err}
	}
	return nil, err
}

// A reader gathers one file and its includes.
type reader struct {
	directory  string
	open       []fs.FileInfo
	includes   int
	bytesLeft  int64
	properties []Property
}

func (r *reader) read(path string) error {
	info, err := os.Stat(path)
	if err != nil {
		return err
	}
	if !info.Mode().IsRegular() {
		return errors.New("not a plain file")
	}
	if slices.ContainsFunc(r.open, func(other fs.FileInfo) bool { return os.SameFile(info, other) }) {
		return errors.New("the file includes itself; remove this include")
	}
	if r.bytesLeft -= info.Size(); r.bytesLeft < 0 {
		return fmt.Errorf("too large: a file and its includes may hold %d MiB together", maxBytes>>20)
	}
	text, err := textfile.Read(path, maxBytes)
	if err != nil {
		return err
	}
	r.open = append(r.open, info)
	defer func() { r.open = r.open[:len(r.open)-1] }()
	return parse(r, path, text)
}

// include reads the file that href names, and reports whether there is one.
func (r *reader) include(href string) (found bool, err error) {
	if r.includes++; r.includes > maxIncludes {
		return false, fmt.Errorf("more than %d includes; join some of the files", maxIncludes)
	}
	path := href
	if address, err := url.Parse(href); err == nil && address.Scheme != "" {
		if address.Scheme != "file" {
			return false, fmt.Errorf("the include %q is not a local file, and nothing is fetched; "+
				"save it in %s and include that", href, r.directory)
		}
		path = address.Opaque + address.Path
	}
	// Hadoop looks beside the outermost file, also from an include in another directory.
	if !filepath.IsAbs(path) {
		path = filepath.Join(r.directory, path)
	}
	err = r.read(path)
	if _, placed := errors.AsType[*Error](err); err == nil || placed {
		return true, err
	}
	if errors.Is(err, fs.ErrNotExist) {
		return false, nil
	}
	return false, fmt.Errorf("the include %q: %w", href, err)
}

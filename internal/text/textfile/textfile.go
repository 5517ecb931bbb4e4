// Package textfile reads the text files that people write.
package textfile

import (
	"errors"
	"fmt"
	"io"
	"os"
	"strings"
	"syscall"

	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
)

// Error is a mistake in a file. Line is 0 if it is not known.
type Error struct {
	Path string
	Line int
	Err  error
}

func (e *Error) Error() string {
	if e.Line == 0 {
		return fmt.Sprintf("%s: %v", e.Path, e.Err)
	}
	return fmt.Sprintf("%s:%d: %v", e.Path, e.Line, e.Err)
}

func (e *Error) Unwrap() error { return e.Err }

// Line returns the line of the Error that err wraps, or 0.
func Line(err error) int {
	if placed, ok := errors.AsType[*Error](err); ok {
		return placed.Line
	}
	return 0
}

// Read returns the text of a file of at most limit bytes; see Decode.
func Read(path string, limit int64) (string, error) {
	return ReadWith(Open, path, limit)
}

// Open is os.Open, but does not hang on a FIFO that has no writer.
func Open(path string) (*os.File, error) { return os.OpenFile(path, os.O_RDONLY|syscall.O_NONBLOCK, 0) }

// ReadWith is Read for a caller that chooses how the file is opened.
func ReadWith(open func(path string) (*os.File, error), path string, limit int64) (string, error) {
	file, err := open(path)
	if err != nil {
		return "", err
	}
	defer file.Close()
	return Decode(file, path, limit)
}

// Decode returns at most limit bytes as text. A byte order mark, UTF-8 or
// UTF-16, is obeyed and dropped; other bytes and line ends stay as they are.
func Decode(source io.Reader, name string, limit int64) (string, error) {
	data, err := ReadAll(source, name, limit)
	if err != nil {
		return "", err
	}
	text, _, err := transform.Bytes(unicode.BOMOverride(transform.Nop), data)
	if err != nil {
		return "", fmt.Errorf("%s: %w; save it as UTF-8", name, err)
	}
	return string(text), nil
}

// WithLF turns the line ends CRLF and CR into LF.
func WithLF(text string) string {
	return strings.ReplaceAll(strings.ReplaceAll(text, "\r\n", "\n"), "\r", "\n")
}

// ReadAll returns the source's bytes, and refuses more than limit of them.
func ReadAll(source io.Reader, name string, limit int64) ([]byte, error) {
	data, err := io.ReadAll(io.LimitReader(source, limit+1))
	if err != nil {
		return nil, err
	}
	if int64(len(data)) > limit {
		return nil, fmt.Errorf("%s is larger than the limit of %d KiB; check that it is the right file", name, limit>>10)
	}
	return data, nil
}

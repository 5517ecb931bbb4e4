package safefs

import (
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"syscall"
)

// An UntrustedError names the file, directory or link that others than root could change.
type UntrustedError struct {
	Path  string
	fault string
}

func (e *UntrustedError) Error() string {
	return fmt.Sprintf("%q %s, or move the file", e.Path, e.fault)
}

// CheckTrusted fails unless the file, every directory above it and every link on the way
// are root's, and writable by no one else. Only root can then change what the
// path names, so it is safe to open afterwards. A missing file's error matches
// fs.ErrNotExist.
func CheckTrusted(path string) error { return check(path, false) }

// CheckTrustedProgram is CheckTrusted, but lets the path cross a sticky directory of root's, such
// as /tmp, where no one else can replace root's entries. It is for a program
// that root's config names.
func CheckTrustedProgram(path string) error { return check(path, true) }

func check(path string, crossSticky bool) error {
	if !filepath.IsAbs(path) {
		return fmt.Errorf("%q is relative, so it cannot be trusted; give the full path", path)
	}
	reached, links := "/", 0
	// The first, empty name stands for the root directory.
	for names := strings.Split(path, "/"); len(names) > 0; {
		next := filepath.Join(reached, names[0])
		names = names[1:]
		info, err := os.Lstat(next)
		if err != nil {
			return err
		}
		if err := rootsAlone(next, info, crossSticky); err != nil {
			return fmt.Errorf("%q cannot be trusted: %w", path, err)
		}
		if info.Mode()&fs.ModeSymlink == 0 {
			reached = next
			continue
		}
		target, err := os.Readlink(next)
		if err != nil {
			return err
		}
		if links++; links > maxLinks {
			return &fs.PathError{Op: "check", Path: path, Err: syscall.ELOOP}
		}
		if filepath.IsAbs(target) {
			reached = "/"
		}
		names = append(strings.Split(target, "/"), names...)
	}
	return nil
}

func rootsAlone(path string, info fs.FileInfo, crossSticky bool) error {
	if stat, ok := info.Sys().(*syscall.Stat_t); !ok || stat.Uid != 0 {
		return &UntrustedError{path, "is not owned by root; chown it to root"}
	}
	if crossSticky && info.IsDir() && info.Mode()&fs.ModeSticky != 0 {
		return nil
	}
	if info.Mode()&fs.ModeSymlink == 0 && info.Mode()&0o022 != 0 {
		return &UntrustedError{path, "is writable by others than root; chmod go-w it"}
	}
	return nil
}

package safefs

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"syscall"

	"golang.org/x/sys/unix"
)

// WriteFile replaces the file, keeping its owner and mode; a new one gets mode.
// It does not wait for the disk, so it is for files that a reboot ends.
func WriteFile(path string, data []byte, mode fs.FileMode) error {
	return write(path, data, mode, false)
}

// WriteFileDurable is WriteFile for a file that must outlast a power cut.
func WriteFileDurable(path string, data []byte, mode fs.FileMode) error {
	return write(path, data, mode, true)
}

func write(path string, data []byte, mode fs.FileMode, durable bool) error {
	dir, err := os.Open(filepath.Dir(path))
	if err != nil {
		return err
	}
	defer dir.Close()
	// The draft has a fixed name, so the next write reuses what a killed one left.
	draft, err := claimDraft(filepath.Join(dir.Name(), "."+filepath.Base(path)+".new"))
	if err != nil {
		return err
	}
	defer draft.Close()
	if err = fill(draft, path, data, mode); err == nil && durable {
		err = draft.Sync()
	}
	if err == nil {
		err = os.Rename(draft.Name(), path)
	}
	if err != nil {
		return errors.Join(fmt.Errorf("%s was left as it was: %w", path, err), os.Remove(draft.Name()))
	}
	if durable {
		return dir.Sync()
	}
	return nil
}

// claimDraft opens and locks the draft, waiting for any other writer of it.
func claimDraft(path string) (*os.File, error) {
	for {
		draft, err := os.OpenFile(path, os.O_WRONLY|os.O_CREATE|unix.O_NOFOLLOW, 0o600)
		if err != nil {
			return nil, err
		}
		if err := unix.Flock(int(draft.Fd()), unix.LOCK_EX); err != nil {
			return nil, errors.Join(&fs.PathError{Op: "lock", Path: path, Err: err}, draft.Close())
		}
		held, err := draft.Stat()
		if err != nil {
			return nil, errors.Join(err, draft.Close())
		}
		if named, err := os.Lstat(path); err == nil && os.SameFile(held, named) {
			return draft, nil
		}
		_ = draft.Close() // the writer before us has renamed it
	}
}

func fill(draft *os.File, path string, data []byte, mode fs.FileMode) error {
	if _, err := draft.Write(data); err != nil {
		return err
	}
	if err := draft.Truncate(int64(len(data))); err != nil {
		return err
	}
	if old, err := os.Stat(path); err == nil {
		mode = old.Mode().Perm()
		if owner, ok := old.Sys().(*syscall.Stat_t); ok && os.Geteuid() == 0 {
			if err := draft.Chown(int(owner.Uid), int(owner.Gid)); err != nil {
				return err
			}
		}
	}
	return draft.Chmod(mode)
}

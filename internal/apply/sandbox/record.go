package sandbox

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"accelgate/internal/sys/cgroup"

	"golang.org/x/sys/unix"
)

const recordSuffix = ".cgroup"

// killTimeout is long since a process that frees a GPU's memory can take seconds to die.
const killTimeout = time.Minute

// record notes the cgroup's path before it is made. The file stays locked while this process lives.
func (s *Sandbox) record() (*os.File, error) {
	file, err := os.OpenFile(filepath.Join(s.dir, s.Name+recordSuffix), os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o600)
	if err != nil {
		return nil, err
	}
	if err = unix.Flock(int(file.Fd()), unix.LOCK_EX); err == nil {
		_, err = file.WriteString(s.Cgroup)
	}
	if err != nil {
		return nil, errors.Join(err, file.Close(), os.Remove(file.Name()))
	}
	return file, nil
}

// recorded returns a record's cgroup. The name is checked since its processes are about to be killed.
func recorded(record string) (string, error) {
	text, err := os.ReadFile(record)
	if err != nil {
		return "", err
	}
	if filepath.Base(string(text)) != "accelgate-"+filepath.Base(scratchOf(record)) {
		return "", fmt.Errorf("%q names no sandbox's cgroup", record)
	}
	return string(text), nil
}

// sweep removes the empty and the unused sandboxes that no process looks after. One that resists waits for the next sweep.
func sweep(dir string) {
	entries, _ := os.ReadDir(dir)
	for _, entry := range entries {
		if !strings.HasSuffix(entry.Name(), recordSuffix) {
			continue
		}
		file, err := os.Open(filepath.Join(dir, entry.Name()))
		if err != nil {
			continue
		}
		if unix.Flock(int(file.Fd()), unix.LOCK_EX|unix.LOCK_NB) == nil {
			if _, err := os.Lstat(usedMark(file.Name())); errors.Is(err, fs.ErrNotExist) {
				_ = remove(file.Name()) // libcontainer's first process may wait for ever to become the keeper
			} else if group, err := recorded(file.Name()); err == nil && cgroup.RemoveAll(group) == nil {
				_ = forget(file.Name())
			}
		}
		_ = file.Close()
	}
}

// remove takes this process out of a sandbox, kills all others in it, and removes its cgroup and files.
func remove(record string) error {
	group, err := recorded(record)
	if err != nil {
		return err
	}
	if pids, _ := cgroup.Members(group); slices.Contains(pids, os.Getpid()) {
		if err := cgroup.Join(filepath.Dir(group), os.Getpid()); err != nil {
			return err
		}
	}
	// A process that has just left cgroup.procs can keep the cgroup busy for a moment longer.
	for deadline := time.Now().Add(killTimeout); ; time.Sleep(time.Millisecond) {
		if err := cgroup.KillAll(group, time.Until(deadline)); err != nil {
			return fmt.Errorf("the sandbox holds its devices until its last process ends: %w", err)
		}
		if err := cgroup.RemoveAll(group); err == nil {
			return forget(record)
		} else if time.Now().After(deadline) {
			return err
		}
	}
}

// scratchOf is the directory for a sandbox's loader cache and for libcontainer's state.
func scratchOf(record string) string { return strings.TrimSuffix(record, recordSuffix) }

// usedMark exists once a command may have started.
func usedMark(record string) string { return filepath.Join(scratchOf(record), "used") }

func forget(record string) error {
	if err := os.RemoveAll(scratchOf(record)); err != nil {
		return err
	}
	return os.RemoveAll(record)
}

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

const (
	stateSuffix = ".cgroup"
	// draftSuffix marks a state file that is not yet locked and written. Any sweep may remove it.
	draftSuffix = ".draft"
)

// killTimeout is long since a process that frees a GPU's memory can take seconds to die.
const killTimeout = time.Minute

// createStateFile writes down the cgroup's path before the cgroup is created, so that it can
// always be cleaned up. The file stays locked while this process lives.
func (s *Sandbox) createStateFile() (*os.File, error) {
	path := filepath.Join(s.dir, s.Name+stateSuffix)
	draft := path + draftSuffix
	for {
		fd, err := unix.Open(draft, unix.O_WRONLY|unix.O_CREAT|unix.O_EXCL|unix.O_CLOEXEC, 0o600)
		if err != nil {
			return nil, &fs.PathError{Op: "create", Path: draft, Err: err}
		}
		file := os.NewFile(uintptr(fd), path)
		if err = unix.Flock(fd, unix.LOCK_EX|unix.LOCK_NB); err == nil {
			_, err = file.WriteString(s.Cgroup)
		}
		if err == nil {
			err = os.Rename(draft, path)
		}
		if err == nil {
			return file, nil
		}
		_, _ = file.Close(), os.Remove(draft) // the failure to report is the first
		if !errors.Is(err, fs.ErrNotExist) {
			return nil, err
		}
	}
}

// cgroupOf reads a state file. It checks the name, because the cgroup's processes are about to be killed.
func cgroupOf(stateFile string) (string, error) {
	text, err := os.ReadFile(stateFile)
	if err != nil {
		return "", err
	}
	if filepath.Base(string(text)) != "accelgate-"+filepath.Base(scratchOf(stateFile)) {
		return "", fmt.Errorf("%q names no sandbox's cgroup", stateFile)
	}
	return string(text), nil
}

// sweep removes abandoned sandboxes, whose state files are not locked, if they are empty or never
// ran a command. One that cannot be removed is left for the next sweep.
func sweep(dir string) {
	entries, _ := os.ReadDir(dir)
	for _, entry := range entries {
		if strings.HasSuffix(entry.Name(), draftSuffix) {
			_ = os.Remove(filepath.Join(dir, entry.Name())) // a creator that still lives makes it again
		}
		if !strings.HasSuffix(entry.Name(), stateSuffix) {
			continue
		}
		// An empty file is from a run of the first release, which may be about to lock it.
		if info, err := entry.Info(); err != nil || info.Size() == 0 {
			continue
		}
		file, err := os.Open(filepath.Join(dir, entry.Name()))
		if err != nil {
			continue
		}
		if unix.Flock(int(file.Fd()), unix.LOCK_EX|unix.LOCK_NB) == nil {
			_, unused := os.Lstat(usedMark(file.Name()))
			switch group, err := cgroupOf(file.Name()); {
			case err != nil:
			case errors.Is(unused, fs.ErrNotExist):
				_ = remove(file.Name(), group) // libcontainer's init process may be waiting forever for its dead parent
			case cgroup.RemoveAll(group) == nil:
				_ = removeFiles(file.Name())
			}
		}
		_ = file.Close()
	}
}

// remove takes this process out of a sandbox, kills all others in it, and removes its cgroup and files.
func remove(stateFile, group string) error {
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
			return removeFiles(stateFile)
		} else if time.Now().After(deadline) {
			return err
		}
	}
}

// scratchOf is the directory for a sandbox's loader cache and for libcontainer's state.
func scratchOf(stateFile string) string { return strings.TrimSuffix(stateFile, stateSuffix) }

// usedMark exists once a command may have started.
func usedMark(stateFile string) string { return filepath.Join(scratchOf(stateFile), "used") }

func removeFiles(stateFile string) error {
	if err := os.RemoveAll(scratchOf(stateFile)); err != nil {
		return err
	}
	return os.RemoveAll(stateFile)
}

package confine

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"time"

	"golang.org/x/sys/unix"

	"accelgate/executor/internal/job"
	"accelgate/internal/sys/safefs"
)

// lockTimeout is long, because the lock's holder may be waiting for a killed job to leave its driver.
const lockTimeout = 2 * time.Minute

// store is the locked directory of job states, with one file for each container.
type store struct {
	n   *job.Node
	dir *safefs.Dir
}

func storePath(n *job.Node) string { return filepath.Join(n.Config.StateDir, "yarn") }

// withStore does work while no other executor can.
func withStore(n *job.Node, work func(store) error) error {
	dir, err := safefs.MakeDirs(storePath(n), 0o755)
	if err != nil {
		return fmt.Errorf("state_dir: %w", err)
	}
	defer dir.Close()
	if stat, err := dir.Stat(); err != nil || stat.Uid != 0 || stat.Mode&0o022 != 0 {
		return errors.Join(fmt.Errorf("%q must be owned by root and not writable by group or others; remove it", dir.Path()), err)
	}
	// No other user can open the lock file, so none can hold the lock.
	lock, err := dir.OpenFile("lock", unix.O_RDWR|unix.O_CREAT, 0o600)
	if err != nil {
		return fmt.Errorf("state_dir: %w", err)
	}
	defer lock.Close()
	if err := safefs.Lock(lock, lockTimeout); err != nil {
		return err
	}
	return work(store{n, dir})
}

// stored takes no lock and makes no directory, so a node that isolates no device needs no state_dir.
func stored(n *job.Node, name string) bool {
	_, err := os.Lstat(filepath.Join(storePath(n), name))
	return err == nil || modulesOn(n) && !errors.Is(err, fs.ErrNotExist)
}

func modulesOn(n *job.Node) bool {
	return n.Policy.GPU.Enabled || n.Policy.FPGA.Enabled || n.Policy.Devices.Enabled
}

// read leaves value as it is when there is no such file.
func read[T jobState | Seen](s store, name string, value *T) error {
	file, err := s.dir.OpenFile(name, unix.O_RDONLY, 0)
	if errors.Is(err, fs.ErrNotExist) {
		return nil
	} else if err != nil {
		return err
	}
	defer file.Close()
	text, err := io.ReadAll(file)
	if err == nil {
		err = json.Unmarshal(text, value)
	}
	if err != nil {
		return fmt.Errorf("%q is damaged: %w; remove it", file.Name(), err)
	}
	return nil
}

func write[T jobState | Seen](s store, name string, value *T) error {
	text, err := json.Marshal(value)
	if err != nil {
		return err
	}
	return s.dir.Put(name, 0o600, bytes.NewReader(text))
}

// find returns nil for a container with no state.
func (s store) find(container string) (*jobState, error) {
	var state jobState
	if err := read(s, container, &state); err != nil || state.Container == "" {
		return nil, err
	}
	return &state, nil
}

func (s store) save(state *jobState) error { return write(s, state.Container, state) }

func (s store) remove(name string) error {
	if err := unix.Unlinkat(s.dir.Fd(), name, 0); err != nil && !errors.Is(err, unix.ENOENT) {
		return &fs.PathError{Op: "remove", Path: filepath.Join(s.dir.Path(), name), Err: err}
	}
	return nil
}

// others returns the state of every container but one.
func (s store) others(container string) ([]*jobState, error) {
	names, err := s.dir.Names()
	if err != nil {
		return nil, err
	}
	var states []*jobState
	for _, name := range names {
		if name == container || job.CheckContainerID(name) != nil {
			continue
		}
		state, err := s.find(name)
		if err != nil {
			return nil, err
		}
		if state != nil {
			states = append(states, state)
		}
	}
	return states, nil
}

package isolation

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

	"accelgate/devices"
	"accelgate/executor/internal/job"
	"accelgate/internal/sys/cgroup"
	"accelgate/internal/sys/safefs"
)

// record carries a container's devices from one call of the executor to the next.
type record struct {
	Container string
	// Offers, Allowed and Denied are from the module calls.
	Offers  []offer
	Allowed []number
	Denied  []number

	// Executor is the pid of the launch, and 0 before it.
	Executor int
	// Leader is the pid of a plain job's first process.
	Leader int
	// Vacated is when the cgroup was removed for a second plugin to make; see twoplugins.go.
	Vacated moment
	// Cgroup is where the rules are.
	Cgroup  string
	PidFile string
	FPGAs   []string
	Ended   moment
	// Freed is 0 while a witness waits to tell it; see freed.go.
	Freed moment
}

// offer is one call of --module-gpu or --module-fpga.
type offer struct {
	Kind     devices.Kind
	Excluded []int
	// The rest serves to tell a job's FPGAs from others'; see fpga.go.
	Left         []string
	Made, Called moment
}

// moment is in nanoseconds since 1970.
type moment int64

func now() moment { return moment(time.Now().UnixNano()) }

func (m moment) age() time.Duration { return time.Duration(now() - m).Abs() }

func (r *record) launched() bool { return r.Executor != 0 }

// gone is false also of a pid that was reused, which only delays the tidying up.
func gone(pid int) bool { return errors.Is(unix.Kill(pid, 0), unix.ESRCH) }

// orphaned is true of a plain job that has ended with no executor to finish it.
func (r *record) orphaned() bool {
	return r.Leader != 0 && r.Ended == 0 && gone(r.Executor) && gone(r.Leader)
}

// running outlasts an executor that was killed. In doubt it is true.
func (r *record) running() bool {
	if !r.launched() || r.Ended != 0 {
		return false
	}
	if !gone(r.Executor) {
		return true
	}
	return cgroup.Populated(r.Cgroup)
}

// lockTimeout is long, since a holder may be waiting for a killed job to leave its driver.
const lockTimeout = 2 * time.Minute

// store is the locked directory of records, one file a container.
type store struct{ dir *safefs.Dir }

func storePath(n *job.Node) string { return filepath.Join(n.Config.StateDir, "yarn") }

// withStore does work while no other executor can.
func withStore(n *job.Node, work func(store) error) error {
	dir, err := safefs.MakeDirs(storePath(n), 0o755)
	if err != nil {
		return fmt.Errorf("state_dir: %w", err)
	}
	defer dir.Close()
	if stat, err := dir.Stat(); err != nil || stat.Uid != 0 || stat.Mode&0o022 != 0 {
		return errors.Join(fmt.Errorf("%q must be root's, and writable by no one else; remove it", dir.Path()), err)
	}
	// No other user can open the lock, so none can hold it.
	lock, err := dir.OpenFile("lock", unix.O_RDWR|unix.O_CREAT, 0o600)
	if err != nil {
		return fmt.Errorf("state_dir: %w", err)
	}
	defer lock.Close()
	if err := safefs.Lock(lock, lockTimeout); err != nil {
		return err
	}
	return work(store{dir})
}

// read leaves value as it is when there is no such file.
func read[T record | named](s store, name string, value *T) error {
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

func write[T record | named](s store, name string, value *T) error {
	text, err := json.Marshal(value)
	if err != nil {
		return err
	}
	return s.dir.Put(name, 0o600, bytes.NewReader(text))
}

// find returns nil for a container with no record.
func (s store) find(container string) (*record, error) {
	var r record
	if err := read(s, container, &r); err != nil || r.Container == "" {
		return nil, err
	}
	return &r, nil
}

func (s store) save(r *record) error { return write(s, r.Container, r) }

func (s store) remove(name string) error {
	if err := unix.Unlinkat(s.dir.Fd(), name, 0); err != nil && !errors.Is(err, unix.ENOENT) {
		return &fs.PathError{Op: "remove", Path: filepath.Join(s.dir.Path(), name), Err: err}
	}
	return nil
}

// others returns every record but one container's.
func (s store) others(container string) ([]*record, error) {
	names, err := s.dir.Names()
	if err != nil {
		return nil, err
	}
	var records []*record
	for _, name := range names {
		if name == container || job.CheckContainerID(name) != nil {
			continue
		}
		r, err := s.find(name)
		if err != nil {
			return nil, err
		}
		if r != nil {
			records = append(records, r)
		}
	}
	return records, nil
}

// hasRecord takes no lock and makes no directory, so a node without device modules needs no state_dir.
func hasRecord(n *job.Node, container string) bool {
	_, err := os.Lstat(filepath.Join(storePath(n), container))
	return modulesOn(n) && !errors.Is(err, fs.ErrNotExist)
}

func modulesOn(n *job.Node) bool {
	return n.Policy.GPU.Enabled || n.Policy.FPGA.Enabled || n.Policy.Devices.Enabled
}

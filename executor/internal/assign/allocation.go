package assign

import (
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"

	"golang.org/x/sys/unix"

	"accelgate/executor/internal/job"
	"accelgate/internal/sys/safefs"
	"accelgate/internal/text/textfile"
)

const (
	// allocationFile is written beside the launch script by AccelgateContainerExecutor, for each launch.
	allocationFile     = "accelgate-devices.json"
	allocationVersion  = 1
	maxAllocationBytes = 1 << 20
	// MaxListedDevices bounds each list of devices that the NodeManager passes.
	MaxListedDevices = 4096
)

// An allocation is the NodeManager's own record of one container's devices.
type allocation struct {
	Version   int    `json:"version"`
	Container string `json:"container"`
	// Managed is every device that the NodeManager's plugins schedule.
	Managed []yarnDevice `json:"managed"`
	// Devices is exactly the container's, and may be empty.
	Devices []yarnDevice `json:"devices"`
}

// The allocators of the NodeManager.
const (
	gpuPlugin    = "gpu-plugin"
	fpgaPlugin   = "fpga-plugin"
	devicePlugin = "device-plugin"
)

// A yarnDevice is a device as its allocator knows it. The GPU plugin knows no major, and
// a device plugin may leave out the numbers, the path or both.
type yarnDevice struct {
	Resource string `json:"resource"`
	Source   string `json:"source"`
	Major    *int   `json:"major,omitempty"`
	Minor    *int   `json:"minor,omitempty"`
	Path     string `json:"path,omitempty"`
}

func (d yarnDevice) String() string {
	switch {
	case d.Path != "":
		return fmt.Sprintf("the %.80q device %.200q", d.Resource, d.Path)
	case d.Minor != nil:
		return fmt.Sprintf("the %.80q device with minor %d", d.Resource, *d.Minor)
	}
	return fmt.Sprintf("a %.80q device", d.Resource)
}

// takeAllocation returns nil if the NodeManager wrote no allocation file. It removes the file, so that
// a NodeManager which is killed, and restarted without the Java class, does not leave it for a relaunch.
func takeAllocation(n *job.Node, j *job.Job) (*allocation, error) {
	path := filepath.Join(filepath.Dir(j.Script), allocationFile)
	if _, err := os.Lstat(path); errors.Is(err, fs.ErrNotExist) {
		return nil, nil
	}
	var text []byte
	err := n.Manager.As(func() (err error) {
		text, err = takePrivateFile(filepath.Dir(path), j, n.Manager.UID)
		return err
	})
	if errors.Is(err, fs.ErrNotExist) { // root could not look, as on NFS
		return nil, nil
	}
	var a *allocation
	if err == nil {
		a, err = parseAllocation(text, j.Container)
	}
	if err != nil {
		return nil, fmt.Errorf("the NodeManager's list of this job's devices, %q: %w", path, err)
	}
	return a, nil
}

// takePrivateFile reads and removes the allocation file, if only the NodeManager can have written it.
func takePrivateFile(unsafeDir string, j *job.Job, owner int) ([]byte, error) {
	private := filepath.Dir(filepath.Dir(unsafeDir))
	if filepath.Base(private) != "nmPrivate" || filepath.Join(private, j.App, j.Container) != unsafeDir {
		if _, err := os.Lstat(filepath.Join(unsafeDir, allocationFile)); err != nil {
			return nil, err
		}
		return nil, fmt.Errorf("it is not in nmPrivate/%s/%s; remove it", j.App, j.Container)
	}
	// Below a directory that others cannot enter, modes do not matter, and they depend on the NodeManager's umask.
	closed := false
	check := func(fd int, name string) error {
		var stat unix.Stat_t
		if err := unix.Fstat(fd, &stat); err != nil {
			return err
		}
		if int(stat.Uid) != owner || !closed && stat.Mode&0o022 != 0 {
			return fmt.Errorf("%q must be owned by the NodeManager (uid %d) and not writable by group or others", name, owner)
		}
		closed = closed || stat.Mode&0o077 == 0
		return nil
	}
	dir, err := safefs.OpenDir(private)
	if err != nil {
		return nil, err
	}
	defer dir.Close()
	untrusted := check(dir.Fd(), dir.Path())
	for _, name := range []string{j.App, j.Container} {
		if dir, err = dir.Enter(name); err != nil {
			return nil, err
		}
		defer dir.Close()
		untrusted = errors.Join(untrusted, check(dir.Fd(), dir.Path()))
	}
	file, err := dir.OpenFile(allocationFile, unix.O_RDONLY, 0)
	if err != nil {
		return nil, err
	}
	defer file.Close()
	if err := errors.Join(untrusted, check(int(file.Fd()), allocationFile)); err != nil {
		return nil, err
	}
	text, err := textfile.ReadAll(file, "it", maxAllocationBytes)
	if removeErr := unix.Unlinkat(dir.Fd(), allocationFile, 0); removeErr != nil && !errors.Is(removeErr, unix.ENOENT) {
		return nil, os.NewSyscallError("unlink", removeErr)
	}
	return text, err
}

func parseAllocation(text []byte, container string) (*allocation, error) {
	const mismatch = "use the accelgate-yarn.jar that came with this executor"
	var a allocation
	if err := json.Unmarshal(text, &a); err != nil {
		return nil, fmt.Errorf("it is malformed: %w; %s", err, mismatch)
	}
	switch {
	case a.Version != allocationVersion:
		return nil, fmt.Errorf("it has version %d, and this executor reads %d; %s", a.Version, allocationVersion, mismatch)
	case a.Container != container:
		return nil, fmt.Errorf("it is for the container %.100q; remove it", a.Container)
	case a.Managed == nil || a.Devices == nil:
		return nil, fmt.Errorf("it lacks the list \"managed\" or \"devices\"; %s", mismatch)
	case max(len(a.Managed), len(a.Devices)) > MaxListedDevices:
		return nil, fmt.Errorf("it lists more than the limit of %d devices", MaxListedDevices)
	}
	for _, device := range slices.Concat(a.Managed, a.Devices) {
		if err := device.check(); err != nil {
			return nil, fmt.Errorf("%s %w; %s", device, err, mismatch)
		}
	}
	return &a, nil
}

func (d yarnDevice) check() error {
	outside := func(number *int, bits int) bool { return number != nil && (*number < 0 || *number >= 1<<bits) }
	switch {
	case d.Source != gpuPlugin && d.Source != fpgaPlugin && d.Source != devicePlugin:
		return fmt.Errorf("has the unknown source %.40q", d.Source)
	case d.Source != devicePlugin && d.Minor == nil:
		return errors.New("has no minor number")
	case outside(d.Major, MajorBits) || outside(d.Minor, MinorBits):
		return errors.New("has a number that no device can have")
	}
	return nil
}

package runc

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"time"

	"golang.org/x/sys/unix"

	"accelgate/executor/internal/binds"
	"accelgate/internal/sys/proc"
	"accelgate/internal/sys/tool"
)

const (
	rootfsName  = "rootfs"
	layersName  = "layers"
	runcTimeout = time.Minute
	// cleanupTimeout is how long runc gets to clean up after a create that timed out.
	cleanupTimeout = 10 * time.Second
)

// bundle is a tmpfs that holds a container's config.json, overlay and pinned mounts.
// Its executor keeps it locked, so an unlocked one has outlived a crash.
type bundle struct {
	store     store
	container string
}

func (b bundle) dir() string             { return filepath.Join(b.store.bundles(), b.container) }
func (b bundle) path(name string) string { return filepath.Join(b.dir(), name) }

// prepare makes the bundle and its root filesystem. Closing the lock leaves both to the next reap.
func (b bundle) prepare(images []*os.File) (tmpfs *binds.Tmpfs, lock *os.File, err error) {
	err = b.store.locked(func() error {
		if gone, err := b.removeIfAbandoned(); err != nil {
			return err
		} else if !gone {
			return fmt.Errorf("%s %w", b.container, binds.ErrRunning)
		}
		if tmpfs, err = binds.MountTmpfs(b.dir()); err != nil {
			return err
		}
		if lock, err = b.tryLock(); err != nil {
			return err
		}
		return b.mountRoot(images)
	})
	return tmpfs, lock, err
}

// tryLock locks the bundle, unless another executor has locked it.
func (b bundle) tryLock() (*os.File, error) {
	dir, err := os.Open(b.dir())
	if err != nil {
		return nil, err
	}
	if err := unix.Flock(int(dir.Fd()), unix.LOCK_EX|unix.LOCK_NB); err != nil {
		return nil, errors.Join(&fs.PathError{Op: "lock", Path: b.dir(), Err: err}, dir.Close())
	}
	return dir, nil
}

func (b bundle) mountRoot(images []*os.File) error {
	var names []string
	for _, image := range slices.Backward(images) { // an overlay lists its top first
		name, err := b.store.mountLayer(image)
		if err != nil {
			return err
		}
		if !slices.Contains(names, name) { // overlayfs refuses a repeated layer, and the higher copy hides the lower anyway
			names = append(names, name)
		}
	}
	if err := os.WriteFile(b.path(layersName), []byte(strings.Join(names, "\n")), 0o600); err != nil {
		return err
	}
	for _, name := range []string{"upper", "work", rootfsName} {
		if err := os.Mkdir(b.path(name), 0o755); err != nil {
			return err
		}
	}
	// Relative names keep the options short, and free of whatever run-root's path holds.
	if err := os.Chdir(b.store.layers()); err != nil {
		return err
	}
	own, err := filepath.Rel(b.store.layers(), b.dir())
	if err != nil {
		return err
	}
	options := fmt.Sprintf("lowerdir=%s,upperdir=%s/upper,workdir=%[2]s/work", strings.Join(names, ":"), own)
	if err := unix.Mount("overlay", b.path(rootfsName), "overlay", unix.MS_NOSUID|unix.MS_NODEV, options); err != nil {
		return fmt.Errorf("mount the overlay: %w; load the overlay module", err)
	}
	return os.Chdir("/")
}

// layerNames is empty for a bundle that is gone or half made.
func (b bundle) layerNames() ([]string, error) {
	names, err := os.ReadFile(b.path(layersName))
	if errors.Is(err, fs.ErrNotExist) {
		return nil, nil
	}
	return strings.Fields(string(names)), err
}

// removeIfAbandoned removes the bundle once its executor has unlocked it and its job has ended.
// Both are checked because a job outlives an executor that is killed.
func (b bundle) removeIfAbandoned() (gone bool, err error) {
	lock, err := b.tryLock()
	switch {
	case errors.Is(err, fs.ErrNotExist):
		return true, nil
	case errors.Is(err, unix.EWOULDBLOCK):
		return false, nil
	case err != nil:
		return false, err
	}
	defer lock.Close()
	if b.knownToRunc() {
		_, _ = b.call("delete") // runc refuses while the job runs
	}
	if b.knownToRunc() {
		return false, nil
	}
	return true, binds.RemoveTmpfs(b.dir())
}

func (b bundle) knownToRunc() bool {
	_, err := os.Lstat(filepath.Join(b.store.state(), b.container))
	return err == nil
}

func (b bundle) arguments(args ...string) []string {
	return slices.Concat([]string{"--root", b.store.state()}, args, []string{b.container})
}

func (b bundle) call(args ...string) ([]byte, error) {
	ctx, cancel := context.WithTimeout(context.Background(), runcTimeout)
	defer cancel()
	return tool.Output(ctx, b.store.binary, b.arguments(args...)...)
}

// create makes the container's first process, which waits for start, and returns its pid.
func (b bundle) create(output *os.File) (pid int, err error) {
	// The process becomes our child when runc ends, so that we can read its exit code.
	if err := unix.Prctl(unix.PR_SET_CHILD_SUBREAPER, 1, 0, 0, 0); err != nil {
		return 0, os.NewSyscallError("prctl", err)
	}
	ctx, cancel := context.WithTimeout(context.Background(), runcTimeout)
	defer cancel()
	command := exec.CommandContext(ctx, b.store.binary, b.arguments("create", "--bundle", b.dir(), "--pid-file", b.path("pid"))...)
	command.Env, command.Dir, command.SysProcAttr = tool.Env(), "/", &syscall.SysProcAttr{Setsid: true}
	command.Stdout, command.Stderr = output, output
	// The first process is what hangs, and it is in a session of its own. Once it is dead, runc removes its cgroup and exits.
	command.Cancel, command.WaitDelay = func() error { return killChildren(command.Process.Pid) }, cleanupTimeout
	if err := command.Run(); ctx.Err() != nil {
		return 0, fmt.Errorf("%s create timed out after %s; check that the container's /etc/passwd and /etc/group are regular files",
			b.store.binary, runcTimeout)
	} else if err != nil {
		return 0, fmt.Errorf("%s create: %w", b.store.binary, err)
	}
	text, err := os.ReadFile(b.path("pid"))
	if err == nil {
		_, err = fmt.Sscan(string(text), &pid)
	}
	return pid, err
}

func killChildren(parent int) error {
	entries, err := os.ReadDir("/proc")
	for _, entry := range entries {
		pid, _ := strconv.Atoi(entry.Name()) // 0 for what is no process, and that has no stat file
		if stat, err := proc.ReadStat(pid); err == nil && stat.Parent == parent {
			_ = unix.Kill(pid, unix.SIGKILL) // it may just have ended
		}
	}
	return err
}

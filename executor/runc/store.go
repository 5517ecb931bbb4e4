package runc

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"golang.org/x/sys/unix"

	"accelgate/config"
	"accelgate/executor/internal/binds"
	"accelgate/internal/sys/safefs"
)

const (
	usedSuffix = ".used"
	// lockTimeout is long, since a holder may be waiting for runc.
	lockTimeout = 5 * runcTimeout
)

// store is runc.run-root: the mounted layers, which containers share, a bundle for each container, and runc's own state.
type store struct {
	root   string
	binary string
}

func (s store) layers() string  { return filepath.Join(s.root, "layers") }
func (s store) bundles() string { return filepath.Join(s.root, "bundles") }
func (s store) state() string   { return filepath.Join(s.root, "state") }

func openStore(policy config.ExecutorRunc) (store, error) {
	if err := safefs.CheckTrusted(policy.Binary); err != nil {
		return store{}, fmt.Errorf("runc.binary (TOML: executor.runc.binary): %w", err)
	}
	s := store{root: filepath.Clean(policy.RunRoot), binary: policy.Binary}
	for _, dir := range []string{s.root, s.layers(), s.bundles()} {
		if err := binds.MakeTrustedDir(dir); err != nil {
			return store{}, fmt.Errorf("runc.run-root (TOML: executor.runc.run_root): %w", err)
		}
	}
	return s, nil
}

// locked runs change while no other executor mounts or unmounts anything in the store.
func (s store) locked(change func() error) error {
	lock, err := safefs.LockPath(filepath.Join(s.root, "lock"), lockTimeout)
	if err != nil {
		return err
	}
	defer lock.Close()
	return change()
}

// reap removes the bundles of containers that have ended, then unmounts unused layers,
// the longest unused first, until no more than keep layers are mounted.
func (s store) reap(keep int) error {
	return s.locked(func() error {
		bundles, err := os.ReadDir(s.bundles())
		if err != nil {
			return err
		}
		var errs []error
		var inUse []string
		for _, entry := range bundles {
			b := bundle{store: s, container: entry.Name()}
			_, err := b.removeIfAbandoned()
			errs = append(errs, err)
			names, err := b.layerNames()
			if err != nil {
				return err
			}
			inUse = append(inUse, names...)
		}
		return errors.Join(append(errs, s.unmountLayers(inUse, keep))...)
	})
}

func (s store) unmountLayers(inUse []string, keep int) error {
	entries, err := os.ReadDir(s.layers())
	if err != nil {
		return err
	}
	var names []string
	lastUse := map[string]time.Time{}
	for _, entry := range entries {
		if entry.IsDir() {
			names = append(names, entry.Name())
		} else if info, err := entry.Info(); err == nil {
			lastUse[strings.TrimSuffix(entry.Name(), usedSuffix)] = info.ModTime()
		}
	}
	slices.SortFunc(names, func(a, b string) int { return lastUse[a].Compare(lastUse[b]) })
	mounted := len(names)
	for _, name := range names {
		if mounted <= keep || slices.Contains(inUse, name) {
			continue
		}
		dir := filepath.Join(s.layers(), name)
		if err := errors.Join(removeMount(dir), os.RemoveAll(dir+usedSuffix)); err != nil {
			return err
		}
		mounted--
	}
	return nil
}

// removeMount unmounts and removes a mount point, either of which may be gone already.
func removeMount(dir string) error {
	err := unix.Unmount(dir, unix.MNT_DETACH)
	if err == nil || errors.Is(err, unix.EINVAL) {
		err = unix.Rmdir(dir)
	}
	if err != nil && !errors.Is(err, unix.ENOENT) {
		return &fs.PathError{Op: "unmount", Path: dir, Err: err}
	}
	return nil
}

package kubernetes

import (
	"context"
	"log/slog"
	"os"
	"path/filepath"
	"time"

	"golang.org/x/sys/unix"
	"k8s.io/apimachinery/pkg/api/equality"
	"k8s.io/dynamic-resource-allocation/kubeletplugin"
	"k8s.io/dynamic-resource-allocation/resourceslice"

	"accelgate/config"
)

const (
	// No file changes when a device's node goes, or a holder is killed, so the driver also looks this often.
	lookInterval  = time.Second
	sweepInterval = 15 * time.Second
	// Changes that come faster than this are published together.
	settleTime = 20 * time.Millisecond
)

// publishUntilDone keeps the node's ResourceSlices up to date. While the config or the ledger cannot be read, it offers nothing.
func (d *driver) publishUntilDone(ctx context.Context, helper *kubeletplugin.Helper) error {
	changes, err := newWatcher()
	if err != nil {
		return err
	}
	defer changes.file.Close()
	look, sweep := time.NewTicker(lookInterval), time.NewTicker(sweepInterval)
	defer look.Stop()
	defer sweep.Stop()
	var published []resourceslice.Slice
	for problem := ""; ; {
		current, err := d.currentSlices(changes)
		if err != nil {
			if current = []resourceslice.Slice{{}}; err.Error() != problem {
				slog.Error("no device is offered", "cause", err)
			}
			problem = err.Error()
		}
		if !equality.Semantic.DeepEqual(current, published) {
			pools := map[string]resourceslice.Pool{d.node: {Slices: current}}
			if err := helper.PublishResources(ctx, resourceslice.DriverResources{Pools: pools}); err != nil {
				return err
			}
			published, problem = current, ""
		}
		select {
		case <-ctx.Done():
			return nil
		case <-sweep.C:
			d.releaseVanished(ctx)
		case <-look.C:
		case <-changes.changed:
			time.Sleep(settleTime)
		}
	}
}

func (d *driver) currentSlices(changes watcher) ([]resourceslice.Slice, error) {
	cfg, inv, err := d.load()
	if err != nil {
		return nil, err
	}
	changes.watch(cfg)
	return slicesOf(cfg, inv)
}

// watcher tells when the ledger, the drains or the config are replaced.
type watcher struct {
	fd      int
	file    *os.File
	changed chan struct{}
}

func newWatcher() (watcher, error) {
	fd, err := unix.InotifyInit1(unix.IN_CLOEXEC | unix.IN_NONBLOCK)
	if err != nil {
		return watcher{}, os.NewSyscallError("inotify_init1", err)
	}
	w := watcher{fd, os.NewFile(uintptr(fd), "inotify"), make(chan struct{}, 1)}
	go func() {
		for events := make([]byte, 4096); ; {
			if _, err := w.file.Read(events); err != nil {
				return
			}
			select {
			case w.changed <- struct{}{}:
			default:
			}
		}
	}()
	return w, nil
}

// watch is called at each look, since a directory may appear, or be replaced, at any time.
func (w watcher) watch(cfg *config.Config) {
	for _, dir := range []string{cfg.StateDir, cfg.DataDir, filepath.Dir(cfg.Path())} {
		_, _ = unix.InotifyAddWatch(w.fd, dir, unix.IN_MOVE) // lookInterval covers one that cannot be watched
	}
}

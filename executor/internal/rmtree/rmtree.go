// Package rmtree empties a directory of any width and depth, on several cores. It cannot be led out of
// that directory: it follows no link, enters no mount point and never opens "..".
//
// Depth is handled in passes. A directory maxDepth levels down is not entered but renamed into the top
// directory, and the next pass finds it there. A chain of 60 directories thus takes three passes.
package rmtree

import (
	"errors"
	"fmt"
	"io"
	"math/rand/v2"
	"os"
	"strconv"
	"sync"
	"sync/atomic"

	"golang.org/x/sys/unix"

	"accelgate/internal/sys/safefs"
)

const (
	// A worker keeps one descriptor open for each level, so these two limits bound descriptors and memory.
	workers  = 8
	maxDepth = 24

	namesPerBatch = 256
)

type remover struct {
	top      int
	slots    chan struct{} // one entry for each busy worker
	movedUp  atomic.Bool   // another pass is needed
	firstErr atomic.Pointer[error]
}

// Empty removes everything that it can below the directory name in parent, and returns the first failure.
// Run it with the owner's rights, not root's.
func Empty(parent int, name string) error {
	for {
		top, err := openAccessible(parent, name)
		if err != nil {
			return err
		}
		if onOtherMount(parent, int(top.Fd())) {
			return errors.Join(fmt.Errorf("%q is a mount point: %w; unmount it first", name, unix.EBUSY), top.Close())
		}
		r := &remover{top: int(top.Fd()), slots: make(chan struct{}, workers)}
		r.empty(top, 0)
		if r.movedUp.Load() {
			continue
		}
		if first := r.firstErr.Load(); first != nil {
			return *first
		}
		return nil
	}
}

// onOtherMount asks rename(2), which reports EXDEV for two mounts before it refuses to rename ".".
// Device numbers would miss a bind mount, and statx gives mount ids only since Linux 5.8.
func onOtherMount(a, b int) bool { return errors.Is(unix.Renameat(a, ".", b, "."), unix.EXDEV) }

// empty closes dir when all work on it is done.
func (r *remover) empty(dir *os.File, depth int) {
	var busy sync.WaitGroup
	fd := int(dir.Fd())
	for {
		names, err := dir.Readdirnames(namesPerBatch)
		if err != nil {
			r.note("read", dir.Name(), err)
			break
		}
		if len(names) < namesPerBatch {
			r.removeEach(&busy, fd, names, depth)
		} else {
			r.share(&busy, func() { r.removeEach(&busy, fd, names, depth) })
		}
	}
	busy.Wait()
	r.note("close", dir.Name(), dir.Close())
}

// share gives work to another core if a worker is free, and otherwise does it here.
func (r *remover) share(busy *sync.WaitGroup, work func()) {
	select {
	case r.slots <- struct{}{}:
		busy.Go(func() {
			work()
			<-r.slots
		})
	default:
		work()
	}
}

func (r *remover) removeEach(busy *sync.WaitGroup, dir int, names []string, depth int) {
	for _, name := range names {
		err := unix.Unlinkat(dir, name, 0)
		switch {
		case !errors.Is(err, unix.EISDIR):
			r.note("remove", name, err)
		case len(names) == 1:
			r.removeDirectory(dir, name, depth+1)
		default:
			r.share(busy, func() { r.removeDirectory(dir, name, depth+1) })
		}
	}
}

func (r *remover) removeDirectory(parent int, name string, depth int) {
	// A mount point gives EBUSY here, so it is never entered.
	if err := unix.Unlinkat(parent, name, unix.AT_REMOVEDIR); !errors.Is(err, unix.ENOTEMPTY) && !errors.Is(err, unix.EEXIST) {
		r.note("remove", name, err)
		return
	}
	dir, err := openAccessible(parent, name)
	if err != nil {
		r.note("enter", name, err)
		return
	}
	if depth < maxDepth {
		r.empty(dir, depth)
		r.note("remove", name, unix.Unlinkat(parent, name, unix.AT_REMOVEDIR))
		return
	}
	r.note("close", name, dir.Close())
	unused := ".deleting-" + strconv.FormatUint(rand.Uint64(), 36) //nolint:gosec // need not be secret
	err = unix.Renameat(parent, name, r.top, unused)
	if err == nil {
		r.movedUp.Store(true)
	}
	r.note("move up", name, err)
}

func (r *remover) note(op, name string, err error) {
	if err != nil && !errors.Is(err, unix.ENOENT) && !errors.Is(err, io.EOF) {
		failure := fmt.Errorf("%s %q: %w", op, name, err)
		r.firstErr.CompareAndSwap(nil, &failure)
	}
}

// openAccessible opens a directory, and restores its owner's permissions if any were removed.
func openAccessible(parent int, name string) (*os.File, error) {
	const flags = unix.O_DIRECTORY | unix.O_CLOEXEC
	handle, err := unix.Openat(parent, name, flags|unix.O_PATH|unix.O_NOFOLLOW, 0)
	if err != nil {
		return nil, err
	}
	defer unix.Close(handle)
	var stat unix.Stat_t
	if err := unix.Fstat(handle, &stat); err != nil {
		return nil, err
	}
	if stat.Mode&unix.S_IRWXU != unix.S_IRWXU {
		// Use the descriptor, because chmod by name follows a link. If this fails, the next step reports it.
		_ = unix.Chmod(safefs.FDPath(handle), unix.S_IRWXU)
	}
	fd, err := unix.Openat(handle, ".", flags|unix.O_RDONLY, 0)
	if err != nil {
		return nil, err
	}
	return os.NewFile(uintptr(fd), name), nil
}

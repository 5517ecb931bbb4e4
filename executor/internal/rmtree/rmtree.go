// Package rmtree empties a directory of any width and depth, on several cores, and never leaves it:
// it follows no link, enters no mount and never opens "..".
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

	"accelgate/internal/sys/safefs"

	"golang.org/x/sys/unix"
)

const (
	// A worker holds a descriptor a level, so these two bound descriptors and memory.
	workers  = 8
	maxDepth = 24

	namesPerBatch = 256
)

type remover struct {
	top    int
	idle   chan struct{}
	lifted atomic.Bool
	first  atomic.Pointer[error]
}

// Empty removes all that it can below the directory name in parent, and returns the first failure.
// Run it with the owner's rights, not root's.
func Empty(parent int, name string) error {
	for {
		top, err := openUnlocked(parent, name)
		if err != nil {
			return err
		}
		r := &remover{top: int(top.Fd()), idle: make(chan struct{}, workers)}
		r.empty(top, 0)
		if r.lifted.Load() {
			continue
		}
		if first := r.first.Load(); first != nil {
			return *first
		}
		return nil
	}
}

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

// share gives work to another core if a worker is free, and else does it here.
func (r *remover) share(busy *sync.WaitGroup, work func()) {
	select {
	case r.idle <- struct{}{}:
		busy.Go(func() {
			work()
			<-r.idle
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
	// A mount point answers EBUSY here, and so is never entered.
	if err := unix.Unlinkat(parent, name, unix.AT_REMOVEDIR); !errors.Is(err, unix.ENOTEMPTY) && !errors.Is(err, unix.EEXIST) {
		r.note("remove", name, err)
		return
	}
	dir, err := openUnlocked(parent, name)
	if err != nil {
		r.note("enter", name, err)
		return
	}
	if depth < maxDepth {
		r.empty(dir, depth)
		r.note("remove", name, unix.Unlinkat(parent, name, unix.AT_REMOVEDIR))
		return
	}
	// What lies deeper is lifted to the top for the next pass, so depth costs nothing to remember.
	r.note("close", name, dir.Close())
	err = unix.Renameat(parent, name, r.top, ".deleting-"+strconv.FormatUint(rand.Uint64(), 36)) //nolint:gosec // any unused name will do
	if err == nil {
		r.lifted.Store(true)
	}
	r.note("move up", name, err)
}

func (r *remover) note(op, name string, err error) {
	if err != nil && !errors.Is(err, unix.ENOENT) && !errors.Is(err, io.EOF) {
		failure := fmt.Errorf("%s %q: %w", op, name, err)
		r.first.CompareAndSwap(nil, &failure)
	}
}

// openUnlocked opens a directory, and gives its owner back any right to it that was taken away.
func openUnlocked(parent int, name string) (*os.File, error) {
	const flags = unix.O_DIRECTORY | unix.O_CLOEXEC
	held, err := unix.Openat(parent, name, flags|unix.O_PATH|unix.O_NOFOLLOW, 0)
	if err != nil {
		return nil, err
	}
	defer unix.Close(held)
	var stat unix.Stat_t
	if err := unix.Fstat(held, &stat); err != nil {
		return nil, err
	}
	if stat.Mode&unix.S_IRWXU != unix.S_IRWXU {
		// Through the descriptor, since chmod by name follows a link. If it fails, so does what needs it.
		_ = unix.Chmod(safefs.FDPath(held), unix.S_IRWXU)
	}
	fd, err := unix.Openat(held, ".", flags|unix.O_RDONLY, 0)
	if err != nil {
		return nil, err
	}
	return os.NewFile(uintptr(fd), name), nil
}

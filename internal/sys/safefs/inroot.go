package safefs

import (
	"errors"
	"io/fs"
	"os"

	pathrs "github.com/cyphar/filepath-securejoin/pathrs-lite"
	"golang.org/x/sys/unix"
)

// OpenInRoot returns a handle of a container's path. Links are followed as they would be inside, and never out of the root.
func OpenInRoot(root *os.File, unsafePath string) (*os.File, error) {
	// pathrs makes the same call, but then mounts a /proc of its own to name the result, which takes a millisecond.
	how := unix.OpenHow{Flags: unix.O_PATH | unix.O_CLOEXEC, Resolve: unix.RESOLVE_IN_ROOT | unix.RESOLVE_NO_MAGICLINKS}
	switch fd, err := unix.Openat2(int(root.Fd()), unsafePath, &how); {
	case err == nil:
		return os.NewFile(uintptr(fd), unsafePath), nil
	case errors.Is(err, unix.ENOENT):
		return nil, &fs.PathError{Op: "open", Path: unsafePath, Err: err}
	}
	return pathrs.OpenatInRoot(root, unsafePath) // it retries after a concurrent rename, and serves kernels before 5.6
}

// OpenBelow is OpenInRoot for a root that is given by its path.
func OpenBelow(rootPath, unsafePath string) (*os.File, error) {
	root, err := os.OpenFile(rootPath, unix.O_PATH|unix.O_DIRECTORY, 0)
	if err != nil {
		return nil, err
	}
	defer root.Close()
	return OpenInRoot(root, unsafePath)
}

package safefs

import (
	"errors"
	"fmt"
	"io"
	"math/rand/v2"
	"os"
	"strconv"

	"golang.org/x/sys/unix"
)

// TempPrefix begins the name of a file that Put has not finished.
const TempPrefix = ".draft-"

// OpenFile opens a regular file in the directory: no link, and no pipe or device that could block.
func (d *Dir) OpenFile(name string, flags int, mode uint32) (*os.File, error) {
	if err := CheckName(name); err != nil {
		return nil, err
	}
	file, err := d.open(name, flags|unix.O_NONBLOCK, mode)
	if err != nil {
		return nil, err
	}
	if info, err := file.Stat(); err != nil || !info.Mode().IsRegular() {
		return nil, errors.Join(fmt.Errorf("%q is not a regular file", file.Name()), err, file.Close())
	}
	return file, nil
}

// Put writes a whole file by rename, so a reader never sees a part,
// and whatever had the name, a planted link included, is replaced and not written through.
func (d *Dir) Put(name string, mode uint32, content io.Reader) error {
	if err := CheckName(name); err != nil {
		return err
	}
	draft := TempPrefix + strconv.FormatUint(rand.Uint64(), 36) //nolint:gosec // O_EXCL makes a guess harmless
	file, err := d.open(draft, unix.O_WRONLY|unix.O_CREAT|unix.O_EXCL, mode)
	if err != nil {
		return err
	}
	_, err = io.Copy(file, content)
	if err = errors.Join(err, file.Close()); err == nil {
		err = unix.Renameat(d.fd, draft, d.fd, name)
	}
	if err != nil {
		return d.failed("write", name, errors.Join(err, unix.Unlinkat(d.fd, draft, 0)))
	}
	return nil
}

// OpenPath opens a regular file for reading, by the rules of OpenDir.
func OpenPath(unsafePath string) (*os.File, error) {
	parent, name, err := OpenParent(unsafePath)
	if err != nil {
		return nil, err
	}
	defer parent.Close()
	return parent.OpenFile(name, unix.O_RDONLY, 0)
}

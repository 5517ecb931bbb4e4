package safefs

import (
	"errors"
	"fmt"
	"os"

	"golang.org/x/sys/unix"
)

// OpenFile opens a regular file in the directory. It refuses a link, and a pipe or device, which could block.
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

// OpenPath opens a regular file for reading, by the rules of OpenDir.
func OpenPath(unsafePath string) (*os.File, error) {
	parent, name, err := OpenParent(unsafePath)
	if err != nil {
		return nil, err
	}
	defer parent.Close()
	return parent.OpenFile(name, unix.O_RDONLY, 0)
}

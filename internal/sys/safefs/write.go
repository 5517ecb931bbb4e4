package safefs

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"math/rand/v2"
	"os"
	"path/filepath"
	"strconv"

	"golang.org/x/sys/unix"
)

// The name of a temporary file begins with TempPrefix. Its suffix keeps it from readers of *.json and the like.
const (
	TempPrefix = "."
	tempSuffix = ".new"
)

// Replace writes a temporary file and renames it to name. A reader never sees a partial file, and
// whatever had the name, a link included, is replaced rather than written through. Replace waits for
// no other process. The temporary file has mode 0600; finish sets its mode and owner, and may sync it.
func (d *Dir) Replace(name string, content io.Reader, finish func(*os.File) error) error {
	if err := CheckName(name); err != nil {
		return err
	}
	file, temp, err := d.createTemp(name)
	if err != nil {
		return err
	}
	if _, err = io.Copy(file, content); err == nil {
		err = finish(file)
	}
	if err == nil {
		err = unix.Renameat(d.fd, temp, d.fd, name)
	}
	if err != nil {
		return errors.Join(fmt.Errorf("%q was left as it was: %w", d.join(name), err), unix.Unlinkat(d.fd, temp, 0), file.Close())
	}
	return file.Close() // only now, because closing releases the lock on the temporary name
}

// Put is Replace for a file with the given mode.
func (d *Dir) Put(name string, mode uint32, content io.Reader) error {
	return d.Replace(name, content, func(file *os.File) error { return file.Chmod(fs.FileMode(mode)) })
}

// WriteFile is Replace for a trusted path. An existing file keeps its owner and mode; a new one gets mode.
// It does not sync, so it is for files that need not survive a reboot.
func WriteFile(path string, data []byte, mode fs.FileMode) error {
	return writeFile(path, data, mode, false)
}

// WriteFileDurable is WriteFile for a file that must survive a power failure.
func WriteFileDurable(path string, data []byte, mode fs.FileMode) error {
	return writeFile(path, data, mode, true)
}

func writeFile(path string, data []byte, mode fs.FileMode, durable bool) error {
	dir, err := OpenDirFollowing(filepath.Dir(path))
	if err != nil {
		return err
	}
	defer dir.Close()
	name := filepath.Base(path)
	err = dir.Replace(name, bytes.NewReader(data), func(file *os.File) error {
		var old unix.Stat_t
		if unix.Fstatat(dir.fd, name, &old, 0) == nil {
			mode = fs.FileMode(old.Mode).Perm()
			if os.Geteuid() == 0 {
				if err := file.Chown(int(old.Uid), int(old.Gid)); err != nil {
					return err
				}
			}
		}
		if err := file.Chmod(mode); err != nil || !durable {
			return err
		}
		return file.Sync()
	})
	if err != nil || !durable {
		return err
	}
	listing, err := dir.Reopen()
	if err != nil {
		return err
	}
	return errors.Join(listing.Sync(), listing.Close())
}

// createTemp prefers a fixed name, so that the next write removes what a killed writer left behind.
// The process that holds the lock on that file owns the name. If another process does, createTemp
// takes a random name rather than wait: the other process need not be a writer, and need never unlock.
func (d *Dir) createTemp(name string) (file *os.File, temp string, err error) {
	const flags = unix.O_WRONLY | unix.O_CREAT | unix.O_EXCL
	temp = TempPrefix + name + tempSuffix
	file, err = d.open(temp, flags, 0o600)
	if errors.Is(err, fs.ErrExist) && d.removeAbandoned(temp) {
		file, err = d.open(temp, flags, 0o600)
	}
	if err == nil {
		if d.lockName(file, temp) {
			return file, temp, nil
		}
		_ = file.Close() // another writer took it for abandoned
	}
	temp = TempPrefix + strconv.FormatUint(rand.Uint64(), 36) + tempSuffix //nolint:gosec // O_EXCL makes a guess harmless
	file, err = d.open(temp, flags, 0o600)
	return file, temp, err
}

// removeAbandoned removes a temporary file that no writer has locked. It opens only a regular file.
func (d *Dir) removeAbandoned(temp string) bool {
	handle, err := d.open(temp, unix.O_PATH, 0)
	if err != nil {
		return false
	}
	defer handle.Close()
	if info, err := handle.Stat(); err != nil || !info.Mode().IsRegular() {
		return false
	}
	file, err := os.OpenFile(FDPath(handle.Fd()), os.O_RDONLY|unix.O_NONBLOCK, 0)
	if err != nil {
		return false
	}
	defer file.Close()
	return d.lockName(file, temp) && unix.Unlinkat(d.fd, temp, 0) == nil
}

// lockName locks the file without waiting, and confirms that it still has the name.
func (d *Dir) lockName(file *os.File, name string) bool {
	fd := int(file.Fd())
	var opened, named unix.Stat_t
	return unix.Flock(fd, unix.LOCK_EX|unix.LOCK_NB) == nil && unix.Fstat(fd, &opened) == nil &&
		unix.Fstatat(d.fd, name, &named, unix.AT_SYMLINK_NOFOLLOW) == nil && opened.Ino == named.Ino
}

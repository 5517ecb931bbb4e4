package safefs

import (
	"fmt"
	"os"
	"path/filepath"

	"golang.org/x/sys/unix"
)

// An UntrustedError names a file, directory or link that a user other than root could change.
type UntrustedError struct {
	Path  string
	fault string
}

func (e *UntrustedError) Error() string { return fmt.Sprintf("%q %s", e.Path, e.fault) }

// CheckTrusted fails unless the file, every directory above it and every link on the way are owned by root
// and not writable by group or others. Only root can then change what the path names. The error for a
// missing file matches fs.ErrNotExist. To read the file, use OpenTrusted.
func CheckTrusted(path string) error { return checkTrusted(path, false) }

// CheckConfigured is CheckTrusted for a path that root chose. It may cross a sticky
// directory of root's, such as /tmp, in which no one else can replace root's entries.
func CheckConfigured(path string) error { return checkTrusted(path, true) }

// OpenTrusted opens for reading the file that passed CheckTrusted.
func OpenTrusted(path string) (*os.File, error) { return openTrusted(path, false) }

// OpenConfigured opens for reading the file that passed CheckConfigured.
func OpenConfigured(path string) (*os.File, error) { return openTrusted(path, true) }

func checkTrusted(path string, crossSticky bool) error {
	parent, _, err := resolveTrusted(path, crossSticky)
	if err == nil {
		parent.Close()
	}
	return err
}

func openTrusted(path string, crossSticky bool) (*os.File, error) {
	parent, name, err := resolveTrusted(path, crossSticky)
	if err != nil {
		return nil, err
	}
	defer parent.Close()
	return parent.open(name, unix.O_RDONLY|unix.O_NONBLOCK, 0)
}

func resolveTrusted(path string, crossSticky bool) (*Dir, string, error) {
	if !filepath.IsAbs(path) {
		return nil, "", fmt.Errorf("%q is relative, so it cannot be trusted; give an absolute path", path)
	}
	return walk{check: func(dir *Dir, name string, last bool) error {
		var stat unix.Stat_t
		if err := unix.Fstatat(dir.fd, name, &stat, unix.AT_SYMLINK_NOFOLLOW); err != nil {
			return dir.failed("stat", name, err)
		}
		if fault := trustFault(dir, &stat, crossSticky && !last); fault != "" {
			return fmt.Errorf("%q cannot be trusted: %w", path, &UntrustedError{dir.join(name), fault})
		}
		return nil
	}}.resolve(path)
}

// trustFault says why an entry of dir cannot be trusted, or returns "".
func trustFault(dir *Dir, entry *unix.Stat_t, allowSticky bool) string {
	switch kind := entry.Mode & unix.S_IFMT; {
	case entry.Uid != 0:
		return "is not owned by root; chown it to root, or move the file"
	case kind == unix.S_IFLNK:
		// Root owns /proc/self/cwd and /proc/self/fd/N, but whoever started the process chose their targets.
		var filesystem unix.Statfs_t
		if unix.Fstatfs(dir.fd, &filesystem) != nil || filesystem.Type == unix.PROC_SUPER_MAGIC {
			return "is a link in /proc, whose target the caller chooses; name the real path"
		}
	case kind == unix.S_IFDIR && entry.Mode&unix.S_ISVTX != 0 && allowSticky:
	case entry.Mode&0o022 != 0:
		return "is writable by group or others; chmod go-w it, or move the file"
	}
	return ""
}

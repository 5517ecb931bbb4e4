package lease

import (
	"errors"
	"io/fs"
	"net/url"
	"os"
	"path/filepath"
	"slices"

	"accelgate/config"
	"accelgate/internal/sys/cgroup"
	"accelgate/internal/sys/safefs"
)

const closedMark = "closed"

// usersDir has a file for each container that uses a claim's lease. It holds the container's cgroup.
func usersDir(cfg *config.Config, key string) string {
	return filepath.Join(cfg.StateDir, "claims", "of-"+url.PathEscape(key))
}

// NoteUser records that a container uses the key's lease. A restart has the same name, and replaces the record.
func NoteUser(cfg *config.Config, key, name, cgroupDir string) error {
	if err := safefs.MkdirAll(usersDir(cfg, key)); err != nil {
		return err
	}
	err := safefs.WriteFile(filepath.Join(usersDir(cfg, key), "by-"+url.PathEscape(name)), []byte(cgroupDir), 0o644)
	if err == nil && Closed(cfg, key) {
		return errors.New("the claim has been deleted; delete the pod, and create it again")
	}
	return err
}

// CloseToUsers refuses further users. Each side writes before it reads, so either a container that is
// starting sees this mark, or a later HasUsers sees that container.
func CloseToUsers(cfg *config.Config, key string) error {
	if err := safefs.MkdirAll(usersDir(cfg, key)); err != nil {
		return err
	}
	return safefs.WriteFile(filepath.Join(usersDir(cfg, key), closedMark), nil, 0o644)
}

// Closed reports whether CloseToUsers has been called.
func Closed(cfg *config.Config, key string) bool {
	_, err := os.Stat(filepath.Join(usersDir(cfg, key), closedMark))
	return err == nil
}

// HasUsers reports whether any of those containers runs. In doubt it says yes.
func HasUsers(cfg *config.Config, key string) bool {
	users, err := os.ReadDir(usersDir(cfg, key))
	return err != nil && !errors.Is(err, fs.ErrNotExist) || slices.ContainsFunc(users, func(user os.DirEntry) bool {
		dir, err := os.ReadFile(filepath.Join(usersDir(cfg, key), user.Name()))
		return err != nil || len(dir) > 0 && cgroup.Populated(string(dir))
	})
}

// ForgetUsers removes the records.
func ForgetUsers(cfg *config.Config, key string) error { return os.RemoveAll(usersDir(cfg, key)) }

package driverfiles

import (
	"bytes"
	"errors"
	"io"
	"os"
	"path/filepath"
	"slices"
	"time"

	"accelgate/internal/sys/safefs"
)

const (
	lockName = ".lock"
	// retiredName marks a snapshot that is no longer current, and its modification time says since when.
	retiredName = ".retired"
	// gracePeriod covers a container start that has planned with a snapshot and not yet mounted it.
	gracePeriod = time.Hour
	// With user namespaces, any user decides how many mount tables there are, and how large.
	maxTableBytes = 16 << 20
	searchTimeout = 2 * time.Second
)

// collectGarbage removes the snapshots that have been out of date for a while and that
// nothing has mounted. A failure costs only disk space, and the next refresh tries again.
func collectGarbage(dir string, current []string) {
	lock, err := safefs.LockPath(filepath.Join(dir, lockName), 0) // never worth a wait
	if err != nil {
		return
	}
	defer lock.Close()
	entries, _ := os.ReadDir(dir)
	var old []string
	for _, entry := range entries {
		snapshot := filepath.Join(dir, entry.Name())
		mark := filepath.Join(snapshot, retiredName)
		switch info, err := os.Stat(mark); {
		case !entry.IsDir():
		case slices.Contains(current, snapshot):
			_ = os.Remove(mark)
		case err != nil:
			_ = os.WriteFile(mark, nil, 0o600)
		case time.Since(info.ModTime()) > gracePeriod:
			old = append(old, snapshot)
		}
	}
	for _, snapshot := range unmounted(old) {
		_ = os.RemoveAll(snapshot)
	}
}

// unmounted returns the snapshots whose name is in no process's mount table. In doubt it returns none.
func unmounted(snapshots []string) []string {
	if len(snapshots) == 0 {
		return nil
	}
	processes, _ := filepath.Glob("/proc/[0-9]*")
	if len(processes) == 0 {
		return nil
	}
	seen, deadline := map[string]bool{}, time.Now().Add(searchTimeout)
	for _, process := range processes {
		namespace, err := os.Readlink(process + "/ns/mnt")
		root, _ := os.Readlink(process + "/root") // a table leaves out the mounts outside its process's root
		if namespace += root; err == nil && seen[namespace] {
			continue
		}
		table, err := readTable(process+"/mountinfo", deadline)
		if len(table) > maxTableBytes || !time.Now().Before(deadline) {
			return nil
		} else if err != nil {
			continue // it has ended
		}
		seen[namespace] = true
		snapshots = slices.DeleteFunc(snapshots, func(snapshot string) bool {
			return bytes.Contains(table, []byte(filepath.Base(snapshot)))
		})
	}
	return snapshots
}

// readTable stops once it is past the size limit or the deadline. The kernel can take long over each line.
func readTable(path string, deadline time.Time) (table []byte, err error) {
	file, err := os.Open(path)
	if err != nil {
		return nil, err
	}
	defer file.Close()
	for part := make([]byte, 4096); len(table) <= maxTableBytes && time.Now().Before(deadline); {
		size, err := file.Read(part)
		if errors.Is(err, io.EOF) {
			break
		} else if err != nil {
			return nil, err
		}
		table = append(table, part[:size]...)
	}
	return table, nil
}

package driverfiles

import (
	"bytes"
	"os"
	"path/filepath"
	"slices"
	"time"
)

const (
	lockName = ".lock"
	// retiredName marks a stage that is no longer current, and its time says since when.
	retiredName = ".retired"
	// grace covers a start that has planned with a stage and not yet mounted it.
	grace = time.Hour
)

// collect removes the stages that have been out of date for a while and that
// nothing has mounted. A failure costs only disk space, and the next refresh tries again.
func collect(dir string, current []string) {
	lock, err := lockDirectory(dir)
	if err != nil {
		return
	}
	defer lock.Close()
	entries, _ := os.ReadDir(dir)
	var old []string
	for _, entry := range entries {
		staged := filepath.Join(dir, entry.Name())
		mark := filepath.Join(staged, retiredName)
		switch info, err := os.Stat(mark); {
		case !entry.IsDir():
		case slices.Contains(current, staged):
			_ = os.Remove(mark)
		case err != nil:
			_ = os.WriteFile(mark, nil, 0o600)
		case time.Since(info.ModTime()) > grace:
			old = append(old, staged)
		}
	}
	for _, staged := range unmounted(old) {
		_ = os.RemoveAll(staged)
	}
}

// unmounted keeps the stages whose name is in no process's mount table.
func unmounted(stages []string) []string {
	if len(stages) == 0 {
		return nil
	}
	processes, _ := filepath.Glob("/proc/[0-9]*")
	if len(processes) == 0 {
		return nil
	}
	seen := map[string]bool{}
	for _, process := range processes {
		namespace, err := os.Readlink(process + "/ns/mnt")
		if err == nil && seen[namespace] {
			continue
		}
		table, err := os.ReadFile(process + "/mountinfo")
		if err != nil {
			continue // it has ended
		}
		seen[namespace] = true
		stages = slices.DeleteFunc(stages, func(staged string) bool { return bytes.Contains(table, []byte(filepath.Base(staged))) })
	}
	return stages
}

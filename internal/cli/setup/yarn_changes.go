package setup

import (
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"

	"accelgate/internal/cli/setup/document"
	"accelgate/internal/sys/safefs"
	"accelgate/internal/text/textfile"
)

// yarnChanges lists what setup did for one yarn-site.xml. A backup alone cannot tell undo which settings
// are accelgate's: a plugin that the backup lacks may have been turned on by the operator since.
type yarnChanges struct {
	// Settings are by the path of their file.
	Settings map[string][]changedSetting `json:"settings,omitempty"`
	// Created has files, links and directories, each after its parent.
	Created []string `json:"created,omitempty"`
	// Chowned has cgroups that root owned.
	Chowned []string `json:"chowned,omitempty"`
}

type changedSetting struct {
	Key   document.Key `json:"key"`
	Value string       `json:"value"`
}

// A changeLog holds the changes by the path of their yarn-site.xml. Root removes the paths that it names,
// so it is not kept in Hadoop's directory, which the NodeManager's account may own.
type changeLog struct {
	path  string
	sites map[string]yarnChanges
}

func (h Host) readChangeLog() (changeLog, error) {
	log := changeLog{h.path("/etc/accelgate/setup-yarn.json"), map[string]yarnChanges{}}
	text, err := textfile.Read(log.path, maxFileBytes)
	if errors.Is(err, fs.ErrNotExist) {
		return log, nil
	}
	if err != nil {
		return log, err
	}
	if err := json.Unmarshal([]byte(text), &log.sites); err != nil || log.sites == nil {
		return log, fmt.Errorf("%s is not the list of changes that setup wrote; remove it, and undo those changes by hand", log.path)
	}
	return log, nil
}

// siteID is the same for each path to one directory: /etc/hadoop/conf is often a link.
func siteID(site string) string {
	if dir, err := filepath.EvalSymlinks(filepath.Dir(site)); err == nil {
		return filepath.Join(dir, filepath.Base(site))
	}
	return site
}

func (l changeLog) save() error {
	if len(l.sites) == 0 {
		return removeIfThere(l.path)
	}
	text, err := json.MarshalIndent(l.sites, "", "  ")
	if err != nil {
		return err
	}
	return writeWhole(l.path, append(text, '\n'))
}

func writeWhole(path string, content []byte) error {
	if err := safefs.MkdirAll(filepath.Dir(path)); err != nil {
		return err
	}
	return safefs.WriteFileDurable(path, content, 0o644)
}

// set changes a setting, and lists it for undo.
func (c *yarnChanges) set(f *file, key document.Key, raw string) error {
	if err := f.Set(key, raw); err != nil {
		return fmt.Errorf("%s: %w", f.path, err)
	}
	if c.Settings == nil {
		c.Settings = map[string][]changedSetting{}
	}
	id := siteID(f.path)
	c.Settings[id] = append(c.Settings[id], changedSetting{key, f.Text(key)})
	return nil
}

// willCreate lists path for undo, after each directory above it that is missing too.
func (c *yarnChanges) willCreate(path string) {
	if _, err := os.Lstat(path); errors.Is(err, fs.ErrNotExist) && !slices.Contains(c.Created, path) {
		c.willCreate(filepath.Dir(path))
		c.Created = append(c.Created, path)
	}
}

// restoreSettings gives each listed setting its original value, unless the operator has changed it since.
func (c *yarnChanges) restoreSettings(f *file, original *document.Document) error {
	for _, setting := range slices.Backward(c.Settings[siteID(f.path)]) {
		if f.Text(setting.Key) != setting.Value {
			continue
		}
		if err := restore(f, original, setting.Key); err != nil {
			return err
		}
	}
	return nil
}

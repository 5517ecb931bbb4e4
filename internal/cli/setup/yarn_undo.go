package setup

import (
	"cmp"
	"errors"
	"maps"
	"os"
	"os/user"
	"path/filepath"
	"slices"
	"syscall"

	"accelgate/internal/cli/setup/document"
	"accelgate/internal/hadoop/hadoopconf"
	"accelgate/internal/hadoop/nodemanager"
)

// undoYARN reverts yarn-site.xml first, so that it never names a class or a program that is gone.
func (h Host) undoYARN(options Options) (Plan, error) {
	path, err := filepath.Abs(cmp.Or(options.ConfigFile, h.yarnSite()))
	if err != nil {
		return Plan{}, err
	}
	log, err := h.readChangeLog()
	if err != nil {
		return Plan{}, err
	}
	plan := Plan{Restart: h.restart(YARN)}
	changes, listed := log.sites[siteID(path)]
	if plan.Steps, err = changes.revertFiles(path); err != nil {
		return Plan{}, err
	}
	plan.Steps = append(plan.Steps, changes.revertPaths()...)
	if len(plan.Steps) > 0 && exists(h.prefix().Executor()) {
		closing, err := h.giveExecutorTo(&user.Group{Gid: "0", Name: "root"})
		if err != nil {
			return Plan{}, err
		}
		plan.Steps = append(plan.Steps, closing...)
	}
	if listed {
		delete(log.sites, siteID(path))
		plan.Steps = append(plan.Steps, Step{Change: "drop these changes from " + log.path, Apply: log.save})
	}
	return plan, nil
}

func (c *yarnChanges) revertFiles(sitePath string) (steps []Step, err error) {
	if exists(sitePath) {
		site, err := readFile(document.XML{}, sitePath)
		if err != nil {
			return nil, err
		}
		if steps, err = site.revert(c.restoreSite); err != nil {
			return nil, err
		}
	}
	for _, path := range slices.Sorted(maps.Keys(c.Settings)) {
		if path == siteID(sitePath) {
			continue
		}
		f, err := readBesideSite(path)
		if err != nil {
			return nil, err
		}
		more, err := f.revert(c.restoreSettings)
		if err != nil {
			return nil, err
		}
		steps = append(steps, more...)
	}
	return steps, nil
}

func (c *yarnChanges) revertPaths() (steps []Step) {
	for _, dir := range c.Chowned {
		if exists(dir) {
			steps = append(steps, Step{Change: "give the cgroup " + dir + " to root", Apply: func() error { return os.Chown(dir, 0, 0) }})
		}
	}
	for _, path := range slices.Backward(c.Created) {
		info, err := os.Lstat(path)
		if err != nil {
			continue
		}
		change := "remove " + path
		if info.IsDir() {
			change += ", if it is empty"
		}
		steps = append(steps, Step{Change: change, Apply: func() error {
			// A cgroup that still has jobs is busy. It lasts until the next boot.
			if err := os.Remove(path); !errors.Is(err, syscall.EBUSY) && !errors.Is(err, syscall.ENOTEMPTY) {
				return err
			}
			return nil
		}})
	}
	return steps
}

// restoreSite also takes out the executor where no change is listed: earlier releases kept no list,
// and the operator may have named the executor by hand.
func (c *yarnChanges) restoreSite(site *file, original *document.Document) error {
	path, class := document.Key{hadoopconf.KeyExecutorPath}, document.Key{hadoopconf.KeyExecutorClass}
	_, ours := nodemanager.PrefixOf(site.Text(path))
	if err := c.restoreSettings(site, original); err != nil || !ours {
		return err
	}
	if len(original.Bytes()) > 0 {
		return restore(site, original, path, class, document.Key{hadoopconf.KeyExecutorGroup})
	}
	// With no backup, only the path and accelgate's own class are surely ours.
	if site.Text(class) == hadoopconf.AccelgateExecutorClass {
		if err := site.SetText(class, hadoopconf.LinuxExecutorClass); err != nil {
			return err
		}
	}
	return restore(site, original, path)
}

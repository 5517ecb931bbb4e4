package executor

import (
	"bytes"
	"errors"
	"fmt"
	"io/fs"
	"time"

	"accelgate/executor/internal/account"
	"accelgate/executor/internal/exit"
	"accelgate/executor/internal/job"
	"accelgate/internal/sys/safefs"
)

const maxSysfsBytes = 16 << 20

// syncSysfs copies a service's description to where its containers read it.
func syncSysfs(n *job.Node, runAs account.User, user string, args []string) error {
	if err := job.Require(n.Policy.Features.Sysfs, "feature.yarn.sysfs.enabled"); err != nil {
		return err
	}
	if len(args) != 2 {
		return exit.Arguments.Errorf("sysfs takes APP LOCAL_DIRS; got %d arguments", len(args))
	}
	app, locals := args[0], job.SplitList(args[1])
	if err := job.CheckAppID(app); err != nil {
		return err
	}
	description, err := newestDescription(n, app, locals)
	if err != nil {
		return exit.SysfsSync.Errorf("%w", err)
	}
	if err := runAs.Become(); err != nil {
		return err
	}
	var failures error
	for _, local := range locals {
		for _, dir := range sysfsDirectories(local + "/usercache/" + user + "/appcache/" + app) {
			failures = errors.Join(failures, dir.Put("app.json", 0o750, bytes.NewReader(description)))
			dir.Close()
		}
	}
	return exit.SysfsSync.Wrap(failures)
}

// newestDescription looks on every disk: the NodeManager picks a disk for each update, and leaves the old copies.
func newestDescription(n *job.Node, app string, locals []string) ([]byte, error) {
	var newest string
	var written time.Time
	for _, local := range locals {
		path := local + "/nmPrivate/" + app + "/sysfs/app.json"
		file, err := n.Open(path)
		if errors.Is(err, fs.ErrNotExist) {
			continue
		} else if err != nil {
			return nil, err
		}
		info, err := file.Stat()
		if err = errors.Join(err, file.Close()); err != nil {
			return nil, err
		}
		if newest == "" || info.ModTime().After(written) {
			newest, written = path, info.ModTime()
		}
	}
	if newest == "" {
		return nil, fmt.Errorf("none of %q has nmPrivate/%s/sysfs/app.json", locals, app)
	}
	return n.ReadFile(newest, maxSysfsBytes)
}

// sysfsDirectories opens the sysfs directory of each container, and the one that a service localizes as sysfs.tar.
func sysfsDirectories(appDir string) (found []*safefs.Dir) {
	belowEachEntry := func(path string, names ...string) {
		parent, err := safefs.OpenDir(path)
		if err != nil {
			return // not every disk has the application
		}
		defer parent.Close()
		entries, _ := parent.Names()
		for _, entry := range entries {
			if dir, err := parent.Enter(append([]string{entry}, names...)...); err == nil {
				found = append(found, dir)
			}
		}
	}
	belowEachEntry(appDir, "sysfs")
	belowEachEntry(appDir+"/filecache", "sysfs.tar", "sysfs")
	return found
}

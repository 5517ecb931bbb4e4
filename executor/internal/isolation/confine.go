// Package isolation gives a YARN job its devices and has the kernel refuse it the others.
//
// The NodeManager makes a cgroup, calls a module for each kind of device, and launches. A module
// call denies what it names and leaves a record. The launch settles what is the job's, denies
// the rest, and takes a lease. The job's end empties the cgroup, and on v2 removes it.
package isolation

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"slices"

	"accelgate/executor/internal/cgroupdir"
	"accelgate/executor/internal/exit"
	"accelgate/executor/internal/job"
	"accelgate/internal/pipeline"
)

// Confine puts a job's held process in the cgroups that its launch names, and under its device rules.
func Confine(n *job.Node, j *job.Job, pid int, cgroupFiles []string) error {
	if err := restoreGroup(n, j.Container); err != nil {
		return exit.CgroupWrite.Wrap(err)
	}
	var all groups
	defer all.close()
	for _, file := range cgroupFiles {
		if err := all.add(n, j.Container, file); err != nil {
			return exit.CgroupWrite.Wrap(err)
		}
	}
	var err error
	switch {
	case hasRecord(n, j.Container):
		err = all.joinUnderRules(n, j, pid)
	case all.countV2() > 1:
		err = fmt.Errorf("%s has two cgroups on v2, and no record of its device rules; leave state_dir alone while jobs start", j.Container)
	default:
		err = all.join(pid)
	}
	return exit.CgroupWrite.Wrap(err)
}

// joinUnderRules uses the device cgroup even if the launch does not name it. But a process is in
// one v2 cgroup only, so if there is another, for CPU and memory, the rules follow the job there.
func (all *groups) joinUnderRules(n *job.Node, j *job.Job, pid int) error {
	devices, err := deviceGroup(n, j.Container)
	if err != nil {
		return err
	}
	defer devices.Close()
	home := devices
	rest := slices.DeleteFunc(slices.Clone(*all), func(g *cgroupdir.Group) bool { return g.Path() == devices.Path() })
	for _, group := range rest {
		if !devices.V2 || !group.V2 {
			continue
		}
		// Rules on a cgroup that others share would take their devices too.
		if !isOf(j.Container, group) || home != devices {
			return fmt.Errorf("%q is not the cgroup of %s alone, and a process is in one v2 cgroup only", group.Path(), j.Container)
		}
		home = group
	}
	if _, err := settle(n, j, home, pid, pipeline.Workload{DevicesOnly: true}, func() (Extra, error) { return Extra{}, nil }); err != nil {
		return err
	}
	rest = append(rest, home)
	return rest.join(pid)
}

// Accompany puts a shell's held process under the device rules of a running job.
func Accompany(n *job.Node, container string, pid int) error {
	parent, err := hierarchy(n)
	if err == nil {
		_, err = os.Lstat(parent)
	}
	if !modulesOn(n) || errors.Is(err, fs.ErrNotExist) {
		return nil // this node isolates no device
	}
	if err := job.CheckContainerID(container); err != nil {
		return err
	}
	return exit.Terminal.Wrap(withStore(n, func(s store) error {
		r, err := s.find(container)
		if r == nil || !r.running() {
			return errors.Join(fmt.Errorf("%s is not running, so a shell cannot share its devices", container), err)
		}
		group, err := cgroupdir.Open(r.Cgroup)
		if err != nil {
			return err
		}
		defer group.Close()
		return group.Join(pid)
	}))
}

package confine

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"

	"accelgate/executor/internal/exit"
	"accelgate/executor/internal/job"
)

// openNamed opens the cgroup of a file that a plain launch names.
func (l *Launch) openNamed(unsafeFile string) error {
	if unsafeFile == "none" {
		return nil
	}
	path, name := filepath.Split(unsafeFile)
	if name != "cgroup.procs" && name != "tasks" {
		return fmt.Errorf("%.300q is not a cgroup's cgroup.procs or tasks file", unsafeFile)
	}
	group, err := openCgroupAt(path)
	if err != nil {
		return err
	}
	if slices.ContainsFunc(l.named, func(g *openCgroup) bool { return g.Path() == group.Path() }) {
		group.Close()
		return nil
	}
	l.named = append(l.named, group)
	if group.owner != l.n.Manager.UID && !l.owns(group) {
		return fmt.Errorf("%q is not the cgroup of %s, nor the NodeManager's", group.Path(), l.state.Container)
	}
	return nil
}

func (l *Launch) owns(group *openCgroup) bool {
	return filepath.Base(group.Path()) == l.state.Container
}

// chooseHome picks the cgroup for the job's rules. That is the device cgroup, even if the launch does not
// name it. But a process is in only one v2 cgroup, so if there is another, for CPU and memory, the rules go there.
func (l *Launch) chooseHome() (*openCgroup, error) {
	device, err := deviceCgroup(l.n, l.state.Container)
	if errors.Is(err, fs.ErrNotExist) { // the policy need not say where it is, if the launch names it
		at := slices.IndexFunc(l.named, func(g *openCgroup) bool {
			_, err := os.Lstat(g.Handle() + "/devices.deny")
			return l.owns(g) && (g.v2 || err == nil)
		})
		if at < 0 {
			return nil, err
		}
		device = l.named[at]
	} else if err != nil {
		return nil, err
	}
	l.device = device
	home := device
	for _, group := range l.named {
		if !device.v2 || !group.v2 || group.Path() == device.Path() {
			continue
		}
		// Rules on a cgroup that other jobs share would deny them their devices too.
		if !l.owns(group) || home != device {
			return nil, fmt.Errorf("%q is not the cgroup of %s alone, and a process is in only one v2 cgroup", group.Path(), l.state.Container)
		}
		home = group
	}
	return home, nil
}

// Join moves a plain job's first process into the cgroups that its launch names, and under its rules.
func (l *Launch) Join() error {
	groups := l.named
	if l.state.launched() && l.home != nil {
		groups = append(slices.DeleteFunc(slices.Clone(groups), func(g *openCgroup) bool {
			return g.Path() == l.device.Path() || g == l.home
		}), l.home)
	}
	if first := slices.IndexFunc(groups, isV2); first >= 0 && slices.ContainsFunc(groups[first+1:], isV2) {
		return fmt.Errorf("%s has two cgroups on v2, and no stored device rules; leave state_dir alone while jobs start", l.state.Container)
	}
	for _, group := range groups {
		if err := group.join(l.leader); err != nil {
			return err
		}
	}
	return nil
}

func isV2(group *openCgroup) bool { return group.v2 }

// JoinJob puts a shell's paused process under the device rules of a running job.
func JoinJob(n *job.Node, container string, pid int) error {
	isID := job.CheckContainerID(container) == nil
	if !isolates(n) && (!isID || !stored(n, container)) {
		return nil
	}
	if err := job.CheckContainerID(container); err != nil {
		return err
	}
	return exit.Terminal.Wrap(withStore(n, func(s store) error {
		state, err := s.find(container)
		if state == nil || state.Survivors || !state.running() {
			return errors.Join(fmt.Errorf("%s is not running, so a shell cannot share its devices", container), err)
		}
		if state.Cgroup == "" {
			return nil // the job has no rules
		}
		group, err := openCgroupAt(state.Cgroup)
		if err != nil {
			return err
		}
		defer group.Close()
		return group.join(pid)
	}))
}

// isolates reports whether the node has a device module and a device hierarchy.
func isolates(n *job.Node) bool {
	parent, err := hierarchy(n)
	if err == nil {
		_, err = os.Lstat(parent)
	}
	return modulesOn(n) && !errors.Is(err, fs.ErrNotExist)
}

package confine

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"

	"accelgate/executor/internal/job"
)

// hierarchy is the directory in which the NodeManager makes its containers' device cgroups.
func hierarchy(n *job.Node) (string, error) {
	settings := n.Policy.Cgroups
	if settings.Root == "" || settings.Hierarchy == "" {
		return "", fmt.Errorf("the device cgroup is unknown (%w); set root and yarn-hierarchy below [cgroups] in %s",
			fs.ErrNotExist, n.PolicyFile)
	}
	top := filepath.Join(settings.Root, "devices")
	if _, err := os.Lstat(top); errors.Is(err, fs.ErrNotExist) {
		top = settings.Root // v2 has no directory for each controller
	}
	return filepath.Join(top, settings.Hierarchy), nil
}

// deviceCgroup opens a container's device cgroup. The error for one that is absent matches fs.ErrNotExist.
func deviceCgroup(n *job.Node, container string) (*openCgroup, error) {
	parent, err := hierarchy(n)
	if err != nil {
		return nil, err
	}
	group, err := openCgroupAt(filepath.Join(parent, container))
	if err != nil {
		return nil, fmt.Errorf("%w; root and yarn-hierarchy in %s must be the NodeManager's cgroups.mount-path and cgroups.hierarchy",
			err, n.PolicyFile)
	}
	return group, nil
}

// containerCgroups lists the containers that have a device cgroup, with the open directory that holds them.
func containerCgroups(n *job.Node) (parent *openCgroup, containers []string, err error) {
	path, err := hierarchy(n)
	if err == nil {
		parent, err = openCgroupAt(path)
	}
	if err != nil {
		return nil, nil, err
	}
	names, err := parent.Names()
	if err != nil {
		parent.Close()
		return nil, nil, err
	}
	for _, name := range names {
		if job.CheckContainerID(name) == nil {
			containers = append(containers, name)
		}
	}
	return parent, containers, nil
}

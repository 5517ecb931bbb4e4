package isolation

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"

	"accelgate/executor/internal/cgroupdir"
	"accelgate/executor/internal/job"
)

// hierarchy is the directory in which the NodeManager makes its containers' device cgroups.
func hierarchy(n *job.Node) (string, error) {
	settings := n.Policy.Cgroups
	if settings.Root == "" || settings.Hierarchy == "" {
		return "", fmt.Errorf("the device cgroup is unknown (%w); set root and yarn-hierarchy below [cgroups] in %s", fs.ErrNotExist, n.PolicyFile)
	}
	top := filepath.Join(settings.Root, "devices")
	if _, err := os.Lstat(top); errors.Is(err, fs.ErrNotExist) {
		top = settings.Root // v2 has no directory for each controller
	}
	return filepath.Join(top, settings.Hierarchy), nil
}

// deviceGroup holds a container's device cgroup. The error for one that is absent matches fs.ErrNotExist.
func deviceGroup(n *job.Node, container string) (*cgroupdir.Group, error) {
	parent, err := hierarchy(n)
	if err != nil {
		return nil, err
	}
	group, err := cgroupdir.Open(filepath.Join(parent, container))
	if err != nil {
		return nil, fmt.Errorf("%w; root and yarn-hierarchy in %s must be the NodeManager's cgroups.mount-path and cgroups.hierarchy", err, n.PolicyFile)
	}
	return group, nil
}

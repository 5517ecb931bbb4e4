package docker

import (
	"context"
	"fmt"
	"slices"
	"time"

	"accelgate/executor/internal/account"
	"accelgate/executor/internal/job"
	"accelgate/internal/sys/tool"
)

const sudoTimeout = 30 * time.Second

// checkPrivilegedUser accepts, as Hadoop does, only a user who could run docker anyway.
func checkPrivilegedUser(n *job.Node, j *job.Job, name string) error {
	if name != j.User && name != j.RunAs.Name {
		return fmt.Errorf("user %.80q is neither the submitter %s nor the run-as user %s", name, j.User, j.RunAs.Name)
	}
	user, err := account.Authorize(name, n.Policy)
	if err != nil {
		return err
	}
	dockerGID, err := account.GroupID("docker")
	if slices.Contains(user.Groups, 0) || err == nil && slices.Contains(user.Groups, dockerGID) {
		return nil
	}
	ctx, cancel := context.WithTimeout(context.Background(), sudoTimeout)
	defer cancel()
	if _, err := tool.Output(ctx, "/usr/bin/sudo", "-n", "-l", "-U", user.Name, n.Policy.Docker.Binary); err != nil {
		return fmt.Errorf("user %q may not run a privileged container; "+
			"add them to the group docker, or let sudo run docker for them (%w)", user.Name, err)
	}
	return nil
}

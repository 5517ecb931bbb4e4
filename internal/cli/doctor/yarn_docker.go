package doctor

func (c *cluster) checkDockerPolicy() []Finding {
	policy := c.executor.Executor
	if !policy.DockerEnabled() || policy.Docker.NoNewPrivileges || len(policy.Docker.AllowedRWMounts) == 0 {
		return nil
	}
	finding := c.executor.wrong("yarn.docker-policy", "a job may become root in its container through a setuid program of the image, "+
		"and leave one of its own in a writable mount; unless those disks are mounted nosuid, that gives it the host",
		"docker.no_new_privileges", "true")
	return []Finding{finding.as(Warning)}
}

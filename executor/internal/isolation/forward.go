// Package isolation forwards to packages assign and confine.
package isolation

import (
	"path/filepath"

	"accelgate/executor/internal/assign"
	"accelgate/executor/internal/confine"
	"accelgate/executor/internal/job"
)

// Confine is assign.Process.
func Confine(n *job.Node, j *job.Job, pid int, cgroupFiles []string) error {
	return assign.Process(n, j, filepath.Join(append(j.LogDirs, "")[0], j.App, j.Container), pid, cgroupFiles)
}

// Accompany is confine.JoinJob.
func Accompany(n *job.Node, container string, pid int) error {
	return confine.JoinJob(n, container, pid)
}

// AwaitGroup is confine.AwaitGroup.
func AwaitGroup(n *job.Node, container string, leader int) { confine.AwaitGroup(n, container, leader) }

// Finish is confine.Finish.
func Finish(n *job.Node, container string, killed bool) error {
	return confine.Finish(n, container, killed)
}

// ForgetNamed is confine.ForgetSeen.
func ForgetNamed(n *job.Node) error { return confine.ForgetSeen(n) }

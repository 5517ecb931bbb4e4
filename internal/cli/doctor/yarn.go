package doctor

import (
	"context"
	"fmt"
	"slices"
	"strings"

	"accelgate/config"
	"accelgate/devices"
	"accelgate/internal/hadoop/hadoopconf"
	"accelgate/internal/hadoop/nodemanager"
)

const (
	maxResourceTypes = 64
	maxJobRequests   = 1024
)

// Hadoop names a Hadoop configuration to check.
type Hadoop struct {
	Dir string
	// Job holds a job's settings, which override mapred-site.xml.
	Job []hadoopconf.Property
}

// A cluster is what a directory says about devices, with what this host adds to that.
type cluster struct {
	*directory
	role
	settings nodemanager.Settings
	types    []string
	plugins  []string
	requests []jobRequest
	executor executorFile
	host     host
}

// check returns the findings on Hadoop's files, after those on what the files need of this host.
func (h Hadoop) check(ctx context.Context, host host) []Finding {
	c := h.read(host)
	if len(c.faults) > 0 {
		return c.faults
	}
	findings := slices.Concat(
		c.checkNodeManagerHost(ctx),
		c.checkResourceTypes(), c.checkCalculator(), c.checkPlugins(), c.checkUnmanaged(), c.checkExecutorClass(),
		c.checkExecutorFile(), c.checkDockerPolicy(), c.checkFallback(), c.checkAllowedGPUs(), c.checkAllowedFPGAs(),
		c.checkDrained(), c.checkUnits(), c.checkTypos(), c.checkJobRequest(), c.checkFramework(),
	)
	if len(c.faults) > 0 { // a check met a value that cannot be expanded
		return c.faults
	}
	return append(findings, c.summary(findings)...)
}

func (h Hadoop) read(host host) *cluster {
	c := &cluster{directory: readDirectory(h.Dir, h.Job), host: host}
	c.settings, c.executor = c.daemon.get, c.readExecutorFile(host.cfg)
	types := c.daemon.get(hadoopconf.KeyResourceTypes)
	c.types, c.plugins, c.requests = types.List(), c.settings.Plugins(), readRequests(c.job)
	if len(c.types) > maxResourceTypes {
		err := fmt.Errorf("more than %d resource types, the most that are checked", maxResourceTypes)
		c.fault(&hadoopconf.Error{File: types.File, Line: types.Line, Err: err})
	}
	if len(c.requests) > maxJobRequests {
		err := fmt.Errorf("more than %d requests for resources, the most that are checked", maxJobRequests)
		c.fault(&hadoopconf.Error{File: c.path(hadoopconf.MapredSite), Err: err})
		return c
	}
	c.role = c.findRole()
	return c
}

// policy is the executor's settings.
func (c *cluster) policy() *config.Executor { return &c.executor.Executor }

func (c *cluster) has(kind devices.Kind) bool { return len(c.host.Offered(kind)) > 0 }

// summary is absent if the files have an error.
func (c *cluster) summary(findings []Finding) []Finding {
	found := func(severity Severity) bool {
		return slices.ContainsFunc(findings, func(f Finding) bool {
			return f.Severity == severity && strings.HasPrefix(f.ID, "yarn.") && f.ID != "yarn.job-request"
		})
	}
	summary, offered := Finding{ID: "yarn.config", Severity: OK, File: c.dir}, strings.Join(c.offers(), " and ")
	switch {
	case found(Error):
		return nil
	case offered != "" && found(Warning):
		summary.Message = "the files have no error for " + offered + ", but see the warnings"
	case offered != "":
		summary.Message = "the files agree on scheduling and isolating " + offered
	case len(c.inCluster) > 0 || (c.onNode && len(c.host.Inventory.Devices) == 0):
		summary.Message = "this host has no device for YARN to schedule, and its NodeManager rightly offers none"
	default:
		summary.Severity = Warning
		summary.Message = fmt.Sprintf("these files set up neither %s nor %s", hadoopconf.GPUResource, hadoopconf.FPGAResource)
		summary.Fix = "on a node that has devices:\n" + c.setupCommand() + " --schedule"
	}
	return []Finding{summary}
}

package doctor

import (
	"fmt"
	"slices"
	"strings"

	"accelgate/config"
	"accelgate/devices"
	"accelgate/internal/hadoop/hadoopconf"
)

const (
	maxResourceTypes = 64
	maxJobRequests   = 1024
)

// Hadoop names a Hadoop configuration to check.
type Hadoop struct {
	Dir string
	// Job holds a job's settings, laid over mapred-site.xml.
	Job []hadoopconf.Property
}

// A cluster is what a directory says about devices.
type cluster struct {
	*directory
	types    []string
	plugins  []string
	requests []jobRequest
	// wanted are the devices that any part is set up for. Every other part must then be too.
	wanted    []string
	executor  executorFile
	inventory []devices.Device
	allowed   devices.Request // policy.allowed
}

// check needs nothing of the host, so a copied directory gives the same findings. Two things count
// if they are there: an [executor] table in ours, and an inventory to hold lists of devices against.
// It also returns what the files ask of the NodeManager's host, if they could be read.
func (h Hadoop) check(ours *config.Config, inventory []devices.Device) ([]Finding, *nodeManager) {
	c := h.read(ours, inventory)
	if len(c.faults) > 0 {
		return c.faults, nil
	}
	findings := slices.Concat(
		c.checkResourceTypes(), c.checkCalculator(), c.checkPlugins(), c.checkExecutorClass(),
		c.checkExecutorFile(), c.checkDockerPolicy(), c.checkAllowedGPUs(), c.checkAllowedFPGAs(), c.checkUnits(),
		c.checkTypos(), c.checkJobRequest(),
	)
	manager := c.nodeManager()
	if len(c.faults) > 0 {
		return c.faults, nil
	}
	if (Report{findings}).Count(Error) == 0 {
		findings = append(findings, c.summary())
	}
	return findings, manager
}

func (h Hadoop) read(ours *config.Config, inventory []devices.Device) *cluster {
	c := &cluster{directory: readDirectory(h.Dir, h.Job), inventory: inventory}
	c.executor = c.readExecutorFile(ours)
	c.allowed, _ = devices.ParseRequest(ours.Policy.Allowed) // checked with the config
	types := c.daemon.get(keyTypes)
	c.types, c.plugins, c.requests = types.List(), readPlugins(c.daemon), readRequests(c.job)
	if len(c.types) > maxResourceTypes {
		c.fault(&hadoopconf.Error{File: types.File, Line: types.Line, Err: fmt.Errorf("more than %d resource types, the most that are checked", maxResourceTypes)})
	}
	if len(c.requests) > maxJobRequests {
		c.fault(&hadoopconf.Error{File: c.path(mapredSite), Err: fmt.Errorf("more than %d requests for resources, the most that are checked", maxJobRequests)})
		return c
	}
	for _, device := range []string{gpuResource, fpgaResource} {
		if slices.Contains(c.types, device) || slices.Contains(c.plugins, device) || c.asksFor(device) {
			c.wanted = append(c.wanted, device)
		}
	}
	return c
}

func (c *cluster) summary() Finding {
	summary := Finding{ID: "yarn.config", Severity: OK, File: c.dir}
	if len(c.wanted) > 0 {
		summary.Message = "the files agree on scheduling and isolating " + strings.Join(c.wanted, " and ")
		return summary
	}
	summary.Severity = Warning
	summary.Message = fmt.Sprintf("these files set up neither %s nor %s", gpuResource, fpgaResource)
	summary.Fix = "to see all that GPUs need:\naccelgate doctor --hadoop-conf " + shellWord(c.dir) + " -D mapreduce.map.resource." + gpuResource + "=1"
	return summary
}

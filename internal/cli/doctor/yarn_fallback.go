package doctor

import (
	"fmt"
	"net"
	"slices"
	"strconv"

	"accelgate/devices"
	"accelgate/internal/hadoop/hadoopconf"
	"accelgate/internal/hadoop/nodemanager"
)

const (
	defaultWebPort = "8042"
	// webServiceJobs are those whose GPUs only the NodeManager's web service can tell.
	webServiceJobs = "runc and Docker entry-point jobs"
)

// checkFallback finds each set-up in which the executor, without accelgate's class to tell it
// a job's devices, has to guess them or cannot learn them.
func (c *cluster) checkFallback() []Finding {
	if c.executorClass() != hadoopconf.LinuxExecutorClass || (exists(c.executorPath) && isForeign(c.executorPath)) {
		return nil
	}
	version, class := nodemanager.FindVersion(c.dir), c.daemon.get(hadoopconf.KeyExecutorClass)
	var findings []Finding
	report := func(certain bool, message string) {
		finding := Finding{ID: "yarn.fallback", Severity: Warning, File: class.File, Line: class.Line, Fix: c.classFix(version)}
		if certain {
			finding.Severity = Error
		}
		finding.Message = "without accelgate's executor class, " + message
		findings = append(findings, finding)
	}
	runtimes := c.daemon.get(hadoopconf.KeyAllowedRuntimes).List()
	runc := slices.Contains(runtimes, "runc")
	gpuContainers := c.wants(devices.GPU) && (runc || slices.Contains(runtimes, "docker"))
	if c.wants(devices.FPGA) {
		report(false, "a job's FPGAs are inferred from timing, which can go wrong when it starts just as another job is killed")
	}
	if gpuContainers && c.wants(devices.FPGA) && (version.Before(3, 5) || version == nodemanager.Version{}) {
		report(version.Before(3, 5), "every Docker and runc job fails before Hadoop 3.5 on a node that has both the GPU and the FPGA plugin")
	}
	if !gpuContainers {
		return findings
	}
	if obstacle := c.webObstacle(); obstacle != "" {
		// A node that allows only Docker may run all its jobs in script mode, which needs no web service.
		report(runc, fmt.Sprintf("%s cannot get GPUs: the executor asks the NodeManager's web service for them, and %s",
			webServiceJobs, obstacle))
		return findings
	}
	if !version.Before(3, 5) {
		report(false, "the GPUs of "+webServiceJobs+" are a guess on Hadoop 3.5 and later; while a job has the wrong one, "+
			"other GPU jobs fail")
	}
	return append(findings, c.checkWebPort()...)
}

// webObstacle says why the executor cannot use the NodeManager's web service, or returns "".
func (c *cluster) webObstacle() string {
	const authentication = "hadoop.http.authentication.type"
	switch {
	case c.daemon.get(hadoopconf.KeyHTTPPolicy).Trimmed() == "HTTPS_ONLY":
		return origin(c.daemon, hadoopconf.KeyHTTPPolicy) + " allows only HTTPS"
	case c.daemon.get(authentication).Trimmed() == "kerberos":
		return origin(c.daemon, authentication) + " requires Kerberos"
	}
	return ""
}

// checkWebPort finds a port in the executor's settings that overrides the right one from yarn-site.xml.
func (c *cluster) checkWebPort() []Finding {
	_, port, err := net.SplitHostPort(c.daemon.get(hadoopconf.KeyWebAddress).Trimmed())
	if err != nil {
		port = defaultWebPort
	}
	asked := c.policy().GPU.NodeManagerWebPort
	if number, err := strconv.Atoi(port); err != nil || asked == 0 || asked == number {
		return nil
	}
	message := fmt.Sprintf("without accelgate's executor class, %s cannot get GPUs: the executor asks port %d for them, "+
		"and the NodeManager's web service is on %s (%s)", webServiceJobs, asked, port, origin(c.daemon, hadoopconf.KeyWebAddress))
	return []Finding{c.executor.wrong("yarn.fallback", message, "gpu.nodemanager_web_port", port)}
}

func (c *cluster) classFix(version nodemanager.Version) string {
	switch {
	case !version.FitsExecutorClass():
		return fmt.Sprintf("upgrade Hadoop from %s to 3.3 or later, which the class needs; then:\n%s", version, c.setupCommand())
	case !exists(c.prefix().Jar()):
		return "on the NodeManager's host, install accelgate-yarn or run make yarn-jar install; then:\n" + c.setupCommand()
	}
	return c.setupCommand()
}

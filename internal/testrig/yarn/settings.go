package yarn

import (
	"fmt"
	"html"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"accelgate/internal/testrig"
)

// File is one of Hadoop's XML files in ConfDir.
type File string

// The files that a Cluster writes.
const (
	Core          File = "core-site.xml"
	Site          File = "yarn-site.xml"
	ResourceTypes File = "resource-types.xml"
	Scheduler     File = "capacity-scheduler.xml"
	sslServer     File = "ssl-server.xml"
)

// Prefixes of many settings in Site.
const (
	NodeManager   = "yarn.nodemanager."
	LinuxExecutor = NodeManager + "linux-container-executor."
	Plugins       = NodeManager + "resource-plugins"
)

// Set rewrites a file with one property changed; "" removes it. Daemons see it at their next start.
func (c *Cluster) Set(t testing.TB, file File, name, value string) {
	t.Helper()
	c.settings[file][name] = value
	c.save(t, file)
}

// SetExecutor is Set for container-executor.cfg. The section of a top-level key is "".
func (c *Cluster) SetExecutor(t testing.TB, section, key, value string) {
	t.Helper()
	if c.executor[section] == nil {
		c.executor[section] = map[string]string{}
	}
	c.executor[section][key] = value
	text := ""
	for _, section := range slices.Sorted(maps.Keys(c.executor)) {
		if section != "" {
			text += "\n[" + section + "]\n"
		}
		text += render(c.executor[section], func(key, value string) string { return key + "=" + value + "\n" })
	}
	testrig.WriteFile(t, ConfDir+"/container-executor.cfg", text, 0o644)
}

// Schedule has YARN schedule and isolate these kinds of device ("gpu", "fpga"), and no others.
func (c *Cluster) Schedule(t testing.TB, kinds ...string) {
	t.Helper()
	var types []string
	for _, kind := range kinds {
		types = append(types, "yarn.io/"+kind)
		c.SetExecutor(t, kind, "module.enabled", "true")
	}
	c.Set(t, ResourceTypes, "yarn.resource-types", strings.Join(types, ","))
	c.Set(t, Site, Plugins, strings.Join(types, ","))
}

// UseHTTPS puts the daemons' web services on HTTPS only, with a self-signed certificate.
func (c *Cluster) UseHTTPS(t testing.TB) {
	t.Helper()
	const password = "not-a-secret" // it guards a key that is made for one test
	store := c.Dir + "/keystore.jks"
	testrig.Run(t, javaHome(t)+"/bin/keytool", "-J-XX:TieredStopAtLevel=1", "-genkeypair", "-keyalg", "EC", "-dname", "CN=localhost",
		"-storetype", "JKS", "-keystore", store, "-storepass", password, "-keypass", password).Must(t)
	testrig.Check(t, os.Chmod(store, 0o644))
	c.settings[sslServer] = map[string]string{
		"ssl.server.keystore.location": store, "ssl.server.keystore.password": password, "ssl.server.keystore.keypassword": password,
	}
	c.save(t, sslServer)
	c.Set(t, Site, "yarn.http.policy", "HTTPS_ONLY")
	c.Set(t, Site, NodeManager+"webapp.https.address", "127.0.0.1:8044")
}

func (c *Cluster) save(t testing.TB, file File) {
	t.Helper()
	properties := render(c.settings[file], func(name, value string) string {
		return fmt.Sprintf("  <property>\n    <name>%s</name>\n    <value>%s</value>\n  </property>\n",
			name, html.EscapeString(value))
	})
	testrig.WriteFile(t, filepath.Join(ConfDir, string(file)), "<configuration>\n"+properties+"</configuration>\n", 0o644)
}

func render(settings map[string]string, line func(name, value string) string) string {
	var text strings.Builder
	for _, name := range slices.Sorted(maps.Keys(settings)) {
		if settings[name] != "" {
			text.WriteString(line(name, settings[name]))
		}
	}
	return text.String()
}

func (c *Cluster) configure(t testing.TB, host *testrig.Host, mountPath string) {
	t.Helper()
	const capacity = "yarn.scheduler.capacity."
	c.settings = map[File]map[string]string{
		Core: {
			"fs.defaultFS":                      "file:///",
			"hadoop.tmp.dir":                    c.Dir + "/home/${user.name}",
			"ipc.client.connect.retry.interval": "200",
		},
		Scheduler: {
			capacity + "root.queues":                 "default",
			capacity + "root.default.capacity":       "100",
			capacity + "maximum-am-resource-percent": "1",
			capacity + "resource-calculator":         "org.apache.hadoop.yarn.util.resource.DominantResourceCalculator",
		},
		ResourceTypes: {},
		Site: {
			NodeManager + "container-executor.class":        "org.apache.hadoop.yarn.server.nodemanager.LinuxContainerExecutor",
			LinuxExecutor + "path":                          Executor,
			LinuxExecutor + "group":                         Group,
			LinuxExecutor + "nonsecure-mode.local-user":     Runner,
			LinuxExecutor + "cgroups.mount-path":            mountPath,
			LinuxExecutor + "cgroups.hierarchy":             c.Hierarchy,
			Plugins + ".gpu.path-to-discovery-executables":  Shims,
			Plugins + ".fpga.path-to-discovery-executables": Shims + "/aocl",
			Plugins + ".fpga.device-discovery-script":       Shims + "/fpga-discovery",
			NodeManager + "local-dirs":                      c.LocalDir,
			NodeManager + "log-dirs":                        c.LogDir,
			NodeManager + "recovery.enabled":                "true",
			NodeManager + "recovery.dir":                    c.Dir + "/recovery",
			// By default these three are in /tmp, where another Hadoop may have left its own.
			"yarn.node-attribute.fs-store.root-dir": "file://" + c.Dir + "/tmp/node-attribute",
			"yarn.node-labels.fs-store.root-dir":    "file://" + c.Dir + "/tmp/node-labels",
			NodeManager + "remote-app-log-dir":      c.Dir + "/tmp/logs",
			"yarn.application.classpath":            ConfDir + "," + Jars("shell"),
		},
	}
	maps.Copy(c.settings[Site], smallAndQuick())
	for file := range c.settings {
		c.save(t, file)
	}
	testrig.WriteFile(t, ConfDir+"/log4j.properties", logging, 0o644)

	c.executor = map[string]map[string]string{"cgroups": {"root": mountPath, "yarn-hierarchy": c.Hierarchy}}
	c.SetExecutor(t, "", LinuxExecutor+"group", Group)
	var kinds []string
	for _, device := range host.Devices {
		kinds = append(kinds, device.Kind)
		c.SetExecutor(t, device.Kind, device.Kind+".major-device-number", fmt.Sprint(device.Major))
	}
	c.Schedule(t, slices.Compact(kinds)...)
}

// smallAndQuick suits one node on loopback that shares a small machine.
func smallAndQuick() map[string]string {
	const manager = "yarn.resourcemanager."
	return map[string]string{
		manager + "hostname":                                "127.0.0.1",
		manager + "nodemanagers.heartbeat-interval-ms":      "100",
		manager + "connect.retry-interval.ms":               "200",
		manager + "am.max-attempts":                         "1",
		"yarn.client.nodemanager-connect.retry-interval-ms": "200",
		"yarn.scheduler.minimum-allocation-mb":              "128",

		NodeManager + "hostname":                      "127.0.0.1",
		NodeManager + "address":                       "127.0.0.1:8041",
		NodeManager + "webapp.address":                fmt.Sprint("127.0.0.1:", WebPort),
		NodeManager + "resource.memory-mb":            "16384",
		NodeManager + "resource.cpu-vcores":           "32",
		NodeManager + "pmem-check-enabled":            "false",
		NodeManager + "vmem-check-enabled":            "false",
		NodeManager + "container-monitor.enabled":     "false",
		NodeManager + "resource-monitor.interval-ms":  "60000",
		NodeManager + "container-localizer.java.opts": strings.Join(javaFlags(), " "),
		NodeManager + "env-whitelist":                 "JAVA_HOME,HADOOP_CONF_DIR,PATH,LANG,JDK_JAVA_OPTIONS",

		NodeManager + "disk-health-checker.max-disk-utilization-per-disk-percentage": "100",
	}
}

const logging = `log4j.rootLogger=INFO,stderr
log4j.appender.stderr=org.apache.log4j.ConsoleAppender
log4j.appender.stderr.target=System.err
log4j.appender.stderr.layout=org.apache.log4j.PatternLayout
log4j.appender.stderr.layout.ConversionPattern=%d{ABSOLUTE} %p %c{1}: %m%n
log4j.logger.org.apache.hadoop.yarn.server.nodemanager.containermanager.linux.privileged=DEBUG
log4j.logger.org.apache.hadoop.yarn.server.nodemanager.recovery.NMLeveldbStateStoreService=DEBUG
`

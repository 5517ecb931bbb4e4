package yarn

import (
	"crypto/sha256"
	"fmt"
	"maps"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"accelgate/internal/testrig"
)

// DeviceFramework is the prefix of the settings for device plugins.
const DeviceFramework = NodeManager + "pluggable-device-framework."

// InstallJar puts accelgate-yarn.jar where its package does. It is built once for each state of the sources.
func InstallJar(t testing.TB) {
	t.Helper()
	script := testrig.Root(t) + "/scripts/yarn-jar"
	sources, err := filepath.Glob(testrig.Root(t) + "/executor/java/accelgate/yarn/*.java")
	testrig.Check(t, err)
	var text strings.Builder
	for _, file := range append(sources, script) {
		text.WriteString(testrig.ReadFile(t, file))
	}
	jar := fmt.Sprintf("%s/accelgate-yarn-%.8x.jar", jarCache, sha256.Sum256([]byte(text.String())))
	if _, err := os.Stat(jar); err != nil {
		built := testrig.Dir(t) + "/built.jar"
		command := exec.Command(script, built)
		command.Env = append(os.Environ(), "JAVA_HOME="+javaHome(t))
		testrig.Finish(t, command).Must(t)
		testrig.Check(t, os.Rename(built, jar))
	}
	testrig.CopyFile(t, jar, Jar)
}

// UseClass has the next NodeManager run accelgate's executor class.
func (c *Cluster) UseClass(t testing.TB) {
	t.Helper()
	InstallJar(t)
	c.ClassPath = Jar
	c.Set(t, Site, NodeManager+"container-executor.class", "accelgate.yarn.AccelgateContainerExecutor")
}

// UsePlugins has accelgate's device plugins schedule these kinds, each under its resource name, and the stock
// plugins the other kinds that Schedule named. It adds no resource type.
func (c *Cluster) UsePlugins(t testing.TB, resources map[string]string) {
	t.Helper()
	var classes, stock []string
	for _, kind := range slices.Sorted(maps.Keys(resources)) {
		classes = append(classes, "accelgate.yarn.Accelgate"+map[string]string{"gpu": "Gpu", "fpga": "Fpga"}[kind]+"Plugin")
		c.Set(t, Site, "accelgate.yarn."+kind+".resource-name", resources[kind])
	}
	for _, kind := range []string{"gpu", "fpga"} {
		if resources[kind] == "" && c.executor[kind]["module.enabled"] == "true" {
			stock = append(stock, "yarn.io/"+kind)
		}
	}
	c.Set(t, Site, Plugins, strings.Join(stock, ","))
	c.Set(t, Site, DeviceFramework+"enabled", fmt.Sprint(len(classes) > 0))
	c.Set(t, Site, DeviceFramework+"device-classes", strings.Join(classes, ","))
	c.SetExecutor(t, "devices", "module.enabled", "true")
}

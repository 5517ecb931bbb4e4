package yarn

import (
	"fmt"
	"maps"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"golang.org/x/sys/unix"

	"accelgate/internal/testrig"
)

// Allocated names the devices that the NodeManager's own record gives a container, sorted, such as fpga0 and gpu1.
// nodes has the path of each device's first node by that name. After a relaunch, the latest record counts.
func (c *Cluster) Allocated(t testing.TB, container string, nodes map[string]string) []string {
	t.Helper()
	record := regexp.MustCompile(`storeAssignedResources: containerId=` + container + `, assignedResources=(.+)`)
	byKind := map[string][]string{}
	for _, log := range c.nodeManagerLogs {
		for _, match := range record.FindAllStringSubmatch(testrig.ReadFile(t, log), -1) {
			names := namesIn(t, match[1], nodes)
			byKind[kindOf(names[0])] = names
		}
	}
	return slices.Sorted(slices.Values(slices.Concat(slices.Collect(maps.Values(byKind))...)))
}

// namesIn reads the three forms that Hadoop prints a device in: the GPU plugin's "(index=0,minor_number=2)",
// the FPGA plugin's "FPGA Device:(Type: …, Major: 243, Minor: 1, …)", and a device plugin's "(2, /dev/gpu2, 195:2)".
func namesIn(t testing.TB, record string, nodes map[string]string) (names []string) {
	t.Helper()
	for name, path := range nodes {
		var node unix.Stat_t
		testrig.Check(t, unix.Stat(path, &node))
		major, minor := unix.Major(node.Rdev), unix.Minor(node.Rdev)
		stock := map[string]string{
			"gpu": fmt.Sprintf("minor_number=%d)", minor), "fpga": fmt.Sprintf("Major: %d, Minor: %d,", major, minor),
		}
		if strings.Contains(record, stock[kindOf(name)]) || strings.Contains(record, fmt.Sprintf(", %d:%d)", major, minor)) {
			names = append(names, name)
		}
	}
	if len(names) != strings.Count(record, "(") {
		t.Fatalf("the NodeManager recorded %s, of which the test knows only %q", record, names)
	}
	return names
}

func kindOf(name string) string { return strings.TrimRight(name, "0123456789") }

// AwaitFreed waits until the NodeManager has freed the devices of every container, and their cgroups are gone.
// That may be some time after the ResourceManager has called a killed application ended.
func (c *Cluster) AwaitFreed(t testing.TB) {
	t.Helper()
	launched := regexp.MustCompile(`storeContainerLaunched: containerId=(\w+)`)
	testrig.Eventually(t, "the NodeManager to free every container's devices", func() bool {
		var logs strings.Builder
		for _, log := range c.nodeManagerLogs {
			logs.WriteString(testrig.ReadFile(t, log))
		}
		left, err := filepath.Glob(c.CgroupDir + "/container_*")
		return err == nil && len(left) == 0 && !slices.ContainsFunc(launched.FindAllStringSubmatch(logs.String(), -1),
			func(match []string) bool {
				return !strings.Contains(logs.String(), "storeContainerCompleted: containerId="+match[1])
			})
	})
}

package doctor_test

import (
	"maps"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"

	"accelgate/internal/hadoop/hadoopconf"
)

// Faults come in groups, and one's fix can bring another to light. Pasting must still come to an end.
func TestNoFixLoops(t *testing.T) {
	values := map[string][]string{
		hadoopconf.KeyResourceTypes:   {"yarn.io/gpu", "licences,licences", "${unset}", "vcores"},
		hadoopconf.KeyPlugins:         {"yarn.io/fpga", "gpu", " "},
		hadoopconf.KeyExecutorClass:   {"Other", "${unset}"},
		hadoopconf.KeyExecutorGroup:   {"yarn"},
		hadoopconf.KeyCgroupHierarchy: {" yarn", "${unset}", "other"},
		hadoopconf.KeyCgroupMountPath: {"${unset}", "/sys/fs/cgroup "},
		hadoopconf.KeyAllowedGPUs:     {"0,1", "0:1,1:1", "7:7", " ", "1:0,1:1,x"},
		hadoopconf.KeyAllowedFPGAs:    {"0, 1", "10", "5", ","},
		hadoopconf.KeyAvailableFPGAs:  {"acl9/1:0", "acl0/999:7"},
		hadoopconf.KeyDeviceFramework: {"true"},
		hadoopconf.KeyDeviceClasses:   {"accelgate.yarn.AccelgateGpuPlugin"},
		hadoopconf.KeyLocalUser:       {"root", "hdfs"},
		hadoopconf.KeyFramework:       {"local"},

		"yarn.resource-types.yarn.io/gpu.units":              {"m"},
		"yarn.resource-types.yarn.io/gpu.maximum-allocation": {"0", "1k", longMax},
		"yarn.nodemanager.resource-type.yarn.io/gpu":         {longMax, "1.5", "${unset}", "1500m"},
		"mapreduce.reduce.resource.yarn.io/gpu":              {"1500m", "x", "10000P", "9"},
	}
	names := slices.Sorted(maps.Keys(values))
	host, random := newHost(t).withDevices(t), rand.New(rand.NewPCG(1, 2))
	for range 40 {
		var edits []edit
		if random.IntN(3) == 0 {
			edits = append(edits, edit{file: cfg})
		}
		for range 4 {
			name, final := names[random.IntN(len(names))], []string{"", "</value><final>true</final><value>"}[random.IntN(2)]
			edits = append(edits, add([]string{yarnSite, types}[random.IntN(2)], name, values[name][random.IntN(len(values[name]))]+final))
		}
		args := hadoopArgs(workingDirectory(t, edits...), "")
		var pasted []string
		for {
			found := host.doctor(t, args...).troubles("yarn.")
			at := slices.IndexFunc(found, func(f finding) bool { return strings.HasPrefix(f.Fix, "in ") || strings.HasPrefix(f.Fix, "create ") })
			if at < 0 {
				if slices.ContainsFunc(found, func(f finding) bool { return f.Severity == "error" }) {
					t.Errorf("with %+v, an error has no fix to paste: %+v", edits, found)
				}
				break
			}
			step := found[at].Message + "\n" + found[at].Fix
			if slices.Contains(pasted, step) || len(pasted) > 20 {
				t.Errorf("with %+v, these lead back to the last:\n%s", edits, strings.Join(append(pasted, step), "\n"))
				break
			}
			pasted = append(pasted, step)
			paste(t, found[at].Fix)
		}
	}
}

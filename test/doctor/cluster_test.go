package doctor_test

import (
	"flag"
	"fmt"
	"os"
	"regexp"
	"strings"
	"testing"

	"accelgate/internal/testrig"
	"accelgate/internal/testrig/yarn"
)

var everyFault = flag.Bool("every-fault", false, "confirm every fault on the real cluster, which takes two starts each")

// A trial is a real cluster with two GPUs, and a job that asks for one.
type trial struct {
	*yarn.Cluster
	fakes *testrig.Host
	job   yarn.Job
}

// outcome starts the cluster, runs the job, and says what came of it.
func (c trial) outcome(t *testing.T) string {
	t.Helper()
	err := c.TryStart(t)
	defer c.Stop(t)
	if err != nil {
		return "no start: " + err.Error()
	}
	application, err := c.TrySubmit(t, c.job)
	if err != nil {
		return "refused: " + err.Error()
	}
	if c.Node(t).Resources["yarn.io/gpu"] == 0 {
		state, _ := application.Report(t)
		return "the node offers no GPU, and the job is " + state
	}
	result := application.Wait(t)
	if result.Code != 0 {
		return "failed: " + result.Stderr
	}
	return fmt.Sprintf("opened %d, refused %d", strings.Count(result.Stdout, "open"), strings.Count(result.Stdout, "refused"))
}

func TestTheRealClusterBreaksAsDoctorSaysAndWorksAfterTheFix(t *testing.T) {
	site := func(name, value string) func(*testing.T, *trial) {
		return func(t *testing.T, c *trial) { c.Set(t, yarn.Site, name, value) }
	}
	executor := func(section, key, value string) func(*testing.T, *trial) {
		return func(t *testing.T, c *trial) { c.SetExecutor(t, section, key, value) }
	}
	for _, fault := range []struct {
		id, symptom string
		cause       func(*testing.T, *trial)
		always      bool
	}{
		{"yarn.resource-type", "^no start", func(t *testing.T, c *trial) { c.Set(t, yarn.ResourceTypes, "yarn.resource-types", "") }, false},
		{"yarn.calculator", "^no start", func(t *testing.T, c *trial) { c.Set(t, yarn.Scheduler, calculator, "") }, false},
		{"yarn.plugin", "^the node offers no GPU|^refused", site(yarn.Plugins, ""), true},
		{"yarn.executor", "^opened 2, refused 0", site(yarn.NodeManager+"container-executor.class", ""), false},
		{"yarn.module", "^failed", executor("gpu", "module.enabled", "false"), true},
		{"yarn.cgroups", "^failed", executor("cgroups", "yarn-hierarchy", "elsewhere"), false},
		{"yarn.group", "^no start", executor("", yarn.LinuxExecutor+"group", yarn.ExtraGroup), false},
		{"yarn.allowed-devices", "^no start", site(yarn.Plugins+".gpu.allowed-gpu-devices", "0,1"), false},
		{"host.yarn-cgroup", "^no start", func(t *testing.T, c *trial) { testrig.Check(t, os.Remove(c.CgroupDir)) }, false},
		{"host.executor", "^no start", func(t *testing.T, _ *trial) { testrig.Check(t, os.Chmod(yarn.Executor, 0o750)) }, false},
	} {
		if !fault.always && !*everyFault {
			continue
		}
		t.Run(fault.id, func(t *testing.T) {
			testrig.Isolated(t, testrig.V1, func(t *testing.T) {
				c := newTrial(t)
				doctor := func() report {
					return hostOf(t, c.fakes).doctor(t, hadoopArgs(yarn.ConfDir, mapGPUs+"1")...)
				}
				if healthy := doctor(); healthy.exit != 0 {
					t.Fatalf("before the fault: %+v", healthy.troubles(""))
				}
				fault.cause(t, &c)
				found := doctor().one(t, fault.id, "error", "")
				broken := c.outcome(t)
				t.Logf("doctor: %s\nthe cluster: %.900s", found.Message, broken)
				if !regexp.MustCompile(fault.symptom).MatchString(broken) {
					t.Errorf("the cluster does not show %q", fault.symptom)
				}
				if strings.HasPrefix(fault.id, "host.") {
					hostOf(t, c.fakes).shell(t, found.Fix)
				} else {
					paste(t, found.Fix)
				}
				if fixed, after := c.outcome(t), doctor(); fixed != "opened 1, refused 1" || after.exit != 0 {
					t.Errorf("after\n%s\nthe cluster: %s\ndoctor: %+v", found.Fix, fixed, after.troubles(""))
				}
			})
		})
	}
}

func newTrial(t *testing.T) trial {
	fakes := testrig.NewHost(t, 2, 0)
	script := testrig.Probe(t)
	for _, gpu := range fakes.Devices {
		script += " " + gpu.Path
	}
	return trial{yarn.New(t, fakes), fakes, yarn.Job{GPUs: 1, Script: script}}
}

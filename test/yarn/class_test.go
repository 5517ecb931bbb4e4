package yarn_test

import (
	"fmt"
	"path/filepath"
	"strings"
	"testing"

	"accelgate/internal/testrig"
	"accelgate/internal/testrig/yarn"
)

func TestExecutorClass(t *testing.T) {
	testrig.Isolated(t, testrig.V2, func(t *testing.T) {
		n := newNode(t, 2, 4)
		n.UseClass(t)
		n.Start(t)
		t.Run("asking for none is refused all", n.asksForNone)
		t.Run("a freed device goes to the next in line", n.queues)
		t.Run("two FPGAs after two kills", n.afterKills)
		t.Run("a relaunch gets its new devices", n.relaunches)
		t.Run("a failed module call frees the devices", n.failedModule)
		t.Run("no allocation file is left", func(t *testing.T) {
			n.AwaitFreed(t)
			left, err := filepath.Glob(n.LocalDir + "/nmPrivate/*/*/accelgate-devices*")
			equal(t, "the files", fmt.Sprint(left, err), "[] <nil>")
		})
		t.Run("an older Hadoop is refused at start", func(t *testing.T) {
			n.KillNodeManager()
			// Hadoop reads its version from the class path, where the configuration comes first.
			testrig.WriteFile(t, yarn.ConfDir+"/yarn-version-info.properties", "version=3.2.4", 0o644)
			n.wantNoStart(t, "supports Hadoop 3.3 to 3.5, and this is 3.2.4")
		})
	})
}

func (n node) wantNoStart(t *testing.T, phrase string) {
	t.Helper()
	if err := n.TryStartNodeManager(t); err == nil || !strings.Contains(n.NodeManagerLog(t), phrase) {
		t.Errorf("want the NodeManager to exit with %q, got %v", phrase, err)
	}
}

func (n node) afterKills(t *testing.T) {
	kept, first, second := n.hold(t, yarn.Job{FPGAs: 2}), n.hold(t, yarn.Job{FPGAs: 1}), n.hold(t, yarn.Job{FPGAs: 1})
	queued := n.Submit(t, yarn.Job{FPGAs: 2, Script: n.probe(t)})
	first.Kill(t)
	second.Kill(t)
	opened := n.checkOpened(t, queued.Container, queued.Wait(t).Must(t))
	equal(t, "the queued job's devices", sorted(strings.Split(opened, ",")...), sorted(first.devices, second.devices))
	kept.finish(t)
}

// The FPGA plugin puts a freed device at the end of its list, so the second launch gets another.
func (n node) relaunches(t *testing.T) {
	job := n.Submit(t, yarn.Job{FPGAs: 1, Relaunches: 1, Script: fmt.Sprintf(
		`if [ -e $LOG_DIRS/first ]; then %s; else %[1]s >$LOG_DIRS/first; exit 1; fi`, n.probe(t))})
	second := n.checkOpened(t, job.Container, job.Wait(t).Must(t))
	if first := n.opened(t, job.Log("first")); first == "" || first == second {
		t.Errorf("the two launches opened %q and %q", first, second)
	}
}

func (n node) failedModule(t *testing.T) {
	n.SetExecutor(t, "fpga", "module.enabled", "false")
	n.Run(t, yarn.Job{GPUs: 2, FPGAs: 4, Script: "true"}).MustFail(t, "module.enabled=true")
	n.SetExecutor(t, "fpga", "module.enabled", "true")
	equal(t, "the next job's devices", n.runProbe(t, yarn.Job{GPUs: 2, FPGAs: 4}), "fpga0,fpga1,fpga2,fpga3,gpu0,gpu1")
}

package compat

import (
	"encoding/json"
	"fmt"
	"os"
	"os/exec"
	"regexp"
	"slices"
	"strings"
	"testing"

	"accelgate/internal/testrig"
)

// comparison holds a JSON document of today's to the release's. Today's may have more fields.
type comparison struct {
	t *testing.T
	// free are the fields, such as messages, whose text may change.
	free []string
	seen []string
}

// keepsJSON checks that now has each field of old with the same value, and returns the fields' names.
func keepsJSON(t *testing.T, what, old, now string, free ...string) []string {
	t.Helper()
	var oldValue, nowValue any
	testrig.Check(t, json.Unmarshal([]byte(old), &oldValue))
	testrig.Check(t, json.Unmarshal([]byte(now), &nowValue))
	c := comparison{t: t, free: append(free, "problem", "problems")}
	c.compare(what, "", oldValue, nowValue)
	return c.seen
}

func (c *comparison) compare(path, field string, old, now any) {
	c.t.Helper()
	switch old := old.(type) {
	case map[string]any:
		object, _ := now.(map[string]any)
		for name, value := range old {
			c.seen = append(c.seen, name)
			if other, ok := object[name]; ok {
				c.compare(path+"."+name, name, value, other)
			} else {
				c.t.Errorf("%s.%s is gone; the release has %v", path, name, value)
			}
		}
		return
	case []any:
		if list, ok := now.([]any); ok && len(list) == len(old) {
			for i := range old {
				c.compare(fmt.Sprintf("%s[%d]", path, i), field, old[i], list[i])
			}
			return
		}
	default:
		if _, isText := now.(string); old == now || isText && slices.Contains(c.free, field) {
			return
		}
	}
	c.t.Errorf("%s is %#v; the release has %#v", path, now, old)
}

// wantFieldsSeen guards the test itself: its scenario must bring out every JSON field in these files of the release.
func wantFieldsSeen(t *testing.T, old version, seen []string, suffixes ...string) {
	t.Helper()
	for _, suffix := range suffixes {
		for _, file := range old.files(t, suffix) {
			for _, tag := range regexp.MustCompile(`json:"(\w+)`).FindAllStringSubmatch(testrig.ReadFile(t, file), -1) {
				if !slices.Contains(seen, tag[1]) {
					t.Errorf("no output had the field %q of %s; extend the scenario", tag[1], file)
				}
			}
		}
	}
}

func TestOutputForPrograms(t *testing.T) {
	eachInstalledRelease(t, func(t *testing.T, old version) {
		host, m := newNVIDIAHost(t)
		m.SetMIG(gpuAddress(2), 1, 2)
		m.AddIntelFPGA("0000:af:00.0", "dfl")
		// FPGA 8 has no node. FPGA 7 has the numbers of /dev/full, so that a process can keep it open.
		testrig.Mknod(t, m.Path("/dev/full"), 1, 7)
		host.Tables = "[[device]]\nkind='fpga'\nindex=7\nnodes=['/dev/full']\n" +
			"[[device]]\nkind='fpga'\nindex=8\nnodes=['/dev/absent']\n"
		host.Save(t)
		opened, err := os.Open(m.Path("/dev/full"))
		testrig.Check(t, err)
		unleased := exec.Command("sleep", "1000")
		unleased.Stdin = opened
		testrig.Start(t, unleased)
		testrig.Check(t, opened.Close())
		hold(t, "gpu:1")
		enqueue(t, "gpu=0", "true")
		accelgate(t, "drain", "gpu=2:1", "--reason", "hot").Must(t)

		calls := []string{
			"list --json", "status --json", "plan --json gpu=1,fpga=0", "plan --json gpu=2:0", "refresh --json", "yarn spark gpu",
		}
		before := map[string]string{}
		for _, call := range append(calls, "status --prometheus", "yarn fpga-discovery", "yarn nvidia-smi -q -x") {
			before[call] = accelgate(t, strings.Fields(call)...).Must(t)
		}

		upgrade(t)
		var seen []string
		for _, call := range calls {
			// The layout of a driver snapshot, and where it is mounted, are no part of the interface.
			snapshot := regexp.MustCompile(`/drivers/[0-9a-f]+(/[a-z+]+/files|/files)?|/dev/.accelgate/driver|/.accelgate-driver`)
			now := accelgate(t, strings.Fields(call)...).Must(t)
			seen = append(seen, keepsJSON(t, call, snapshot.ReplaceAllString(before[call], "…"), snapshot.ReplaceAllString(now, "…"))...)
			delete(before, call)
		}
		wantFieldsSeen(t, old, seen, "/status/status.go", "/status/processes.go", "/spark.go", "/devices/plan.go")
		for call, output := range before {
			now := slices.Collect(strings.Lines(accelgate(t, strings.Fields(call)...).Must(t)))
			for line := range strings.Lines(output) {
				if !strings.HasPrefix(line, "# HELP") && !slices.Contains(now, line) {
					t.Errorf("%s no longer prints %q", call, line)
				}
			}
		}
	})
}

package cgroup

import (
	"os"
	"slices"
	"strings"
	"sync"
	"testing"

	"golang.org/x/sys/unix"

	"accelgate/devices"
	"accelgate/internal/testrig"
)

func newGroup(t *testing.T) (Group, *os.File) {
	group, _ := At(testrig.Cgroup(t))
	testrig.Check(t, os.MkdirAll(group.Dir, 0o755))
	dir, err := os.Open(group.Dir)
	testrig.Check(t, err)
	t.Cleanup(func() { testrig.Check(t, dir.Close()) })
	return group, dir
}

const joinAndRun = `echo $$ >"$0/cgroup.procs" && exec "$@"`

// checkOpen opens each of the host's devices from inside the cgroup.
func checkOpen(t *testing.T, group Group, host *testrig.Host, open ...int) {
	t.Helper()
	args, want := []string{"-c", joinAndRun, group.Dir, testrig.Probe(t)}, map[string]string{}
	for i, device := range host.Devices {
		if args, want[device.Path] = append(args, device.Path), "refused"; slices.Contains(open, i) {
			want[device.Path] = "open"
		}
	}
	testrig.CheckVerdicts(t, testrig.Run(t, "sh", args...).Must(t), want)
}

func node(host *testrig.Host, i int) []devices.Node {
	return []devices.Node{{Major: host.Devices[i].Major, Minor: host.Devices[i].Minor}}
}

func inBothVersions(t *testing.T, body func(t *testing.T)) {
	for _, mode := range []testrig.Mode{testrig.V1, testrig.V2} {
		t.Run(string(mode), func(t *testing.T) { testrig.Isolated(t, mode, body) })
	}
}

func TestDenialsAddUp(t *testing.T) {
	inBothVersions(t, func(t *testing.T) {
		host := testrig.NewHost(t, maxPrograms+2, 0)
		group, dir := newGroup(t)
		var all sync.WaitGroup
		for i := 1; i < len(host.Devices); i++ { // more than a cgroup holds programs
			all.Go(func() {
				if err := Deny(dir, node(host, i)); err != nil {
					t.Error(err)
				}
			})
		}
		all.Wait()
		// A block device of the same numbers is another device.
		testrig.Check(t, Deny(dir, []devices.Node{{Block: true, Major: host.Devices[0].Major}}))
		checkOpen(t, group, host, 0)
	})
}

func TestTheMostNodesWithTheHighestNumbers(t *testing.T) {
	testrig.Isolated(t, testrig.V2, func(t *testing.T) {
		const major, minor = 1<<12 - 1, 1<<minorBits - 1
		host := testrig.NewHost(t, 2, 0)
		testrig.Check(t, os.Remove(host.Devices[1].Path))
		testrig.Mknod(t, host.Devices[1].Path, major, minor)
		var nodes []devices.Node
		for i := range uint32(MaxNodes) {
			nodes = append(nodes, devices.Node{Major: major, Minor: minor - MaxNodes + 1 + i})
		}
		group, dir := newGroup(t)
		testrig.Check(t, Deny(dir, nodes))
		checkOpen(t, group, host, 0)
		if err := Deny(dir, append(nodes, node(host, 0)...)); err == nil || !strings.Contains(err.Error(), "limit") {
			t.Errorf("one node more gave %v", err)
		}
	})
}

func TestAllowWidensEveryProgram(t *testing.T) {
	testrig.Isolated(t, testrig.V2, func(t *testing.T) {
		host := testrig.NewHost(t, 3, 0)
		// Two programs, as runc and systemd attach; and one that admits no second.
		for _, flags := range [][]uint32{{unix.BPF_F_ALLOW_MULTI, unix.BPF_F_ALLOW_MULTI}, {0}} {
			group, dir := newGroup(t)
			for _, flag := range flags {
				fd, err := load(append(verdictFor(node(host, 0), allow), answer(deny)...), "")
				testrig.Check(t, err)
				testrig.Check(t, attach(dir, fd, flag, 0))
				unix.Close(fd)
			}
			checkOpen(t, group, host, 0)
			testrig.Check(t, Allow(dir, node(host, 2)))
			checkOpen(t, group, host, 0, 2)
		}
	})
}

func TestNothingSlipsThroughWhileAProgramIsReplaced(t *testing.T) {
	testrig.Isolated(t, testrig.V2, func(t *testing.T) {
		host := testrig.NewHost(t, 3, 0)
		group, dir := newGroup(t)
		testrig.Check(t, Deny(dir, node(host, 1)))
		args := []string{"-c", joinAndRun, group.Dir, testrig.Probe(t)}
		for range 2000 {
			args = append(args, host.Devices[0].Path, host.Devices[1].Path)
		}
		done := make(chan testrig.Result)
		go func() { done <- testrig.Run(t, "sh", args...) }()
		for {
			select {
			case result := <-done:
				output := result.Must(t)
				if strings.Count(output, "gpu0: open") != 2000 || strings.Count(output, "gpu1: refused") != 2000 {
					t.Fatal("an open got the wrong answer")
				}
				return
			default:
				testrig.Check(t, withPrograms(dir, func(programs []attached) error { return programs[0].prepend(dir, nil) }))
			}
		}
	})
}

func TestDenialThatV1WouldIgnoreIsRefused(t *testing.T) {
	testrig.Isolated(t, testrig.V1, func(t *testing.T) {
		host := testrig.NewHost(t, 1, 0)
		group, dir := newGroup(t)
		testrig.Check(t, os.WriteFile(group.Dir+"/devices.deny", []byte("a"), 0))
		testrig.Check(t, os.WriteFile(group.Dir+"/devices.allow", []byte("c *:* rwm"), 0))
		if err := Deny(dir, node(host, 0)); err == nil || !strings.Contains(err.Error(), "c *:* rwm") {
			t.Errorf("got %v", err)
		}
	})
}

func TestAPlainDirectoryTakesNoRules(t *testing.T) {
	dir, err := os.Open(t.TempDir())
	testrig.Check(t, err)
	defer dir.Close()
	if err := Deny(dir, nil); err == nil || !strings.Contains(err.Error(), "not a cgroup") {
		t.Errorf("got %v", err)
	}
}

// Package yarn_test runs jobs under an unmodified NodeManager, with our executor and shims.
package yarn_test

import (
	"fmt"
	"maps"
	"slices"
	"strings"
	"testing"

	"accelgate/internal/testrig"
	"accelgate/internal/testrig/yarn"
)

// node is a cluster together with the device nodes that its jobs try to open.
type node struct {
	*yarn.Cluster
	host  *testrig.Host
	paths map[string][]string // by device, such as "gpu0"
}

func newNode(t *testing.T, gpus, fpgas int) node {
	t.Helper()
	host := testrig.NewHost(t, gpus, fpgas)
	n := node{Cluster: yarn.New(t, host), host: host, paths: map[string][]string{}}
	for _, device := range host.Devices {
		n.paths[device.Name()] = []string{device.Path}
	}
	return n
}

func onV1AndV2(t *testing.T, body func(t *testing.T)) {
	for _, mode := range []testrig.Mode{testrig.V1, testrig.V2} {
		t.Run(string(mode), func(t *testing.T) { testrig.Isolated(t, mode, body) })
	}
}

// probe is a line of script that tries every device.
func (n node) probe(t *testing.T) string {
	return testrig.Probe(t) + " " + strings.Join(slices.Concat(slices.Collect(maps.Values(n.paths))...), " ")
}

// opened lists the devices that open, by the last probe in output. The kernel must refuse all the others.
func (n node) opened(t *testing.T, output string) string {
	t.Helper()
	verdicts := testrig.Verdicts(output)
	var names []string
	for _, name := range slices.Sorted(maps.Keys(n.paths)) {
		verdict := verdicts[n.paths[name][0]]
		for _, path := range n.paths[name] {
			if verdicts[path] != verdict || verdict != "open" && verdict != "refused" {
				t.Fatalf("want all nodes of %s open, or all refused:\n%s", name, output)
			}
		}
		if verdict == "open" {
			names = append(names, name)
		}
	}
	return strings.Join(names, ",")
}

// allocated is the NodeManager's own record of a container's devices, in the form that opened returns.
func (n node) allocated(t *testing.T, container string) string {
	t.Helper()
	first := map[string]string{}
	for name, paths := range n.paths {
		first[name] = paths[0]
	}
	return strings.Join(n.Allocated(t, container, first), ",")
}

// checkOpened is opened, and wants the devices to be those of the NodeManager's record.
func (n node) checkOpened(t *testing.T, container, output string) string {
	t.Helper()
	opened := n.opened(t, output)
	equal(t, "the devices that "+container+" opened, against the NodeManager's record", opened, n.allocated(t, container))
	return opened
}

// runProbe runs a job that probes, and returns the devices that it opened.
func (n node) runProbe(t *testing.T, job yarn.Job) string {
	t.Helper()
	job.Script = n.probe(t)
	application := n.Submit(t, job)
	return n.checkOpened(t, application.Container, application.Wait(t).Must(t))
}

// holder is a job that probes, waits, probes again and exits with heldCode.
type holder struct {
	*yarn.Application
	node    node
	devices string // what it opened first
}

const heldCode = 7

// hold starts a holder, and waits for its first probe.
func (n node) hold(t *testing.T, job yarn.Job) holder {
	t.Helper()
	job.Script = fmt.Sprintf("%s\n%s; echo holding; %s; %[2]s; exit %[4]d", job.Script, n.probe(t), yarn.Hold, heldCode)
	application := n.Submit(t, job)
	opened := n.checkOpened(t, application.Container, application.WaitFor(t, "holding\n"))
	return holder{Application: application, node: n, devices: opened}
}

// finish checks that the job still has the same devices, and that its exit code arrives.
func (h holder) finish(t *testing.T) {
	t.Helper()
	h.Release(t)
	result := h.Wait(t)
	_, later, _ := strings.Cut(result.Stdout, "holding\n")
	if result.Code != heldCode {
		t.Fatalf("want exit %d: %s", heldCode, result)
	}
	equal(t, "the devices at the job's end", h.node.opened(t, later), h.devices)
}

// leased is what `accelgate status` shows of a container, in the form that opened returns.
func (n node) leased(t *testing.T, container string) string {
	t.Helper()
	var names []string
	for _, lease := range n.host.Leases(t) {
		if lease.Container == container {
			for _, device := range lease.Devices {
				names = append(names, fmt.Sprint(device.Kind, device.Index))
			}
		}
	}
	slices.Sort(names)
	return strings.Join(names, ",")
}

func (n node) restartNodeManager(t *testing.T) {
	t.Helper()
	n.KillNodeManager()
	n.StartNodeManager(t)
	log := n.NodeManagerLog(t)
	if strings.Contains(log, "reacquireContainer failed") || strings.Contains(log, "cannot be recovered") {
		t.Error("the NodeManager did not recover which devices a container has")
	}
}

func equal[T comparable](t *testing.T, what string, got, want T) {
	t.Helper()
	if got != want {
		t.Errorf("%s: got %#v, want %#v", what, got, want)
	}
}

func sorted(texts ...string) string {
	slices.Sort(texts)
	return strings.Join(texts, " ")
}

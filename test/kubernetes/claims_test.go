package kubernetes

import (
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"testing"

	"accelgate/internal/testrig"
)

// The cases share one cluster, since each takes a quarter of a minute to start.
func TestClaims(t *testing.T) {
	withNode(t, nil, func(t *testing.T, n *node) {
		n.deployDriver(t)
		for _, c := range []struct {
			name string
			body func(t *testing.T, n *node)
		}{
			{"by class, count and selector", testKindsOfClaim},
			{"shared, extended and admin", testOtherWaysToClaim},
			{"quota", testQuota},
			{"drained and held", testWithheldDevices},
			{"the host was first", testHostWasFirst},
			{"rights", testRights},
		} {
			t.Run(c.name, func(t *testing.T) {
				c.body(t, n)
				n.clear(t)
			})
		}
		t.Run("restarts", func(t *testing.T) { testRestarts(t, n) })
	})
}

func testKindsOfClaim(t *testing.T, n *node) {
	for _, round := range []map[string]struct {
		devices string
		count   int
		among   string
	}{
		{
			"model": {gpuRequest(selecting(`device.attributes["accelgate"].model.contains("L4")`)), 1, "gpu-3"},
			"both": {`requests: [{name: gpu, exactly: {deviceClassName: gpu.accelgate}}, {name: fpga, exactly: {deviceClassName: fpga.accelgate}}],
				constraints: [{matchAttribute: accelgate/numaNode}]`, 2, "fpga-0 gpu-0 gpu-1"},
		},
		{"class": {gpuRequest(""), 1, "gpu-2"}},
	} {
		for name, c := range round {
			n.Apply(t, claim(name, strings.ReplaceAll(c.devices, "\n\t\t\t\t", " "))+pod{name: name, script: n.probe() + idle}.claiming().manifest(t)).Must(t)
		}
		for name, c := range round {
			output, names := n.output(t, name), n.allocated(t, name)
			if len(names) != c.count || name != "class" && slices.ContainsFunc(names, func(d string) bool { return !strings.Contains(c.among, d) }) {
				t.Errorf("%s was allocated %v, want %d of %s", name, names, c.count, c.among)
			}
			n.checkProbe(t, output, names...)
		}
	}
	leases := n.Leases(t)
	if len(leases) != 3 || !slices.ContainsFunc(leases, func(l testrig.Lease) bool { return l.Namespace == "default" && l.Pod == "model" && l.Exclusive }) {
		t.Errorf("the leases are %+v", leases)
	}
	n.Accelgate(t, "run", "--devices", "gpu=3", "--", "true").MustFail(t, "gpu=3")

	// One GPU is free, so this waits for the others.
	n.Apply(t, claim("count", gpuRequest("count: 3,"))+pod{name: "count", script: n.probe() + idle}.claiming().manifest(t)+
		pod{name: "none", script: n.probe() + idle, container: "env: [{name: NVIDIA_VISIBLE_DEVICES, value: all}],"}.manifest(t)).Must(t)
	n.checkProbe(t, n.output(t, "none"))
	n.Kubectl(t, "delete", "pod", "class", "both", "--grace-period=1").Must(t)
	n.checkProbe(t, n.output(t, "count"), "gpu-0", "gpu-1", "gpu-2")
}

func testOtherWaysToClaim(t *testing.T, n *node) {
	n.Apply(t, claim("shared", gpuWithIndex(0))+
		pod{name: "shared", script: n.probe() + idle, containers: []string{"one", "two"}}.claiming().manifest(t)).Must(t)
	for _, container := range []string{"one", "two"} {
		n.checkProbe(t, n.output(t, "shared", inDefault, "--container="+container), "gpu-0")
	}

	n.Apply(t, pod{name: "extended", script: n.probe() + idle, container: "resources: {limits: {nvidia.com/gpu: 2}},"}.manifest(t)).Must(t)
	output := n.output(t, "extended")
	names := n.allocated(t, n.Kubectl(t, "get", "pod", "extended", "-o", "jsonpath={.status.extendedResourceClaimStatus.resourceClaimName}").Must(t))
	if n.checkProbe(t, output, names...); len(names) != 2 {
		t.Errorf("a limit of 2 was allocated %v", names)
	}

	n.Kubectl(t, "label", "namespace", "default", "resource.kubernetes.io/admin-access=true").Must(t)
	n.Apply(t, claim("admin", gpuRequest("adminAccess: true, allocationMode: All,"))+pod{name: "admin", script: n.probe() + idle}.claiming().manifest(t)).Must(t)
	n.checkProbe(t, n.output(t, "admin"), "gpu-0", "gpu-1", "gpu-2", "gpu-3")
	if leases := n.Leases(t); len(leases) != 2 {
		t.Errorf("want the two claims' leases, and none for admin access: %+v", leases)
	}
	if log := testrig.ReadFile(t, n.StateDir+"/audit.log"); !strings.Contains(log, `"event":"monitor"`) {
		t.Errorf("admin access is not logged:\n%s", log)
	}
}

func testQuota(t *testing.T, n *node) {
	n.Namespace(t, "team")
	n.Apply(t, testrig.ReadFile(t, manifests+"examples/quota.yaml"), "--namespace=team").Must(t)
	n.AwaitThat(t, "the quota to be counted", func(used string) bool { return used != "" }, "-n", "team", "quota", "-o", "jsonpath={.items[*].status.used}")
	n.Apply(t, claim("two", gpuRequest("count: 2,"))+pod{name: "two", script: n.probe() + idle}.claiming().manifest(t), "--namespace=team").Must(t)
	n.Apply(t, claim("third", gpuRequest("")), "--namespace=team").MustFail(t, "exceeded quota")
	if output := n.output(t, "two", "--namespace=team"); strings.Count(output, ": open") != 4 { // each by path and by number
		t.Errorf("want two GPUs:\n%s", output)
	}
	n.Kubectl(t, "delete", "--namespace=team", "pod", "two", "--grace-period=1").Must(t)
	examples, err := filepath.Glob(manifests + "examples/*.yaml")
	testrig.Check(t, err)
	for _, example := range examples {
		n.Apply(t, testrig.ReadFile(t, example), "--dry-run=server").Must(t)
	}
}

func testWithheldDevices(t *testing.T, n *node) {
	n.Accelgate(t, "drain", "gpu=1").Must(t)
	job := testrig.Start(t, n.Command(t, "run", "--devices", "gpu=2", "--", "sleep", "1000"))
	n.awaitOffer(t, "fpga-0 gpu-0 gpu-3")
	n.Apply(t, claim("waits", gpuWithIndex(1))+pod{name: "waits", script: n.probe() + idle}.claiming().manifest(t)).Must(t)
	n.awaitEvent(t, "waits", "cannot allocate all claims")
	job.Stop(syscall.SIGTERM)
	n.machine.Unbind("0000:af:00.0")
	n.machine.Remove(n.fpga)
	n.awaitOffer(t, "gpu-0 gpu-2 gpu-3")
	if names := n.allocated(t, "waits"); len(names) > 0 {
		t.Errorf("a drained GPU was allocated: %v", names)
	}
	n.Accelgate(t, "resume", "gpu=1").Must(t)
	n.checkProbe(t, n.output(t, "waits"), "gpu-1")
}

// A claim whose allocation is given stands for one that the scheduler made just before the host took the device.
func testHostWasFirst(t *testing.T, n *node) {
	job := testrig.Start(t, n.Command(t, "run", "--devices", "gpu=0", "--", "sh", "-c", "echo started; exec sleep 1000 # private-words"))
	testrig.Eventually(t, "the host's job", func() bool { return job.Output() != "" })
	n.Apply(t, claim("late", gpuRequest(""))).Must(t)
	n.Kubectl(t, "patch", "resourceclaim", "late", "--subresource=status", "--type=merge", "-p",
		`{"status":{"allocation":{"devices":{"results":[{"request":"gpu","driver":"accelgate","pool":"node1","device":"gpu-0"}]}}}}`).Must(t)
	n.Apply(t, pod{name: "late", script: n.probe() + idle}.claiming().manifest(t)).Must(t)
	if events := n.awaitEvent(t, "late", "gpu=0"); strings.Contains(events, "private-words") {
		t.Errorf("the pod's events quote the host's job: %s", events)
	}
	job.Stop(syscall.SIGTERM)
}

func testRights(t *testing.T, n *node) {
	const as = "--as=system:serviceaccount:accelgate:accelgate-dra"
	for _, denied := range []string{"get secrets", "list pods", "list resourceclaims", "update resourceclaims", "patch nodes"} {
		if answer := n.Kubectl(t, slices.Concat([]string{"auth", "can-i", "-A", as}, strings.Fields(denied))...); answer.Stdout != "no\n" {
			t.Errorf("may the driver %s? %s", denied, answer)
		}
	}
	slice := "apiVersion: resource.k8s.io/v1\nkind: ResourceSlice\nmetadata: {name: other}\n" +
		"spec: {driver: accelgate, nodeName: node1, pool: {name: other, generation: 1, resourceSliceCount: 1}}\n"
	n.Apply(t, slice, as).MustFail(t, "may change only its own slices")
}

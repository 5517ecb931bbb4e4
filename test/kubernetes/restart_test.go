package kubernetes

import (
	"flag"
	"fmt"
	"os"
	"slices"
	"strings"
	"syscall"
	"testing"

	"accelgate/internal/testrig"
)

var long = flag.Bool("long", false, "run twenty pods through the restarts, and not eight")

// killDriver kills the driver's process, which the kubelet then starts again.
func (n *node) killDriver(t *testing.T) {
	t.Helper()
	testrig.Eventually(t, "a driver to kill", func() bool {
		// The pod's status may still name the last container, and stays so while the kubelet is down.
		ids := testrig.Run(t, "ctr", "-n", "k8s.io", "containers", "list", "-q", `labels."io.kubernetes.container.name"==driver`).Must(t)
		return slices.ContainsFunc(strings.Fields(ids), func(id string) bool {
			return testrig.Run(t, "ctr", "-n", "k8s.io", "tasks", "kill", "--signal", "KILL", id).Code == 0
		})
	})
}

func testRestarts(t *testing.T, n *node) {
	n.machine.Remove(n.fpga)
	testQueueThroughRestarts(t, n)

	n.Apply(t, claim("lasts", gpuWithIndex(1))+pod{name: "lasts", script: n.probe() + idle, restart: "Always"}.claiming().manifest(t)).Must(t)
	n.output(t, "lasts")
	n.Containerd.Stop(syscall.SIGKILL)
	n.Containerd.Start(t)
	t.Cleanup(func() { testrig.Containerd{}.DeleteTasks(t) })
	n.crash(t, "lasts", func() { n.Accelgate(t, "run", "--devices", "gpu=1", "--", "true").MustFail(t, "gpu=1") })
	n.checkProbe(t, n.output(t, "lasts"), "gpu-1")

	// A tenant deletes a claim from under its pod. The next driver sweeps before it publishes, and must keep the lease and withdraw the GPU.
	n.Kubectl(t, "patch", "resourceclaim", "lasts", "--type=merge", "-p", `{"metadata":{"finalizers":null}}`).Must(t)
	n.Kubectl(t, "delete", "resourceclaim", "lasts").Must(t)
	n.killDriver(t)
	n.Accelgate(t, "drain", "gpu=0").Must(t)
	n.awaitOffer(t, "gpu-2 gpu-3")
	n.Accelgate(t, "run", "--devices", "gpu=1", "--", "true").MustFail(t, "gpu=1")

	// The pod goes while neither the kubelet nor the driver can learn of it. A kubelet without its checkpoint never unprepares it.
	n.Kubelet.Stop(syscall.SIGKILL)
	n.killDriver(t)
	n.Kubectl(t, "delete", "pod", "lasts", "--force").Must(t)
	testrig.Check(t, os.Remove("/var/lib/kubelet/dra_manager_state"))
	if leases := n.Leases(t); len(leases) != 1 {
		t.Fatalf("want the claim's lease: %+v", leases)
	}
	n.Kubelet.Start(t)
	testrig.Eventually(t, "the lease of the vanished claim to end", func() bool { return len(n.Leases(t)) == 0 })
}

// crash kills a pod's container, calls whileDown, and waits for the restart.
func (n *node) crash(t *testing.T, pod string, whileDown func()) {
	t.Helper()
	id := n.Kubectl(t, "get", "pod", pod, "-o", "jsonpath={.status.containerStatuses[0].containerID}").Must(t)
	testrig.Run(t, "ctr", "-n", "k8s.io", "tasks", "kill", "--signal", "KILL", strings.TrimPrefix(id, "containerd://")).Must(t)
	whileDown()
	n.Await(t, pod+" to restart", "1 true", "pod", pod, "-o", "jsonpath={.status.containerStatuses[0]['restartCount','started']}")
}

// Each pod makes a link for the GPU that it opened, which fails if another pod has that GPU at the time.
// It ends only when it can take a ticket, so the queue is not yet empty at any restart, however fast the machine is.
const queuedScript = `; set -e; mark=/marks/$(basename /dev/nvidia[0-9])
[ "$(readlink $mark)" = $HOSTNAME ] || ln -s $HOSTNAME $mark; sleep 2
until rmdir $(ls -d /marks/ticket-* | head -n 1); do sleep 0.2; done 2>/dev/null; rm $mark`

func testQueueThroughRestarts(t *testing.T, n *node) {
	pods, marks := 8, testrig.Dir(t)
	if *long {
		pods = 20
	}
	manifest := ""
	for i := range pods {
		name := fmt.Sprint("queued-", i)
		manifest += claim(name, gpuRequest("")) + pod{
			restart: "OnFailure", name: name,
			script: n.probe() + queuedScript,
			spec:   fmt.Sprintf("volumes: [{name: marks, hostPath: {path: %s}}],", marks), container: "volumeMounts: [{name: marks, mountPath: /marks}],",
		}.claiming().manifest(t)
	}
	n.Apply(t, manifest).Must(t)
	tickets := 0
	awaitEnded := func(count int) {
		// Two more may end meanwhile, so that a restart meets claims that are being prepared and unprepared.
		for ; tickets < min(count+2, pods); tickets++ {
			testrig.Check(t, os.Mkdir(fmt.Sprint(marks, "/ticket-", tickets), 0o755))
		}
		n.AwaitThat(t, fmt.Sprint(count, " pods to end"), func(output string) bool {
			return strings.Count(output, "Succeeded") >= count
		}, "pods", "-o", "jsonpath={.items[*].status.phase}")
	}
	for ended := 1; ended < pods-2; ended += 4 {
		awaitEnded(ended)
		if ended%8 == 1 {
			n.killDriver(t)
		} else {
			n.Kubelet.Stop(syscall.SIGKILL)
			n.Kubelet.Start(t)
		}
	}
	awaitEnded(pods)
	// containerd gives up a start whose kubelet is killed. That is the only failure that a pod may have had.
	failures := n.Kubectl(t, "get", "pods", "-o", `jsonpath={range .items[*]}{.status.containerStatuses[0].lastState.terminated}{"\n"}{end}`).Must(t)
	for failure := range strings.Lines(failures) {
		if failure != "\n" && (!strings.Contains(failure, "StartError") || strings.Contains(failure, "accelgate-hook:")) {
			t.Errorf("a pod failed: %s", failure)
		} else if failure != "\n" {
			t.Log(failure)
		}
	}
	for i := range pods {
		output := n.Kubectl(t, "logs", fmt.Sprint("queued-", i)).Must(t)
		minor := slices.IndexFunc([]string{"0", "1", "2", "3"}, func(m string) bool { return strings.Contains(output, "/dev/nvidia"+m+": open") })
		if n.checkProbe(t, output, fmt.Sprint("gpu-", minor)); minor < 0 || strings.Contains(output, "File exists") {
			t.Errorf("queued-%d had no GPU to itself:\n%s", i, output)
		}
	}
	testrig.Eventually(t, "the leases of the ended pods to end", func() bool { return len(n.Leases(t)) == 0 })
	n.Kubectl(t, "delete", "pods,resourceclaims", "--all").Must(t)
}

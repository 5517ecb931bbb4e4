package kubernetes

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"accelgate/internal/testrig"
)

func TestPodsUnderTheWrapper(t *testing.T) {
	withNode(t, []string{"setup", "containerd", "--default"}, func(t *testing.T, n *node) {
		asking := func(name, annotations string) pod {
			return pod{name: name, script: n.probe() + idle, restart: "Always", metadata: "annotations: {" + annotations + "},"}
		}
		both := asking("both", `accelgate.devices.one: "gpu=0", accelgate.devices.two: "gpu=1"`)
		both.containers = []string{"one", "two", "three"}
		n.Apply(t, both.manifest(t)).Must(t)
		for container, names := range map[string][]string{"one": {"gpu-0"}, "two": {"gpu-1"}, "three": nil} {
			n.checkProbe(t, n.output(t, "both", inDefault, "--container="+container), names...)
		}
		n.Apply(t, asking("counts", `accelgate.devices: "gpu:1"`).manifest(t)).Must(t)
		n.checkProbe(t, n.output(t, "counts"), "gpu-3")
		var holders []string
		for _, held := range n.Leases(t) {
			holders = append(holders, fmt.Sprint(held.Namespace, "/", held.Pod, "/", held.Name))
		}
		if slices.Sort(holders); !slices.Equal(holders, []string{"default/both/one", "default/both/two", "default/counts/"}) {
			t.Errorf("the leases are those of %q; a pause container must have none", holders)
		}
		if metrics := n.Accelgate(t, "status", "--prometheus").Must(t); !strings.Contains(metrics, `pod="counts"`) {
			t.Errorf("the metrics name no pod:\n%s", metrics)
		}

		n.crash(t, "counts", func() { n.Accelgate(t, "run", "--devices", "gpu=3", "--", "true").MustFail(t, "gpu=3") })
		n.checkProbe(t, n.output(t, "counts"), "gpu-3")

		n.Namespace(t, "other")
		n.Apply(t, asking("late", `accelgate.devices: "gpu=3"`).manifest(t), "--namespace=other").Must(t)
		n.AwaitThat(t, "a refusal", func(events string) bool {
			if strings.Contains(events, "counts") || strings.Contains(events, "sleep") {
				t.Errorf("a pod's events tell of another namespace: %s", events)
			}
			return strings.Contains(events, "gpu=3")
		}, "events", "--namespace=other", "-o", "jsonpath={.items[*].message}")
		n.Apply(t, asking("spy", `accelgate.devices: "gpu=all+monitor"`).manifest(t)+
			asking("keeps", `accelgate.devices: "gpu=2+keep=24h"`).manifest(t)).Must(t)
		n.awaitEvent(t, "spy", "policy.monitor_namespaces")
		n.awaitEvent(t, "keeps", "a pod needs none")
		n.Kubectl(t, "delete", "--namespace=other", "pod", "late", "--grace-period=1").Must(t)
		n.clear(t)

		// With the driver beside the wrapper, a claim is all that a container gets, and doctor names the way round the scheduler.
		n.deployDriver(t)
		greedy := pod{name: "greedy", script: n.probe() + idle, container: "env: [{name: NVIDIA_VISIBLE_DEVICES, value: all}],"}
		n.Apply(t, claim("greedy", gpuWithIndex(2))+greedy.claiming().manifest(t)).Must(t)
		n.checkProbe(t, n.output(t, "greedy"), "gpu-2")
		testrig.CopyFile(t, testrig.Tool(t, "containerd"), "/usr/bin/containerd") // where doctor looks for it
		if report := n.Accelgate(t, "doctor", "--json").Stdout; !strings.Contains(report, "host.kubernetes") {
			t.Errorf("doctor does not warn:\n%s", report)
		}
		n.clear(t)
	})
}

package kubernetes

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"testing"

	"accelgate/internal/testrig"
	"accelgate/internal/testrig/kubernetes"
	"accelgate/internal/testrig/machine"
)

const (
	gpus          = 4
	driverVersion = "550.54.15"
	image         = "localhost/work:1"
	manifests     = "../../packaging/kubernetes/"
)

// node has four NVIDIA GPUs and an FPGA. GPUs 2 and 3 are on NUMA node 1, and GPU 3 is of another model.
type node struct {
	*testrig.Host
	*kubernetes.Cluster
	machine *machine.Machine
	fpga    string // its device node
}

func withNode(t *testing.T, setUp []string, body func(t *testing.T, n *node)) {
	testrig.DRAImage(t)
	// A kubelet needs the cpu and memory controllers, which only the host's own layout has.
	testrig.Isolated(t, testrig.CurrentMode(), func(t *testing.T) {
		testrig.InstallPrograms(t)
		n := &node{Host: testrig.NewHost(t, 0, 0), machine: machine.At(t, testrig.Dir(t))}
		n.machine.InstallNVIDIA(driverVersion, "12.4")
		for minor := range gpus {
			gpu := machine.NVIDIA{Address: fmt.Sprintf("0000:1%d:00.0", minor), Minor: minor, NUMA: minor / 2}
			if minor == 3 {
				gpu.Model = "NVIDIA L4"
			}
			n.machine.AddNVIDIA(gpu)
		}
		n.fpga, _ = n.machine.AddIntelFPGA("0000:af:00.0", "dfl")
		n.Discovery, n.Tables = fmt.Sprintf("root = %q", n.machine.Root), "[policy]\nallow_monitor = true"
		n.Save(t)
		n.Cluster = kubernetes.Start(t, func() {
			if setUp != nil {
				n.Accelgate(t, setUp...).Must(t)
			}
		})
		n.Import(t, image, testrig.GlibcImage(t), "sh")
		body(t, n)
	})
}

// deployDriver applies the shipped manifest as it is.
func (n *node) deployDriver(t *testing.T) {
	n.Load(t, testrig.DRAImage(t))
	n.Apply(t, testrig.ReadFile(t, manifests+"accelgate-dra.yaml")).Must(t)
	n.awaitOffer(t, "fpga-0 gpu-0 gpu-1 gpu-2 gpu-3")
}

func (n *node) awaitOffer(t *testing.T, names string) {
	t.Helper()
	n.AwaitThat(t, "the node to offer "+names, func(output string) bool {
		return strings.Join(slices.Sorted(strings.FieldsSeq(output)), " ") == names
	}, "resourceslices", "-o", "jsonpath={.items[*].spec.devices[*].name}")
}

// probe is a script that tries every GPU by its path and by a node made inside, and then loads CUDA.
func (n *node) probe() string {
	script := "probe " + n.fpga
	for minor := range gpus {
		script += fmt.Sprintf(" /dev/nvidia%d %d:%[1]d", minor, n.machine.Major("nvidia-frontend"))
	}
	return script + "; load libcuda.so.1 2>/dev/null"
}

// checkProbe wants exactly the named devices to have opened, such as gpu-1 and fpga-0.
func (n *node) checkProbe(t *testing.T, output string, names ...string) {
	t.Helper()
	want := map[string]string{n.fpga: "absent", "libcuda.so.1": "absent"}
	if slices.Contains(names, "fpga-0") {
		want[n.fpga] = "open"
	}
	for minor := range gpus {
		path, number := fmt.Sprint("/dev/nvidia", minor), fmt.Sprintf("%d:%d", n.machine.Major("nvidia-frontend"), minor)
		if want[path], want[number] = "absent", "refused"; slices.Contains(names, fmt.Sprint("gpu-", minor)) {
			want[path], want[number], want["libcuda.so.1"] = "open", "open", driverVersion
		}
	}
	testrig.CheckVerdicts(t, output, want)
}

// pod describes a pod. Metadata, spec and container are further fields of those, each followed by a comma.
type pod struct {
	name, script, restart     string
	metadata, spec, container string
	containers                []string // "main" if empty
}

func (p pod) manifest(t *testing.T) string {
	var containers []string
	if p.containers == nil {
		p.containers = []string{"main"}
	}
	for _, name := range p.containers {
		containers = append(containers, fmt.Sprintf("{%s name: %s, image: %q, imagePullPolicy: Never, command: %s}",
			p.container, name, image, kubernetes.List(t, "sh", "-c", p.script)))
	}
	return fmt.Sprintf("---\napiVersion: v1\nkind: Pod\nmetadata: {%s name: %s}\n"+
		"spec: {%s restartPolicy: %s, terminationGracePeriodSeconds: 0, containers: [%s]}\n",
		p.metadata, p.name, p.spec, cmp.Or(p.restart, "Never"), strings.Join(containers, ", "))
}

// claiming returns the pod with a claim of its own name.
func (p pod) claiming() pod {
	p.spec += fmt.Sprintf("resourceClaims: [{name: devices, resourceClaimName: %s}],", p.name)
	p.container += "resources: {claims: [{name: devices}]},"
	return p
}

func claim(name, devices string) string {
	return fmt.Sprintf("---\napiVersion: resource.k8s.io/v1\nkind: ResourceClaim\nmetadata: {name: %s}\nspec: {devices: {%s}}\n", name, devices)
}

// gpuRequest takes further fields of the request, each followed by a comma.
func gpuRequest(fields string) string {
	return "requests: [{name: gpu, exactly: {" + fields + " deviceClassName: gpu.accelgate}}]"
}

func selecting(expression string) string {
	return fmt.Sprintf("selectors: [{cel: {expression: %q}}],", expression)
}

func gpuWithIndex(index int) string {
	return gpuRequest(selecting(fmt.Sprint(`device.attributes["accelgate"].index == `, index)))
}

// idle keeps a pod running after its script.
const idle = "; echo ready; sleep 1000"

// output waits for a container whose script ends in idle, and returns what it printed.
func (n *node) output(t *testing.T, pod string, flags ...string) (output string) {
	t.Helper()
	n.Await(t, pod+" to run", "Running", append([]string{"pod", pod, "-o", "jsonpath={.status.phase}"}, flags[:min(len(flags), 1)]...)...)
	testrig.Eventually(t, "the output of "+pod, func() bool {
		output = n.Kubectl(t, append([]string{"logs", pod}, flags...)...).Stdout
		return strings.Contains(output, "ready\n")
	})
	return output
}

// inDefault is the first of output's flags, when there are more.
const inDefault = "--namespace=default"

// allocated is the scheduler's own record of a claim.
func (n *node) allocated(t *testing.T, claim string) []string {
	t.Helper()
	return strings.Fields(n.Kubectl(t, "get", "resourceclaim", claim, "-o", "jsonpath={.status.allocation.devices.results[*].device}").Must(t))
}

func (n *node) awaitEvent(t *testing.T, pod, phrase string) (events string) {
	t.Helper()
	n.AwaitThat(t, "an event of "+pod+" with "+phrase, func(output string) bool { events = output; return strings.Contains(output, phrase) },
		"events", "--field-selector=involvedObject.name="+pod, "-o", "jsonpath={.items[*].message}")
	return events
}

// clear deletes the pods and claims of the default namespace, and waits for the leases to end.
func (n *node) clear(t *testing.T) {
	t.Helper()
	n.Kubectl(t, "delete", "pods", "--all", "--grace-period=1").Must(t)
	n.Kubectl(t, "delete", "resourceclaims", "--all", "--ignore-not-found").Must(t)
	testrig.Eventually(t, "the leases to end", func() bool { return len(n.Leases(t)) == 0 })
}

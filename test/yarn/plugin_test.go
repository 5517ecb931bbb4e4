package yarn_test

import (
	"fmt"
	"os"
	"strings"
	"syscall"
	"testing"

	"accelgate/internal/hadoop/hadoopconf"
	"accelgate/internal/testrig"
	"accelgate/internal/testrig/machine"
	"accelgate/internal/testrig/yarn"
)

// newNUMANode has GPUs 0 and 2 on one NUMA node, GPUs 1 and 3 on another, and two FPGAs. Minors run against indices.
func newNUMANode(t *testing.T) node {
	m := machine.At(t, testrig.Dir(t))
	m.InstallNVIDIA("550.54.15", "12.4")
	paths := map[string][]string{}
	for i := range 4 {
		m.AddNVIDIA(machine.NVIDIA{Address: fmt.Sprintf("0000:1%d:00.0", i), Minor: 3 - i, NUMA: i % 2})
		paths[fmt.Sprint("gpu", i)] = []string{m.Path(fmt.Sprint("/dev/nvidia", 3-i))}
	}
	for i := range 2 {
		port, _ := m.AddIntelFPGA(fmt.Sprintf("0000:2%d:00.0", i), machine.OPAE)
		paths[fmt.Sprint("fpga", i)] = []string{m.Path(port)}
	}
	for _, nodes := range paths {
		testrig.Check(t, os.Chmod(nodes[0], 0o666))
	}
	host := testrig.NewHost(t, 0, 0)
	host.Discovery = fmt.Sprintf("root = %q", m.Root)
	host.Save(t)
	n := node{Cluster: yarn.New(t, host), host: host, paths: paths}
	n.Schedule(t, "gpu", "fpga")
	return n
}

func TestDevicePlugins(t *testing.T) {
	testrig.Isolated(t, testrig.V2, func(t *testing.T) {
		n := newNUMANode(t)
		n.Set(t, yarn.ResourceTypes, "yarn.resource-types", "yarn.io/gpu,yarn.io/fpga,example.com/gpu")
		n.UseClass(t)
		n.UsePlugins(t, map[string]string{"gpu": "yarn.io/gpu", "fpga": "yarn.io/fpga"})
		n.Start(t)

		t.Run("a job gets the best connected GPUs", func(t *testing.T) {
			equal(t, "the devices", n.runProbe(t, yarn.Job{GPUs: 2, FPGAs: 1}), "fpga0,gpu0,gpu2")
			equal(t, "the devices of a job that asked for none", n.runProbe(t, yarn.Job{}), "")
		})
		t.Run("a drained GPU comes last", n.avoidsDrained)
		t.Run("a GPU that the host has leased comes last", n.avoidsLeased)
		t.Run("switching plugins under running jobs", n.switchesPlugins)
		t.Run("two plugins for one device are refused", func(t *testing.T) {
			n.KillNodeManager()
			n.UsePlugins(t, map[string]string{"gpu": "example.com/gpu"})
			n.Set(t, yarn.Site, yarn.Plugins, "yarn.io/gpu")
			n.Set(t, yarn.Site, "accelgate.yarn.gpu.devices", "")
			n.wantNoStart(t, "have a device in common")
		})
		t.Run("the plugin without the class is refused", func(t *testing.T) {
			n.KillNodeManager()
			n.UsePlugins(t, map[string]string{"gpu": "example.com/gpu"})
			n.Set(t, yarn.Site, yarn.NodeManager+"container-executor.class", hadoopconf.LinuxExecutorClass)
			n.wantNoStart(t, "works only with accelgate's executor class")
		})
	})
}

func (n node) avoidsDrained(t *testing.T) {
	n.host.Accelgate(t, "drain", "gpu=0").Must(t)
	var holders []holder
	var opened []string
	for range 3 {
		h := n.hold(t, yarn.Job{GPUs: 1})
		holders, opened = append(holders, h), append(opened, h.devices)
	}
	equal(t, "the three jobs' devices", sorted(opened...), "gpu1 gpu2 gpu3")
	// The ResourceManager still counts four.
	n.Run(t, yarn.Job{GPUs: 1, Script: "true"}).MustFail(t, "gpu=0", "drained")
	n.host.Accelgate(t, "resume", "gpu=0").Must(t)
	equal(t, "the devices after resume", n.runProbe(t, yarn.Job{GPUs: 1}), "gpu0")
	for _, h := range holders {
		h.finish(t)
	}
}

func (n node) avoidsLeased(t *testing.T) {
	run := testrig.Start(t, n.host.Command(t, "run", "--devices", "gpu=0,1", "--", "sh", "-c", "echo started; exec sleep 1000"))
	testrig.Eventually(t, "the host's job to start", func() bool { return run.Ended() || strings.Contains(run.Output(), "started") })
	equal(t, "the devices", n.runProbe(t, yarn.Job{GPUs: 2}), "gpu2,gpu3")
	run.Stop(syscall.SIGTERM)
}

// A job outlives each restart, on the devices that the next NodeManager would otherwise give out.
func (n node) switchesPlugins(t *testing.T) {
	one := yarn.Job{GPUs: 1, FPGAs: 1}
	first := n.hold(t, one)
	n.UsePlugins(t, nil)
	n.restartNodeManager(t)
	second := n.hold(t, one)
	equal(t, "the devices under our plugins, and then under Hadoop's", first.devices+" "+second.devices, "fpga0,gpu0 fpga1,gpu1")
	first.finish(t)

	// Three GPUs, the running job's among them, get another resource name.
	n.UsePlugins(t, map[string]string{"gpu": "example.com/gpu", "fpga": "yarn.io/fpga"})
	n.Set(t, yarn.Site, "accelgate.yarn.gpu.devices", "gpu=0-2")
	n.Set(t, yarn.Site, yarn.Plugins, "yarn.io/gpu")
	n.Set(t, yarn.Site, yarn.Plugins+".gpu.allowed-gpu-devices", "3:0")
	n.restartNodeManager(t)
	equal(t, "the running job's record", n.allocated(t, second.Container), second.devices)

	// The ResourceManager counts that GPU under its old name, so it sends a job that the node has no room for.
	var third *yarn.Application
	testrig.Eventually(t, "the ResourceManager to accept the new resource", func() bool {
		var err error
		third, err = n.TrySubmit(t, yarn.Job{Resources: map[string]int{"example.com/gpu": 3}, Script: n.probe(t)})
		return err == nil
	})
	testrig.Eventually(t, "the job to wait on the node", func() bool {
		return strings.Contains(n.NodeManagerLog(t), third.Container+" waits for") || third.Ended(t)
	})
	equal(t, "the record of the job that waits", n.allocated(t, third.Container), "")
	second.finish(t)
	equal(t, "its devices later", n.checkOpened(t, third.Container, third.Wait(t).Must(t)), "gpu0,gpu1,gpu2")
}

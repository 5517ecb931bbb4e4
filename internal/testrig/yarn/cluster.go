// Package yarn runs a real ResourceManager and NodeManager on loopback, as an unprivileged
// account, with accelgate installed where its packages put it. Use it inside testrig.Isolated.
//
//	host := testrig.NewHost(t, 2, 1)
//	cluster := yarn.New(t, host)
//	cluster.Set(t, yarn.Site, "yarn.nodemanager.runtime.linux.allowed-runtimes", "default,docker")
//	cluster.SetExecutor(t, "docker", "module.enabled", "true")
//	cluster.Start(t)
//	job := cluster.Submit(t, yarn.Job{GPUs: 1, Script: "echo ready; " + yarn.Hold + "; exit 7"})
//	job.WaitFor(t, "ready")
//	job.Release(t)
//	result := job.Wait(t) // Code 7, Stdout "ready\n"
package yarn

import (
	"cmp"
	"fmt"
	"os"
	"regexp"
	"strings"
	"syscall"
	"testing"

	"accelgate/internal/testrig"
)

// Where things are, in the Isolated test's own view of /usr and /etc.
const (
	ConfDir  = "/etc/hadoop/conf"
	Executor = "/usr/lib/accelgate/bin/container-executor"
	Shims    = "/usr/lib/accelgate/yarn"
	Jar      = "/usr/lib/accelgate/accelgate-yarn.jar"
)

// WebPort is where the NodeManager's web service listens, on 127.0.0.1.
const WebPort = 8042

// Cluster is one ResourceManager and one NodeManager.
type Cluster struct {
	Version          string // of Hadoop; $ACCELGATE_TEST_HADOOP, else 3.4.2. Change it before Start.
	Dir              string // holds the directories below
	LocalDir, LogDir string // the NodeManager's
	Hierarchy        string // as both configurations name it
	CgroupDir        string // where the containers' device cgroups appear
	ClassPath        string // the NodeManager's, after Hadoop's jars

	cgroup                       string     // holds every process of the cluster
	owner                        testing.TB // started the daemons; a NodeManager that a subtest restarts lives as long as they do
	settings                     map[File]map[string]string
	executor                     map[string]map[string]string
	resourceManager, nodeManager *daemon
	submitter                    *submitter
	nodeManagerLogs              []string // oldest first
}

// New installs accelgate, makes the accounts, and writes a working configuration to ConfDir.
// The NodeManager discovers through the shims, and has a plugin for each kind in host.Devices.
func New(t testing.TB, host *testrig.Host) *Cluster {
	t.Helper()
	dir := testrig.Dir(t)
	c := &Cluster{
		Version: cmp.Or(os.Getenv("ACCELGATE_TEST_HADOOP"), "3.4.2"),
		Dir:     dir, LocalDir: dir + "/local", LogDir: dir + "/logs",
		cgroup: testrig.Cgroup(t),
	}
	testrig.Overlay(t, "/usr")
	addAccounts(t, dir+"/home")
	install(t)
	for _, directory := range []string{c.LocalDir, c.LogDir, dir + "/recovery", dir + "/tmp"} {
		mkdirFor(t, directory, Daemons)
	}
	c.configure(t, host, c.makeHierarchy(t))
	t.Cleanup(func() {
		if t.Failed() && c.nodeManager != nil {
			t.Logf("the NodeManager's warnings and errors:\n%s", c.nodeManager.problems(t))
		}
	})
	return c
}

// Start starts both daemons with the files now in ConfDir, and waits for the node to register.
func (c *Cluster) Start(t testing.TB) {
	t.Helper()
	testrig.Check(t, c.TryStart(t))
}

// TryStart is Start, but returns the errors of a daemon that exits.
func (c *Cluster) TryStart(t testing.TB) error {
	t.Helper()
	c.owner = t
	c.resourceManager = c.startDaemon(t, "resourcemanager.ResourceManager", "")
	c.startNodeManager(t)
	c.submitter = c.startSubmitter(t)
	return c.awaitNode(t)
}

// Stop kills both daemons and forgets their applications, so that Start begins anew.
func (c *Cluster) Stop(t testing.TB) {
	t.Helper()
	for _, d := range []*daemon{c.submitter.daemon, c.nodeManager, c.resourceManager} {
		d.Stop(syscall.SIGKILL)
	}
	c.nodeManagerLogs = nil
	testrig.Check(t, os.RemoveAll(c.Dir+"/recovery"))
	mkdirFor(t, c.Dir+"/recovery", Daemons)
}

// KillNodeManager ends it with SIGKILL. Its jobs keep running.
func (c *Cluster) KillNodeManager() { c.nodeManager.Stop(syscall.SIGKILL) }

// StartNodeManager starts it again, and waits until it has recovered its containers and registered.
func (c *Cluster) StartNodeManager(t testing.TB) {
	t.Helper()
	testrig.Check(t, c.TryStartNodeManager(t))
}

// TryStartNodeManager is StartNodeManager, but returns the errors of a NodeManager that exits.
func (c *Cluster) TryStartNodeManager(t testing.TB) error {
	t.Helper()
	c.startNodeManager(t)
	return c.awaitNode(t)
}

func (c *Cluster) startNodeManager(t testing.TB) {
	t.Helper()
	c.nodeManager = c.startDaemon(t, "nodemanager.NodeManager", c.ClassPath)
	c.nodeManagerLogs = append(c.nodeManagerLogs, c.nodeManager.log)
}

// Pids are those of the ResourceManager and the NodeManager.
func (c *Cluster) Pids() []int { return []int{c.resourceManager.Pid(), c.nodeManager.Pid()} }

// NodeManagerLog is what the latest NodeManager has logged, each call of the executor included.
func (c *Cluster) NodeManagerLog(t testing.TB) string {
	t.Helper()
	return testrig.ReadFile(t, c.nodeManager.log)
}

// Node is the ResourceManager's view of the node.
type Node struct {
	State     string           // such as RUNNING or UNHEALTHY
	Health    string           // why it is unhealthy
	Resources map[string]int64 // by name, such as yarn.io/gpu
}

// Node asks the ResourceManager about the node.
func (c *Cluster) Node(t testing.TB) Node {
	t.Helper()
	a := c.submitter.mustCall(t, request{Verb: "node", User: Tenant})
	return Node{State: a.State, Health: a.Diagnostics, Resources: a.Resources}
}

func (c *Cluster) awaitNode(t testing.TB) (err error) {
	t.Helper()
	testrig.Eventually(t, "the NodeManager to register", func() bool {
		for _, d := range []*daemon{c.resourceManager, c.nodeManager, c.submitter.daemon} {
			if d.Ended() {
				err = fmt.Errorf("%s ended:\n%s", d.class, d.problems(t))
				return true
			}
		}
		return strings.Contains(c.NodeManagerLog(t), "Registered with ResourceManager") && c.Node(t).State != ""
	})
	return err
}

// problems is the end of the log, without routine lines and stack frames.
func (d *daemon) problems(t testing.TB) string {
	routine := regexp.MustCompile(`(?m)^(\S+ (INFO|DEBUG) .*|(STARTUP_MSG|INFO): .*|` +
		`.* com\.sun\.jersey.*|main : .*|\tat .*|\t\.\.\. .*)?\n`)
	log := routine.ReplaceAllString(testrig.ReadFile(t, d.log), "")
	return log[max(0, len(log)-8000):]
}

// Package kubernetes runs a real cluster of one node inside an isolated test.
package kubernetes

import (
	"crypto/rand"
	"fmt"
	"os/exec"
	"runtime"
	"strings"
	"syscall"
	"testing"

	"golang.org/x/sys/unix"

	"accelgate/internal/testrig"
)

// Node is the name of the only node.
const Node = "node1"

const (
	programs    = testrig.Cache + "/kubernetes/bin/"
	nodeAddress = "10.77.0.1"
	// serviceAddress is that of the service "kubernetes". The node has it too, so pods need no kube-proxy.
	serviceAddress = "10.77.2.1"
)

// Cluster is an API server, a scheduler, a controller manager, a kubelet and containerd.
type Cluster struct {
	Kubelet, Containerd *testrig.Daemon
	dir                 string
}

// Start returns once pods can be created. beforeContainerd may change /etc/containerd/config.toml.
func Start(t *testing.T, beforeContainerd func()) *Cluster {
	t.Helper()
	testrig.UseEngines(t, testrig.Current)
	c := &Cluster{dir: testrig.Dir(t)}
	cgroup := c.shieldHost(t)
	c.startControlPlane(t)
	c.configureContainerd(t)
	beforeContainerd()
	c.Containerd = testrig.StartDaemon(t, []string{testrig.Tool(t, "containerd")}, []string{"ctr", "--connect-timeout", "200ms", "version"})
	t.Cleanup(func() { testrig.Containerd{}.DeleteTasks(t) })
	c.Import(t, "localhost/pause:1", testrig.Busybox(t), "sleep", "2147483647")

	testrig.WriteFile(t, c.dir+"/resolv.conf", "", 0o644)
	var files unix.Rlimit
	testrig.Check(t, unix.Getrlimit(unix.RLIMIT_NOFILE, &files))
	testrig.WriteFile(t, c.dir+"/kubelet.yaml", fmt.Sprintf(kubeletConfig, nodeAddress, cgroup, files.Max, c.dir), 0o644)
	c.Kubelet = testrig.StartDaemon(t, c.command("kubelet", "--config", c.dir+"/kubelet.yaml", "--node-ip", nodeAddress,
		"--hostname-override", Node), c.command("kubectl", "get", "--raw", "/api/v1/nodes/"+Node+"/proxy/healthz"))
	c.Await(t, "the node to be ready", "Ready", "node", Node, "-o", `jsonpath={.spec.taints}{.status.conditions[?(@.status=="True")].type}`)
	c.Namespace(t, "default")
	return c
}

const kubeletConfig = `apiVersion: kubelet.config.k8s.io/v1beta1
kind: KubeletConfiguration
address: %[1]s
authentication: {anonymous: {enabled: true}, webhook: {enabled: false}}
authorization: {mode: AlwaysAllow}
cgroupDriver: cgroupfs
cgroupRoot: %[2]s
enforceNodeAllocatable: []
protectKernelDefaults: true
makeIPTablesUtilChains: false
failSwapOn: false
failCgroupV1: false
oomScoreAdj: 0
maxOpenFiles: %[3]d
resolvConf: %[4]s/resolv.conf
volumePluginDir: %[4]s/volume-plugins
evictionHard: {memory.available: "0%%", nodefs.available: "0%%", nodefs.inodesFree: "0%%", imagefs.available: "0%%", imagefs.inodesFree: "0%%"}
imageGCHighThresholdPercent: 100
syncFrequency: 5s # a claim that could not be prepared waits this long for the next try
crashLoopBackOff: {maxContainerRestartPeriod: 2s}
featureGates: {DRAExtendedResource: true, KubeletCrashLoopBackOffMax: true}
`

// shieldHost keeps what the kubelet changes away from the machine, and returns the cgroup for the pods.
func (c *Cluster) shieldHost(t *testing.T) (cgroup string) {
	testrig.Overlay(t, "/var/log")
	testrig.Tmpfs(t, "/var/lib/kubelet", 64<<20)
	// With protectKernelDefaults, the kubelet sets no sysctl, but insists on these values. So files cover them.
	for name, value := range map[string]string{
		"kernel/panic": "10", "kernel/panic_on_oops": "1", "vm/overcommit_memory": "1", "vm/panic_on_oom": "0",
		"kernel/keys/root_maxkeys": "1000000", "kernel/keys/root_maxbytes": "25000000",
	} {
		testrig.WriteFile(t, c.dir+"/sysctl/"+name, value+"\n", 0o644)
		testrig.Check(t, unix.Mount(c.dir+"/sysctl/"+name, "/proc/sys/"+name, "", unix.MS_BIND, ""))
	}
	for _, address := range []string{nodeAddress, serviceAddress} {
		testrig.Run(t, "ip", "address", "add", address+"/32", "dev", "lo").Must(t)
	}
	return testrig.MakeCgroup(t)
}

func (c *Cluster) command(program string, args ...string) []string {
	return append([]string{"env", "KUBECACHEDIR=" + c.dir + "/cache", programs + program, "--kubeconfig", c.dir + "/kubeconfig"}, args...)
}

func (c *Cluster) startControlPlane(t *testing.T) {
	key, certificate, token := c.dir+"/api.key", c.dir+"/api.crt", rand.Text()
	testrig.Run(t, "openssl", "req", "-x509", "-newkey", "rsa:2048", "-nodes", "-days", "2", "-subj", "/CN=test",
		"-addext", "subjectAltName=IP:"+serviceAddress, "-keyout", key, "-out", certificate).Must(t)
	testrig.WriteFile(t, c.dir+"/tokens.csv", token+",admin,admin,system:masters\n", 0o600)
	testrig.WriteFile(t, c.dir+"/kubeconfig", fmt.Sprintf(`current-context: test
contexts: [{name: test, context: {cluster: test, user: admin}}]
clusters: [{name: test, cluster: {server: "https://%s", certificate-authority: %s}}]
users: [{name: admin, user: {token: %s}}]
`, serviceAddress, certificate, token), 0o600)
	start := func(command ...string) {
		process := exec.Command(command[0], command[1:]...)
		process.SysProcAttr = &syscall.SysProcAttr{Pdeathsig: syscall.SIGKILL}
		testrig.Start(t, process) // killed at the end, since a graceful stop takes a minute
	}
	start(programs+"etcd", "--data-dir", "/run/etcd")
	start(programs+"kube-apiserver", "--etcd-servers", "http://localhost:2379", "--secure-port", "443", "--advertise-address", nodeAddress,
		"--service-cluster-ip-range", "10.77.2.0/24", "--tls-cert-file", certificate, "--tls-private-key-file", key,
		"--token-auth-file", c.dir+"/tokens.csv", "--authorization-mode", "RBAC", "--allow-privileged",
		"--kubelet-preferred-address-types", "InternalIP", "--service-account-key-file", key,
		"--service-account-signing-key-file", key, "--service-account-issuer", "https://"+serviceAddress, extendedResources)
	testrig.Eventually(t, "the API server", func() bool { return c.Kubectl(t, "get", "--raw", "/readyz").Code == 0 })
	start(c.command("kube-scheduler", "--leader-elect=false", "--secure-port", "0", extendedResources)...)
	start(c.command("kube-controller-manager", "--leader-elect=false", "--secure-port", "0", "--service-account-private-key-file", key,
		"--root-ca-file", certificate, "--flex-volume-plugin-dir", c.dir+"/volume-plugins", extendedResources)...)
}

const extendedResources = "--feature-gates=DRAExtendedResource=true"

func (c *Cluster) configureContainerd(t *testing.T) {
	testrig.WriteFile(t, c.dir+"/cni/10-test.conflist", `{"cniVersion":"0.4.0","name":"test","plugins":[{"type":"ptp",
		"ipam":{"type":"host-local","subnet":"10.77.1.0/24","routes":[{"dst":"10.77.0.0/16"}]}}]}`, 0o644)
	testrig.WriteFile(t, "/etc/containerd/config.toml", fmt.Sprintf(`version = 3
root = "%[1]s/containerd"
imports = ["/etc/containerd/conf.d/*.toml"]
[plugins."io.containerd.cri.v1.images".pinned_images]
sandbox = "localhost/pause:1"
[plugins."io.containerd.cri.v1.runtime"]
disable_apparmor = true
restrict_oom_score_adj = true
[plugins."io.containerd.cri.v1.runtime".cni]
bin_dirs = ["%[2]s/usr/lib/cni"]
conf_dir = "%[1]s/cni"
`, c.dir, testrig.Current.Dir()), 0o644)
}

// Import makes an image of a root filesystem.
func (c *Cluster) Import(t *testing.T, image, rootfs string, entrypoint ...string) {
	t.Helper()
	dir := testrig.Dir(t)
	testrig.Run(t, "tar", "-C", rootfs, "-cf", dir+"/layer.tar", ".").Must(t)
	digest, _, _ := strings.Cut(testrig.Run(t, "sha256sum", dir+"/layer.tar").Must(t), " ")
	testrig.WriteFile(t, dir+"/config.json", fmt.Sprintf(`{"architecture":%q,"os":"linux","config":{"Entrypoint":%s,"Env":["PATH=/bin"]},
		"rootfs":{"type":"layers","diff_ids":["sha256:%s"]}}`, runtime.GOARCH, List(t, entrypoint...), digest), 0o644)
	testrig.WriteFile(t, dir+"/manifest.json", fmt.Sprintf(`[{"Config":"config.json","RepoTags":[%q],"Layers":["layer.tar"]}]`, image), 0o644)
	testrig.Run(t, "tar", "-C", dir, "-cf", dir+"/image.tar", "manifest.json", "config.json", "layer.tar").Must(t)
	c.Load(t, dir+"/image.tar")
}

// Load gives the node the image in an archive.
func (*Cluster) Load(t *testing.T, archive string) {
	t.Helper()
	testrig.Run(t, "ctr", "-n", "k8s.io", "images", "import", "--local", archive).Must(t)
}

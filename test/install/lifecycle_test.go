//go:build packages

package install

import (
	"fmt"
	"os"
	"os/exec"
	"slices"
	"strings"
	"syscall"
	"testing"

	"accelgate/internal/testrig"
	"accelgate/test/install/manual"
)

// debian is a throwaway layer over the debootstrap root, held by a process that has it as its /.
type debian struct {
	t      *testing.T
	root   string
	holder *testrig.Process
}

func newDebian(t *testing.T) debian {
	dir := testrig.Dir(t)
	testrig.Run(t, "sh", "-ec", `
		cd "$0"; mkdir upper work root docker
		mount -t overlay overlay -o "lowerdir=$1/debian-root,upperdir=upper,workdir=work" root
		for dir in proc sys dev; do mount --rbind /$dir root/$dir; done
		mount -t tmpfs -o mode=755 tmpfs root/run
		mkdir -p root/var/lib/docker; mount --bind docker root/var/lib/docker
		mount --bind -o ro "$2" root/mnt`, dir, testrig.Cache, packages(t, oldVersion)+"/..").Must(t)
	d := debian{t: t, root: dir + "/root"}
	// pivot_root, because `docker exec` does not work from within a chroot.
	d.holder = testrig.Start(t, exec.Command("unshare", "--mount", "sh", "-ec",
		`cd "$0"; pivot_root . media; cd /; umount -l /media; echo ready; exec sleep infinity`, d.root))
	testrig.Eventually(t, "the root", func() bool { return d.holder.Output() != "" || d.holder.Ended() })
	if d.holder.Ended() {
		t.Fatal(d.holder.Wait())
	}
	return d
}

// path leads from here to a file in the root.
func (d debian) path(inside string) string { return d.root + inside }

func (d debian) command(script string) *exec.Cmd {
	command := exec.Command("nsenter", "--mount", "--target", fmt.Sprint(d.holder.Pid()), "sh", "-ec", script)
	command.Env = []string{"PATH=/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin", "HOME=/root", "DEBIAN_FRONTEND=noninteractive"}
	return command
}

func (d debian) run(script string) string {
	d.t.Helper()
	return testrig.Finish(d.t, d.command(script)).Must(d.t)
}

// startDocker returns the function that stops it again.
func (d debian) startDocker(cgroup string) func() {
	process := testrig.Start(d.t, d.command("exec dockerd --storage-driver vfs --bridge none --iptables=false --ip-forward=false --ip-masq=false "+
		"--shutdown-timeout 1 --exec-opt native.cgroupdriver=cgroupfs --cgroup-parent "+cgroup))
	stop := func() { process.Stop(syscall.SIGTERM) }
	d.t.Cleanup(stop)
	testrig.Eventually(d.t, "dockerd", func() bool { return process.Ended() || testrig.Finish(d.t, d.command("docker version")).Code == 0 })
	if process.Ended() {
		d.t.Fatal(process.Wait())
	}
	return stop
}

// contents lists every path but for the engine's and dpkg's own records, with the sums of what is in /etc.
func (d debian) contents() []string {
	return strings.Split(d.run(`
		find /etc /usr /var /run \( -path /var/lib/docker -o -path /var/log -o -path /var/cache -o -path /run/docker -o -path /run/containerd \
			-o -path /var/lib/apt -o -path /run/sudo -o -path /run/mount -o -name '*-old' \) -prune -o -printf '%p %m %u:%g\n'
		find /etc /var/lib/dpkg/statoverride -type f -exec md5sum {} +`), "\n")
}

const (
	application = "application_1700000000000_0001"
	container   = "container_1700000000000_0001_01_000001"
	pidFile     = "/srv/local/nmPrivate/" + application + "/" + container + "/" + container + ".pid"
)

func (d debian) addNodeManager() {
	testrig.WriteFile(d.t, d.path("/etc/hadoop/conf/container-executor.cfg"), "yarn.nodemanager.linux-container-executor.group=hadoop\n", 0o644)
	testrig.WriteFile(d.t, d.path(yarnSite), "<configuration><property><name>yarn.nodemanager.linux-container-executor.group</name>"+
		"<value>hadoop</value></property></configuration>", 0o644)
	d.run(`groupadd hadoop; useradd --system --gid hadoop yarn; useradd alice
		mkdir -p /srv/logs /srv/local/usercache "$(dirname ` + pidFile + `)"
		cd /srv/local/nmPrivate; touch tokens
		echo 'until [ -e /srv/finish ]; do sleep 0.1; done; exit 7' >script
		chown -R yarn:hadoop /srv/logs /srv/local`)
}

// launchJob has the executor start a job, as the NodeManager would, and wait for it.
func (d debian) launchJob() *testrig.Process {
	call := "exec setpriv --reuid yarn --regid hadoop --clear-groups " + executor + " alice alice "
	d.run(call + "0 " + application + " " + container + " /srv/local/nmPrivate/tokens /srv/local /srv/logs /bin/true")
	job := testrig.Start(d.t, d.command(call+strings.Join([]string{
		"1", application, container, "/srv/local/usercache/alice/appcache/" + application + "/" + container,
		"/srv/local/nmPrivate/script /srv/local/nmPrivate/tokens --http", pidFile, "/srv/local /srv/logs cgroups=none",
	}, " ")))
	d.t.Cleanup(func() { testrig.Finish(d.t, d.command("touch /srv/finish")); job.Wait() })
	testrig.Eventually(d.t, "the job", func() bool {
		_, err := os.Stat(d.path(pidFile))
		return err == nil || job.Ended()
	})
	return job
}

func (d debian) addGPUs() (host *testrig.Host, config string) {
	host, config = &testrig.Host{}, "\n[discovery]\nproviders = ['static']\n"
	for index := range 2 {
		gpu := testrig.FakeDevice{Kind: "gpu", Index: index, Path: fmt.Sprint("/srv/gpu", index), Major: testrig.FreeMajor(d.t), Minor: uint32(index)}
		testrig.Mknod(d.t, d.path(gpu.Path), gpu.Major, gpu.Minor)
		host.Devices = append(host.Devices, gpu)
		config += fmt.Sprintf("[[device]]\nkind = 'gpu'\nindex = %d\nid = %q\nnodes = ['%s:%s']\n", index, gpu.Name(), gpu.Path, gpu.Inside())
	}
	return host, config
}

func TestDebInstallsUpgradesAndPurges(t *testing.T) {
	packages(t, oldVersion)
	packages(t, newVersion)
	testrig.Isolated(t, testrig.V2, func(t *testing.T) {
		cgroup := testrig.Cgroup(t)
		d := newDebian(t)
		host, devices := d.addGPUs()
		d.addNodeManager()
		testrig.Run(t, "tar", "-C", testrig.Busybox(t), "-cf", d.path("/srv/image.tar"), ".").Must(t)
		stopDocker := d.startDocker(cgroup)
		d.run("docker import /srv/image.tar busybox; ln -s /mnt/" + oldVersion + " /srv/dist; echo 127.0.0.1 $(hostname) >>/etc/hosts")
		stopDocker()
		fresh := d.contents()

		d.run("cd /srv\n" + manual.Script(t, "install.md", "From packages"))
		if found := d.run("dpkg -L accelgate | xargs -I{} find {} -maxdepth 0 -type f -perm /6000"); found != "" {
			t.Errorf("a Docker host gets a setuid program: %s", found)
		}
		d.run("dpkg -i /srv/dist/accelgate-yarn_*.deb; accelgate setup")
		config := testrig.ReadFile(t, d.path(testrig.DefaultConfig)) + devices
		testrig.WriteFile(t, d.path(testrig.DefaultConfig), config, 0o644)
		stopDocker = d.startDocker(cgroup)
		probe := " " + strings.Join(host.Probe(), " ")
		d.run("docker run --detach --name held --runtime accelgate -e ACCELGATE_DEVICES=gpu:1 busybox sleep 3000; accelgate cdi generate")
		host.CheckProbe(t, d.run("docker exec held"+probe), "gpu1")
		const status = `accelgate status --json | grep -v '"seconds":'`
		leases, job := d.run(status), d.launchJob()

		// Between its two halves too, the NodeManager can run the executor.
		d.run("dpkg --unpack /mnt/" + newVersion + "/*.deb; setpriv --reuid yarn --regid hadoop --clear-groups " + executor + " --checksetup")
		d.run("dpkg --configure --pending; accelgate --version | grep -F " + newVersion)
		if testrig.ReadFile(t, d.path(testrig.DefaultConfig)) != config || d.run(status) != leases {
			t.Error("the upgrade changed the configuration or the leases")
		}
		host.CheckProbe(t, d.run("docker exec held"+probe), "gpu1")
		host.CheckProbe(t, d.run("docker run --rm --gpus all busybox"+probe), "gpu0")
		d.run("setpriv --reuid yarn --regid hadoop --clear-groups " + executor + " --checksetup")
		if job.Ended() {
			t.Fatalf("the job ended early: %s", job.Wait())
		}
		d.run("touch /srv/finish")
		if result := job.Wait(); result.Code != 7 || testrig.ReadFile(t, d.path(pidFile+".exitcode")) != "7" {
			t.Errorf("the waiting executor lost the job's exit code: %s", result)
		}

		d.run("docker rm --force held; accelgate drain gpu=1")
		stopDocker()
		d.run("dpkg --purge accelgate accelgate-yarn")
		checkSame(t, fresh, d.contents())
	})
}

// rpm runs the packages' scripts with other arguments than dpkg, and resets a file's group.
func TestRPMUpgradesAndErases(t *testing.T) {
	old, current := matching(t, packages(t, oldVersion)+"/*.rpm"), matching(t, packages(t, newVersion)+"/*.rpm")
	testrig.Isolated(t, testrig.V2, func(t *testing.T) {
		d := newDebian(t)
		d.addNodeManager()
		rpm := func(args ...string) {
			testrig.Run(t, "rpm", append([]string{"--root", d.root, "--dbpath", "/srv/rpm", "--nodeps"}, args...)...).Must(t)
		}
		rpm(append([]string{"--install"}, old...)...)
		d.run("accelgate setup")
		rpm(append([]string{"--upgrade"}, current...)...)
		d.run("grep -q accelgate-runtime /etc/docker/daemon.json; setpriv --reuid yarn --regid hadoop --clear-groups " + executor + " --checksetup")
		rpm("--erase", "accelgate-yarn", "accelgate")
		if left := d.run("find /etc /usr /var /run -name '*accelgate*'; grep -rl accelgate /etc || true"); left != "" {
			t.Errorf("erasing left:\n%s", left)
		}
	})
}

func checkSame(t *testing.T, before, after []string) {
	t.Helper()
	slices.Sort(before)
	slices.Sort(after)
	for label, lists := range map[string][2][]string{"lost": {before, after}, "left": {after, before}} {
		for _, line := range lists[0] {
			if _, found := slices.BinarySearch(lists[1], line); !found {
				t.Errorf("purge %s %s", label, line)
			}
		}
	}
}

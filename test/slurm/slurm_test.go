package slurm

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"testing"

	"golang.org/x/sys/unix"

	"accelgate/internal/testrig"
)

const slurmConf = `ClusterName=test
SlurmctldHost=%[1]s(127.0.0.1)
AuthType=auth/none
CredType=cred/none
SlurmUser=root
ProctrackType=proctrack/cgroup
TaskPlugin=task/cgroup
SelectType=select/cons_tres
SelectTypeParameters=CR_CPU
PropagateResourceLimits=NONE
SlurmdParameters=config_overrides
StateSaveLocation=%[2]s/state
SlurmdSpoolDir=%[2]s/spool
NodeName=node1 NodeAddr=127.0.0.1 CPUs=4 Gres=gpu:3,fpga:1
PartitionName=all Nodes=node1 Default=YES
`

// startSlurm runs setup on a slurm.conf that has only the node's line of what setup asks for, and then starts the daemons.
func startSlurm(t *testing.T, host *testrig.Host) {
	testrig.InstallPrograms(t)
	unpacked := testrig.Cache + "/debian"
	plugins, err := filepath.Glob(unpacked + "/usr/lib/*/slurm-wlm")
	testrig.Check(t, err)
	testrig.Check(t, os.Symlink(plugins[0], strings.TrimPrefix(plugins[0], unpacked)))
	// Under Debian's names, which end in -wlm, the node would have no devices.
	for _, name := range []string{"slurmd", "slurmctld", "slurmstepd"} {
		testrig.CopyFile(t, testrig.Tool(t, name+"-wlm"), "/usr/sbin/"+name)
	}
	for _, name := range []string{"scancel", "scontrol", "squeue"} {
		testrig.CopyFile(t, testrig.Tool(t, name), "/usr/bin/"+name)
	}
	dir, cgroup := testrig.Dir(t), testrig.MakeCgroup(t)
	for _, controller := range []string{"cpuacct", "cpuset", "devices", "freezer", "memory"} {
		if source := "/sys/fs/cgroup/" + controller + cgroup; slices.Contains(testrig.CgroupDirs(cgroup), source) {
			mount := dir + "/cgroup/" + controller
			testrig.Check(t, os.MkdirAll(mount, 0o755))
			testrig.Check(t, unix.Mount(source, mount, "", unix.MS_BIND, ""))
			t.Cleanup(func() { testrig.Check(t, unix.Unmount(mount, unix.MNT_DETACH)) })
		}
	}
	testrig.Check(t, os.Mkdir(dir+"/spool", 0o755))
	name, err := os.Hostname()
	testrig.Check(t, err)
	name, _, _ = strings.Cut(name, ".")
	testrig.WriteFile(t, "/etc/slurm/slurm.conf", fmt.Sprintf(slurmConf, name, dir), 0o644)
	testrig.WriteFile(t, "/etc/slurm/cgroup.conf", "CgroupPlugin=cgroup/v1\nConstrainDevices=yes\nCgroupMountpoint="+dir+"/cgroup\n", 0o644)
	// Slurm resolves no address on a host that has only 127.0.0.1.
	testrig.Run(t, "ip", "address", "add", "10.77.0.1/32", "dev", "lo").Must(t)
	host.Accelgate(t, "setup", "slurm").Must(t)
	testrig.StartDaemon(t, []string{"/usr/sbin/slurmctld", "-D"}, []string{"scontrol", "ping"})
	testrig.StartDaemon(t, []string{"/usr/sbin/slurmd", "-D", "-N", "node1"}, []string{"sh", "-c", "sinfo -h -o %t | grep -qx idle"})
}

// job tries every GPU by its node on the host, and then waits. Slurm 22.05 closes no other kind of device to a job.
type job struct{ *testrig.Process }

func startJob(t *testing.T, host *testrig.Host, launcher *exec.Cmd) job {
	script := testrig.Probe(t)
	for _, device := range host.Devices {
		if device.Kind == "gpu" {
			script += " " + device.Path
		}
	}
	launcher.Args, launcher.Dir = append(launcher.Args, "sh", "-c", script+"; echo ready; exec sleep 1000"), "/"
	return job{testrig.Start(t, launcher)}
}

func (j job) opened(t *testing.T) (names []string) {
	t.Helper()
	testrig.Eventually(t, "the job to start", func() bool {
		if j.Ended() {
			t.Fatal(j.Wait())
		}
		return strings.Contains(j.Output(), "ready")
	})
	for path, verdict := range testrig.Verdicts(j.Output()) {
		if verdict == "open" {
			names = append(names, filepath.Base(path))
		}
	}
	slices.Sort(names)
	return names
}

func TestSlurmAndTheHostNeverShareADevice(t *testing.T) {
	testrig.Isolated(t, testrig.V1, func(t *testing.T) {
		host := testrig.NewHost(t, 3, 1)
		startSlurm(t, host)
		forged := "--job-name=x\n     Nodes=node1 CPU_IDs=0 Mem=0 GRES=gpu:1(IDX:2)"
		if ended := startJob(t, host, exec.Command("srun", "--gres=gpu:1", forged)).Wait(); ended.Code == 0 || ended.Stdout != "" {
			t.Errorf("a job whose name imitates scontrol ran: %s", ended)
		}
		firsts := startJob(t, host, exec.Command("srun", "--gres=gpu:1")).opened(t)
		seconds := startJob(t, host, exec.Command("srun", "--gres=gpu:1,fpga:1")).opened(t)
		own := startJob(t, host, host.Command(t, "run", "--devices", "gpu:1", "--"))
		all := slices.Sorted(slices.Values(slices.Concat(firsts, seconds, own.opened(t))))
		if len(firsts) != 1 || !slices.Equal(all, []string{"gpu0", "gpu1", "gpu2"}) {
			t.Fatalf("Slurm's jobs opened %v and %v, and the host's %v", firsts, seconds, own.opened(t))
		}
		var held []string
		for _, lease := range host.Leases(t) {
			for _, device := range lease.Devices {
				if lease.Type == "slurm" && lease.Owner == "root" {
					held = append(held, fmt.Sprint(device.Kind, device.Index))
				}
			}
		}
		if slices.Sort(held); !slices.Equal(held, slices.Sorted(slices.Values(slices.Concat(firsts, seconds, []string{"fpga0"})))) {
			t.Errorf("Slurm's jobs opened %v and %v, but status shows %v", firsts, seconds, held)
		}
		host.Accelgate(t, "release", "slurm-3").Must(t) // no hold has that name
		host.Accelgate(t, "run", "--devices", "fpga=0", "--", "true").MustFail(t, "fpga=0")

		// Slurm believes that the host's GPU is free. Its job waits in the prolog until that is true.
		late := startJob(t, host, exec.Command("srun", "--gres=gpu:1"))
		testrig.Eventually(t, "the prolog to be refused", func() bool {
			log, _ := os.ReadFile(host.StateDir + "/audit.log")
			return strings.Contains(string(log), "slurm-4")
		})
		if late.Output() != "" {
			t.Errorf("a job started on a GPU that the host holds: %s", late.Output())
		}
		want := own.opened(t)
		if own.Stop(syscall.SIGTERM); !slices.Equal(late.opened(t), want) {
			t.Errorf("the waiting job opened %v, want %v", late.opened(t), want)
		}

		testrig.Run(t, "scancel", "--user=root").Must(t)
		testrig.Eventually(t, "the epilogs", func() bool { return len(host.Leases(t)) == 0 })
		checkArray(t, host)
		checkHostKeepsItsDevice(t, host)
		if usage := host.Accelgate(t, "usage", "--json").Must(t); !strings.Contains(usage, `"root"`) {
			t.Errorf("usage lacks the jobs' user: %s", usage)
		}
		host.Accelgate(t, "setup", "slurm", "--undo").Must(t)
		if conf := testrig.ReadFile(t, "/etc/slurm/slurm.conf"); strings.Contains(conf, "Prolog") {
			t.Errorf("after --undo, slurm.conf has:\n%s", conf)
		}
	})
}

// The last task of an array has the array's own id.
func checkArray(t *testing.T, host *testrig.Host) {
	testrig.Run(t, "sbatch", "--array=1-3", "--gres=gpu:1", "--chdir=/", "--output=/dev/null", "--wrap=sleep 1000").Must(t)
	testrig.Eventually(t, "each task to hold a GPU", func() bool { return len(host.Leases(t)) == 3 })
	testrig.Run(t, "scancel", "--user=root").Must(t)
	testrig.Eventually(t, "the tasks' epilogs", func() bool { return len(host.Leases(t)) == 0 })
}

func checkHostKeepsItsDevice(t *testing.T, host *testrig.Host) {
	const prolog = "/etc/slurm/prolog.d/accelgate"
	testrig.WriteFile(t, prolog, strings.Replace(testrig.ReadFile(t, prolog), " prolog ", " prolog --wait 1s ", 1), 0o755)
	host.Accelgate(t, "hold", "--devices", "gpu:3", "all").Must(t)
	if ended := startJob(t, host, exec.Command("srun", "--gres=gpu:1")).Wait(); ended.Code == 0 || ended.Stdout != "" {
		t.Errorf("a job ran on a GPU that the host holds: %s", ended)
	}
	// A busy controller tells the node late that a job is to stop. The batch script is waiting there by then.
	slow := testrig.Start(t, exec.Command(testrig.Tool(t, "strace"), "-f", "-o", "/dev/null", "-e", "trace=connect", "-e", "inject=connect:delay_enter=500ms",
		"-p", strings.TrimSpace(testrig.ReadFile(t, "/run/slurmctld.pid"))))
	testrig.Eventually(t, "the controller to be slowed", func() bool { return strings.Contains(slow.Errors(), "attached") })
	checkBatchJobIsRequeued(t)

	// As in a cluster that has PrologFlags of its own, or an older Slurm.
	const conf = "/etc/slurm/slurm.conf"
	written := testrig.ReadFile(t, conf)
	if !strings.Contains(written, ",DeferBatch") {
		t.Errorf("slurm.conf lacks DeferBatch:\n%s", written)
	}
	testrig.WriteFile(t, conf, strings.Replace(written, ",DeferBatch", "", 1), 0o644)
	testrig.Run(t, "scontrol", "reconfigure").Must(t)
	testrig.Eventually(t, "the controller to drop DeferBatch", func() bool {
		return strings.Contains(testrig.Run(t, "scontrol", "show", "config").Stdout, "= Alloc\n")
	})
	checkBatchJobIsRequeued(t)
}

func checkBatchJobIsRequeued(t *testing.T) {
	mark := testrig.Dir(t) + "/ran"
	testrig.Run(t, "sbatch", "--gres=gpu:1", "--chdir=/", "--output=/dev/null", "--wrap=touch "+mark).Must(t)
	testrig.Eventually(t, "the batch job to be requeued", func() bool {
		return testrig.Run(t, "squeue", "--noheader", "--Format=RestartCnt:1,StateCompact:2").Stdout == "1PD\n"
	})
	if _, err := os.Stat(mark); err == nil {
		t.Error("a batch job ran on a GPU that the host holds")
	}
	testrig.Eventually(t, "the node to be idle, and not drained", func() bool { return testrig.Run(t, "sinfo", "-h", "-o", "%t").Stdout == "idle\n" })
	testrig.Run(t, "scancel", "--user=root").Must(t)
}

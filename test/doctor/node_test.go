package doctor_test

import (
	"fmt"
	"os"
	"strings"
	"syscall"
	"testing"

	"accelgate/internal/hadoop/hadoopconf"
	"accelgate/internal/testrig"
	"accelgate/internal/testrig/yarn"
)

const jar = "/usr/lib/accelgate/accelgate-yarn.jar"

// A node is a NodeManager's host, with accelgate installed and working files that name Hadoop's executor class.
type node struct {
	*host
	*yarn.Cluster
	fakes *testrig.Host
}

func onNode(t *testing.T, gpus, fpgas int, test func(*testing.T, node)) {
	t.Helper()
	testrig.Isolated(t, testrig.V2, func(t *testing.T) {
		fakes := testrig.NewHost(t, gpus, fpgas)
		n := node{hostOf(t, fakes), yarn.New(t, fakes), fakes}
		n.program = "/usr/bin/accelgate"
		n.Set(t, yarn.Site, hadoopconf.KeyExecutorClass, hadoopconf.LinuxExecutorClass)
		write(t, jar, "")
		test(t, n)
	})
}

func (n node) check(t *testing.T, job ...string) report {
	t.Helper()
	return n.doctor(t, hadoopArgs(yarn.ConfDir, strings.Join(job, " "))...)
}

// fix expects a finding, follows its fix, and expects that to end every finding with its id.
func (n node) fix(t *testing.T, id, severity, says string) finding {
	t.Helper()
	found := n.check(t).one(t, id, severity, says)
	if strings.Contains(found.Fix, "sudo ") {
		n.shell(t, found.Fix)
	} else {
		paste(t, found.Fix)
	}
	n.check(t).none(t, id)
	return found
}

func (n node) healthy(t *testing.T, job ...string) {
	t.Helper()
	report := n.check(t, job...)
	for _, prefix := range []string{"yarn.", "host.yarn-", "host.executor"} {
		report.none(t, prefix)
	}
}

func installHadoop(t *testing.T, version string) {
	t.Helper()
	const home = "/usr/lib/hadoop-yarn"
	testrig.Check(t, os.RemoveAll(home))
	write(t, home+"/hadoop-yarn-server-nodemanager-"+version+".jar", "")
}

func TestACPUOnlyWorkerOfAGPUClusterIsHealthy(t *testing.T) {
	onNode(t, 0, 0, func(t *testing.T, n node) {
		n.healthy(t)
		n.Set(t, yarn.ResourceTypes, hadoopconf.KeyResourceTypes, "yarn.io/gpu,yarn.io/fpga")
		testrig.Check(t, os.Remove(yarn.ConfDir+"/"+scheduler))
		n.healthy(t, "container_resources=yarn.io/gpu=1")

		// Hadoop's own file has the default calculator, which matters only where the ResourceManager runs.
		n.Set(t, yarn.Scheduler, calculator, "org.apache.hadoop.yarn.util.resource.DefaultResourceCalculator")
		n.check(t).one(t, "yarn.calculator", "error", "counts memory alone")
		n.Set(t, yarn.Site, "yarn.resourcemanager.hostname", "another-host.example")
		n.healthy(t)

		n.Schedule(t, "gpu")
		n.fix(t, "host.yarn-discovery", "error", "this host has no GPU")
		n.healthy(t)
	})
}

func TestAGPUOnlyNodeNeedsNoFPGAPlugin(t *testing.T) {
	onNode(t, 2, 0, func(t *testing.T, n node) {
		n.Set(t, yarn.ResourceTypes, hadoopconf.KeyResourceTypes, "yarn.io/gpu,yarn.io/fpga")
		n.healthy(t, "container_resources=yarn.io/gpu=1,yarn.io/fpga=1")
	})
}

func TestAnFPGAPluginThatCannotDiscoverItsDevices(t *testing.T) {
	onNode(t, 0, 2, func(t *testing.T, n node) {
		const aocl, silent = "/usr/intel/aocl", "/usr/silent/aocl"
		testrig.WriteFile(t, aocl, "#!/bin/sh\ncat "+testrig.Root(t)+"/testdata/aocl/two-pacs.txt\n", 0o755)
		testrig.WriteFile(t, silent, "#!/bin/sh\nexit 1\n", 0o755)
		for _, fault := range []struct{ aocl, script, says string }{
			{aocl, "", "/dev/pac_ee00001"},
			{silent, "", "fpga=0 has no such node"},
			{"", "", "finds no aocl"},
			{aocl, "/absent/script", "does not exist"},
			{"/usr/lib/accelgate/yarn/aocl", "", "no FPGA discovery script"},
		} {
			n.Set(t, yarn.Site, hadoopconf.KeyFPGADiscovery, fault.aocl)
			n.Set(t, yarn.Site, hadoopconf.KeyFPGAScript, fault.script)
			n.fix(t, "host.yarn-discovery", "error", fault.says)
		}
		// A board whose node has the name that aocl gives needs no script.
		testrig.WriteFile(t, aocl, "#!/bin/sh\necho 'null Passed board (null)'\n", 0o755)
		n.Set(t, yarn.Site, hadoopconf.KeyFPGADiscovery, aocl)
		n.check(t).none(t, "host.yarn-discovery")
	})
}

func TestFixesNameThePrefixOfMakeInstall(t *testing.T) {
	onNode(t, 1, 0, func(t *testing.T, n node) {
		testrig.Run(t, "sh", "-ec", "mkdir -p /usr/local/lib /usr/local/bin; cp -a /usr/lib/accelgate /usr/local/lib; "+
			"cp /usr/bin/accelgate /usr/local/bin; rm -r /usr/lib/accelgate /usr/bin/accelgate").Must(t)
		const moved = "/usr/local/lib/accelgate"
		n.program = "/usr/local/bin/accelgate"
		n.doctor(t).one(t, "host.executor", "ok", moved)
		n.Set(t, yarn.Site, hadoopconf.KeyExecutorPath, moved+"/bin/container-executor")
		n.Set(t, yarn.Site, hadoopconf.KeyGPUDiscovery, "/bin/true")
		if fix := n.fix(t, "host.yarn-discovery", "error", "nvidia-smi").Fix; !strings.Contains(fix, ">"+moved+"/yarn<") {
			t.Errorf("the fix is %s", fix)
		}
	})
}

func TestEachSetupInWhichTheFallbackGuessesOrFails(t *testing.T) {
	onNode(t, 2, 1, func(t *testing.T, n node) {
		for _, c := range []struct{ version, kinds, runtimes, name, value, severity, says string }{
			{"3.4.2", "gpu", "default,docker,runc", "", "", "", ""},
			{"3.5.0", "gpu", "default", hadoopconf.KeyHTTPPolicy, "HTTPS_ONLY", "", ""},
			{"3.5.0", "gpu", "default,runc", "", "", "warning", "are a guess"},
			{"3.4.2", "fpga", "default", "", "", "warning", "inferred from timing"},
			{"3.4.2", "gpu fpga", "default,docker", "", "", "error", "both the GPU and the FPGA plugin"},
			{"3.4.2", "gpu", "default,runc", hadoopconf.KeyHTTPPolicy, "HTTPS_ONLY", "error", "only HTTPS"},
			{"3.4.2", "gpu", "default,docker", "hadoop.http.authentication.type", "kerberos", "warning", "Kerberos"},
			{"3.4.2", "gpu", "default,docker", hadoopconf.KeyWebAddress, "0.0.0.0:18042", "", ""},
		} {
			installHadoop(t, c.version)
			n.Schedule(t, strings.Fields(c.kinds)...)
			n.Set(t, yarn.Site, hadoopconf.KeyAllowedRuntimes, c.runtimes)
			n.Set(t, yarn.Site, c.name, c.value)
			if c.severity == "" {
				n.check(t).none(t, "yarn.fallback")
			} else {
				n.fix(t, "yarn.fallback", c.severity, c.says)
				n.check(t).none(t, "host.yarn-")
			}
			n.Set(t, yarn.Site, c.name, "")
		}
		n.SetExecutor(t, "gpu", "gpu.nodemanager-web-port", "18042")
		n.fix(t, "yarn.fallback", "error", "is on 8042")
	})
}

func TestTheClassNeedsItsJarAndHadoop33(t *testing.T) {
	onNode(t, 1, 0, func(t *testing.T, n node) {
		n.Set(t, yarn.Site, hadoopconf.KeyExecutorClass, hadoopconf.AccelgateExecutorClass)
		write(t, yarn.ConfDir+"/yarn-env.sh", "# export HADOOP_CLASSPATH="+jar)
		n.check(t).one(t, "host.yarn-class", "warning", "none of Hadoop's scripts")
		write(t, yarn.ConfDir+"/yarn-env.sh", `export HADOOP_CLASSPATH="$HADOOP_CLASSPATH:/moved/accelgate-yarn.jar"`)
		n.fix(t, "host.yarn-class", "error", `"/moved/accelgate-yarn.jar" is on the class path`)
		installHadoop(t, "3.2.4")
		n.fix(t, "host.yarn-class", "error", "this is 3.2")
	})
}

func TestStatesInWhichJobsFailOrOpenTooMuch(t *testing.T) {
	onNode(t, 3, 1, func(t *testing.T, n node) {
		n.Schedule(t, "gpu")
		for name, says := range map[string]string{"yarn": "banned", "daemon": "below min.user.id", "no-such-account": "not an account"} {
			n.Set(t, yarn.Site, hadoopconf.KeyLocalUser, name)
			n.fix(t, "yarn.run-as-user", "error", says)
		}
		n.Set(t, yarn.Site, hadoopconf.KeyLocalUser, yarn.Runner)

		n.SetExecutor(t, "", hadoopconf.KeyExecutorGroup, "")
		n.doctor(t).one(t, "host.executor-config", "error", "names no group")
		n.fix(t, "host.executor-config", "error", "names no group")

		write(t, yarn.ConfDir+"/"+nodeFile, "<configuration></configuration>")
		add(nodeFile, hadoopconf.KeyResourceTypePrefix+"yarn.io/gpu", "8192Pi").apply(t, yarn.ConfDir)
		if fix := n.fix(t, "yarn.units", "error", "overflows").Fix; !strings.Contains(fix, "<value>3</value>") {
			t.Errorf("the fix does not give the node's three GPUs: %s", fix)
		}

		n.fakes.Accelgate(t, "drain", "gpu=0").Must(t)
		if fix := n.fix(t, "yarn.drained", "warning", "gpu=0").Fix; !strings.Contains(fix, ">1:1,2:2<") {
			t.Errorf("the fix is %s", fix)
		}
		n.fakes.Accelgate(t, "drain", "gpu=1,2").Must(t)
		n.fix(t, "yarn.drained", "warning", "gpu=1 and gpu=2")

		n.fix(t, "yarn.unmanaged", "warning", "has FPGAs")
	})
}

func TestOldRuncAndDisksThatHonourSetuid(t *testing.T) {
	onNode(t, 1, 0, func(t *testing.T, n node) {
		const runc = "/usr/lib/other-runc"
		n.SetExecutor(t, "runc", "module.enabled", "true")
		n.SetExecutor(t, "runc", "runc.binary", runc)
		testrig.CopyFile(t, testrig.Tool(t, "runc"), runc)
		n.check(t).one(t, "host.yarn-runc", "warning", "runc 1.1")
		testrig.CopyFile(t, testrig.Tool(t, "runc-current"), runc)
		n.check(t).none(t, "host.yarn-runc")

		disk := testrig.Dir(t)
		testrig.Check(t, syscall.Mount("tmpfs", disk, "tmpfs", 0, "size=1m"))
		t.Cleanup(func() { testrig.Check(t, syscall.Unmount(disk, syscall.MNT_DETACH)) })
		testrig.Check(t, os.Mkdir(disk+"/job data", 0o755))
		n.SetExecutor(t, "runc", "runc.allowed.rw-mounts", disk+"/job data")
		n.fix(t, "host.yarn-nosuid", "warning", "job data")
		if want := fmt.Sprintf(`%s/job\040data none rbind,nosuid`, disk); !strings.Contains(testrig.ReadFile(t, "/etc/fstab"), want) {
			t.Errorf("/etc/fstab lacks %q", want)
		}
		n.SetExecutor(t, "docker", "module.enabled", "true")
		n.SetExecutor(t, "docker", "docker.no-new-privileges.enabled", "true")
		n.SetExecutor(t, "docker", "docker.allowed.rw-mounts", "a-volume,"+disk)
		n.fix(t, "host.yarn-nosuid", "warning", disk)
	})
}

func TestAConfigThatTheHookWouldRefuse(t *testing.T) {
	onNode(t, 1, 0, func(t *testing.T, n node) {
		testrig.Check(t, os.Chmod(n.config, 0o666))
		n.fix(t, "host.config", "error", "the hook and the wrapper refuse")
	})
}

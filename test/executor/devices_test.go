package executor_test

import (
	"fmt"
	"os"
	"os/exec"
	"regexp"
	"strconv"
	"strings"
	"syscall"
	"testing"

	"golang.org/x/sys/unix"

	"accelgate/internal/testrig"
	"accelgate/internal/testrig/machine"
)

// held lists the leases that `accelgate status` shows, as "CONTAINER gpu0 fpga1".
func (n *deviceNode) held() string {
	var words []string
	for _, lease := range n.host.Leases(n.t) {
		words = append(words, lease.Container)
		for _, device := range lease.Devices {
			words = append(words, fmt.Sprint(device.Kind, device.Index))
		}
	}
	return strings.Join(words, " ")
}

// With 2 GPUs, the fake FPGAs have the minors 2 and up.
func TestJobsGetOnlyTheirDevices(t *testing.T) {
	onEachCgroupVersion(t, 2, 1, func(t *testing.T, n *deviceNode) {
		first := n.deviceJob(n.probe()+untilReleased).without("gpu", "1").without("fpga", "")
		first.resource += "%" + strings.TrimPrefix(first.resource, "cgroups=") // once for each plugin
		second := n.deviceJob(n.probe()+untilReleased).without("gpu", "0").without("fpga", "2")
		running := []*testrig.Process{first.start(), second.start()}
		n.wantOpen(running[0].Output(), "gpu0", "fpga0")
		n.wantOpen(running[1].Output(), "gpu1")
		n.wantOpen(n.deviceJob(n.probe()).without("gpu", "0,1").without("fpga", "2").run().Must(t))
		wantText(t, "the status", n.held(), first.id+" gpu0 fpga0 "+second.id+" gpu1")
		n.host.Accelgate(t, "run", "--devices", "gpu:1", "--", "true").MustFail(t, " free")

		for i, j := range []*job{first, second} {
			j.release()
			wantExit(t, running[i].Wait(), 0)
			n.wantTidy(j)
		}
		wantText(t, "the status", n.held(), "")

		forgetful := n.deviceJob(n.probe()).without("gpu", "0,1").without("fpga", "2")
		forgetful.resource = "cgroups=none"
		n.wantOpen(forgetful.run().Must(t))
	})
}

func TestIsolationWithNoInventory(t *testing.T) {
	onEachCgroupVersion(t, 2, 2, func(t *testing.T, n *deviceNode) {
		testrig.Check(t, os.Remove(n.host.Config))
		testrig.Check(t, os.Remove(n.dir+"/bin/accelgate"))
		major := n.host.Devices[0].Major
		n.configure(fmt.Sprintf("[gpu]\ngpu.major-device-number=%d\ngpu.allowed-device-minor-numbers=0,1\n[fpga]\nfpga.major-device-number=%[1]d", major))
		n.wantOpen(n.deviceJob(n.probe()).without("gpu", "0").without("fpga", "3").run().Must(t), "gpu1", "fpga0")

		n.wantOpen(n.deviceJob(n.probe()).run().Must(t)) // no module call

		j := n.deviceJob("")
		wantExit(t, n.call(j.moduleArgs("gpu", "2")...), 255, "gpu.allowed-device-minor-numbers")
		for _, list := range []string{"x", "-1", "0,,1", "1048576", strings.Repeat("0,", 4096) + "0"} {
			wantExit(t, n.call(j.moduleArgs("gpu", list)...), 1, "--excluded_gpus")
		}
		wantExit(t, n.call("--module-gpu", "--excluded_gpus", "0"), 1, "--container_id")
		wantExit(t, n.call("--module-gpu", "--container_id", "../"+j.id), 1, "not a container id")
		wantExit(t, n.call("--module-gpu", "--excluded_gpus=0", "--container_id="+j.id), 0)
		wantExit(t, n.call(n.job("").moduleArgs("gpu", "0")...), 255, "yarn-hierarchy")
		n.cgroups = ""
		n.configure("")
		wantExit(t, n.call(j.moduleArgs("gpu", "0")...), 255, "[cgroups]")
	})
}

func TestDevicesModule(t *testing.T) {
	onEachCgroupVersion(t, 3, 0, func(t *testing.T, n *deviceNode) {
		number := func(i int) string { return n.host.Devices[i].Number() }
		n.configure("[devices]\ndevices.denied-numbers=" + number(2))
		j := n.deviceJob(n.probe() + untilReleased)
		wantExit(t, n.call(append(j.moduleArgs("devices", "c-"+number(0)+"-rwm,b-"+number(1)+"-rwm"), "--allowed_devices", number(1))...), 0)
		n.wantOpen(j.start().Output(), "gpu1")
		wantText(t, "the status", n.held(), j.id+" gpu1")

		j = n.deviceJob("")
		wantExit(t, n.call(append(j.moduleArgs("devices", ""), "--allowed_devices", number(2))...), 255, "devices.denied-numbers")
		for _, list := range []string{"a", "a-1:3-rwm", "c-1-rwm", "c-*:*-rwm", "c-1:3-x"} {
			wantExit(t, n.call(j.moduleArgs("devices", list)...), 1, "--excluded_devices")
		}
	})
}

func TestEveryNodeOfAWithheldDeviceIsDenied(t *testing.T) {
	onEachCgroupVersion(t, 0, 0, func(t *testing.T, n *deviceNode) {
		dev, _ := n.twoNodeGPUs()
		testrig.CheckVerdicts(t, n.deviceJob(n.probe(dev+"/*")).without("gpu", "0").run().Must(t), secondGPUOnly(dev))
	})
}

// YARN-10248: the NodeManager never names a GPU that it does not manage.
func TestGPUsOutsideYARNsListAreDenied(t *testing.T) {
	onEachCgroupVersion(t, 3, 0, func(t *testing.T, n *deviceNode) {
		check := func() {
			t.Helper()
			n.wantOpen(n.deviceJob(n.probe()).without("gpu", "1").run().Must(t), "gpu0")
			n.wantOpen(n.deviceJob(n.probe()).without("gpu", "0,1").run().Must(t))
		}
		site := n.site(".gpu.allowed-gpu-devices", "0:0, 1:1")
		check()
		// A call that names GPU 2 shows that this is not the NodeManager's yarn-site.xml.
		n.wantOpen(n.deviceJob(n.probe()).without("gpu", "2").run().Must(t), "gpu0", "gpu1")
		testrig.Check(t, os.Remove(site))

		n.configure("[gpu]\ngpu.allowed-device-minor-numbers=0,1")
		check()
		n.configure("")
		n.host.Tables = "[policy]\nallowed = 'gpu=0,1'"
		n.host.Save(t)
		wantExit(t, n.call("--checksetup"), 0)
		check()
	})
}

func TestUnavailableDevices(t *testing.T) {
	onEachCgroupVersion(t, 2, 0, func(t *testing.T, n *deviceNode) {
		n.host.Accelgate(t, "drain", "gpu=1").Must(t)
		// Until a call names GPU 1, it may be one that YARN does not manage, and then every job is left with it.
		short := n.deviceJob(n.probe()).without("gpu", "0")
		n.wantOpen(short.run().Must(t))
		short.wantWarning("gpu=1 is drained")
		n.wantOpen(n.deviceJob(n.probe()).without("gpu", "1").run().Must(t), "gpu0")
		refused := func(phrase string) {
			t.Helper()
			j := n.deviceJob("echo ran").without("gpu", "0")
			result := j.run()
			wantExit(t, result, 27, phrase)
			wantText(t, "the output", said(result.Stdout), "")
			n.wantTidy(j)
		}
		refused("drained")

		n.host.Accelgate(t, "resume", "gpu=1").Must(t)
		holder := testrig.Start(t, n.host.Command(t, "run", "--devices", "gpu:2", "--", "sh", "-c", "echo running; exec sleep 1000"))
		testrig.Eventually(t, "the holder", func() bool { return holder.Output() != "" || holder.Ended() })
		refused("held exclusively by another workload; submit the job again")
		holder.Stop(15)
		n.wantOpen(n.deviceJob(n.probe()).without("gpu", "0").run().Must(t), "gpu1")
	})
}

func TestRulesFollowTheJobToItsCPUCgroup(t *testing.T) {
	testrig.Isolated(t, testrig.V2, func(t *testing.T) {
		n := newDeviceNode(t, 2, 1)
		for _, order := range []string{"%[1]s%%%[2]s", "%[2]s%%%[1]s"} {
			j := n.deviceJob(n.probe()+"; cat /proc/self/cgroup").without("gpu", "1").without("fpga", "2")
			cpu := n.mkdir(n.top+"/yarn/"+j.id, yarn, 0o755)
			j.resource = "cgroups=" + fmt.Sprintf(order, cpu+"/cgroup.procs", n.cgroupOf(j)+"/cgroup.procs")
			output := j.run().Must(t)
			n.wantOpen(output, "gpu0")
			if !strings.Contains(output, "0::"+strings.TrimPrefix(cpu, "/sys/fs/cgroup")+"\n") {
				t.Errorf("the job is not in %s:\n%s", cpu, output)
			}
			n.wantTidy(j)
		}
		j := n.deviceJob("").without("gpu", "1")
		j.resource += "%" + n.mkdir(n.top+"/others", yarn, 0o755) + "/cgroup.procs"
		wantExit(t, j.run(), 27, "is not the cgroup of "+j.id)
	})
}

func TestNothingOfAJobKeepsItsDevice(t *testing.T) {
	onEachCgroupVersion(t, 1, 0, func(t *testing.T, n *deviceNode) {
		j := n.deviceJob(`setsid sh -c 'trap "" TERM; echo $$ > stray; exec sleep 1000' & until [ -s stray ]; do sleep 0.01; done`)
		wantExit(t, j.without("gpu", "").run(), 0)
		stray, err := strconv.Atoi(strings.TrimSpace(testrig.ReadFile(t, j.work+"/stray")))
		testrig.Check(t, err)
		testrig.Eventually(t, "the stray process to end", func() bool { return !alive(stray) })
		n.wantTidy(j)
	})
}

func TestNoJobStartsUnlessItsStateIsStored(t *testing.T) {
	onEachCgroupVersion(t, 2, 0, func(t *testing.T, n *deviceNode) {
		testrig.Tmpfs(t, "/run/small", 1<<20)
		n.host.StateDir = "/run/small"
		n.host.Save(t)
		j := n.deviceJob("echo ran").without("gpu", "1")
		if os.WriteFile("/run/small/filler", make([]byte, 1<<20), 0o600) == nil {
			t.Fatal("the disk is not full")
		}
		wantExit(t, n.call(n.deviceJob("").moduleArgs("gpu", "0")...), 255, "no space")
		result := j.run()
		wantExit(t, result, 27, "no space")
		wantText(t, "the output", said(result.Stdout), "")
	})
}

func TestShellSharesTheJobsDevices(t *testing.T) {
	onEachCgroupVersion(t, 2, 0, func(t *testing.T, n *deviceNode) {
		n.configure("feature.terminal.enabled=true")
		j := n.deviceJob(untilReleased).without("gpu", "1")
		shell := func(user string) testrig.Result {
			command := n.command("--exec-container", n.private("shell.cmd",
				"[command-execution]\n  workdir="+j.work+"\n  launch-command=/bin/sh,-i\n  user="+user+"\n  command=exec\n"))
			command.Stdin = strings.NewReader("echo; " + n.probe() + "; test -t 0 && echo $(id -un) in $(pwd)\nexit 7\n")
			return testrig.Finish(t, command)
		}
		running := j.start()
		result := shell("alice")
		wantExit(t, result, 7)
		n.wantOpen(result.Stdout, "gpu0")
		if !strings.Contains(result.Stdout, "alice in "+j.work) {
			t.Error(result)
		}
		wantExit(t, shell("root"), 255, "never run as root")
		wantExit(t, n.call("--exec-container", n.private("large.cmd", strings.Repeat(" ", 64<<10+1))), 31, "limit")
		j.release()
		wantExit(t, running.Wait(), 0)
		wantExit(t, shell("alice"), 44, "not running")
	})
}

func TestKilledJobKeepsItsTimeToShutDown(t *testing.T) {
	onEachCgroupVersion(t, 1, 0, func(t *testing.T, n *deviceNode) {
		j := n.deviceJob(`(trap '' TERM; echo running; until [ -e release ]; do sleep 0.02; done; touch saved) & wait`).without("gpu", "")
		executor := j.start()
		wantExit(t, n.call("alice", "alice", "2", strconv.Itoa(j.pid()), "15"), 0)
		testrig.Eventually(t, "the exit code", func() bool { return exists(j.pidFile + ".exitcode") })
		wantExit(t, n.deviceJob("").without("gpu", "0").run(), 0) // meanwhile
		wantText(t, "the status", n.held(), j.id+" gpu0")
		j.release()
		wantExit(t, executor.Wait(), 143)
		if !exists(j.work + "/saved") {
			t.Error("the job was killed before the NodeManager's SIGKILL")
		}
	})
}

func TestDeviceThatVanishesBeforeTheLaunch(t *testing.T) {
	onEachCgroupVersion(t, 2, 0, func(t *testing.T, n *deviceNode) {
		wantExit(t, n.deviceJob("").without("gpu", "0,1").run(), 0)
		loser, other := n.deviceJob("echo ran").without("gpu", "1"), n.deviceJob(n.probe()).without("gpu", "0")
		gone := n.host.Devices[0]
		testrig.Check(t, os.Remove(gone.Path))
		result := loser.run()
		wantExit(t, result, 27, "YARN allocated gpu=0, which is unusable")
		wantText(t, "the output", said(result.Stdout), "")

		n.write(other.script, "echo running; until [ -e release ]; do sleep 0.02; done; "+n.probe(), yarn)
		running := other.start()
		testrig.Mknod(t, gone.Path, gone.Major, gone.Minor)
		other.release()
		n.wantOpen(running.Wait().Must(t), "gpu1")
	})
}

func TestFailedDiscoveryStartsNoJob(t *testing.T) {
	onEachCgroupVersion(t, 2, 0, func(t *testing.T, n *deviceNode) {
		script := n.dir + "/discover"
		testrig.WriteFile(t, script, "#!/bin/sh\nexec sleep 1000\n", 0o755)
		n.configure(fmt.Sprint("[gpu]\ngpu.major-device-number=", testrig.FreeMajor(t)))
		n.host.Devices, n.host.Discovery = nil, fmt.Sprintf("providers = ['script']\nscript = '%s'\ntimeout = '200ms'", script)
		n.host.Save(t)
		wantExit(t, n.call(n.deviceJob("").moduleArgs("gpu", "0")...), 255, "cannot be denied", "discovery failed")
	})
}

// The executor runs accelgate as root.
func TestAccelgateMustBeOwnedByRoot(t *testing.T) {
	onEachCgroupVersion(t, 2, 0, func(t *testing.T, n *deviceNode) {
		testrig.Check(t, os.Chown(n.dir+"/bin", yarn, hadoop))
		wantExit(t, n.call(n.deviceJob("").moduleArgs("gpu", "0")...), 255, "cannot be trusted")
		wantGone(t, n.host.StateDir+"/inventory.json")
	})
}

func TestReadOnlyStateStartsNoJob(t *testing.T) {
	onEachCgroupVersion(t, 2, 0, func(t *testing.T, n *deviceNode) {
		testrig.Tmpfs(t, "/run/state", 1<<20)
		n.host.StateDir = "/run/state"
		n.host.Save(t)
		j := n.deviceJob("echo ran").without("gpu", "1")
		testrig.Check(t, unix.Mount("", "/run/state", "", unix.MS_REMOUNT|unix.MS_RDONLY, ""))
		wantExit(t, n.call(n.deviceJob("").moduleArgs("gpu", "0")...), 255, "read-only")
		result := j.run()
		wantExit(t, result, 27, "read-only")
		wantText(t, "the output", said(result.Stdout), "")
	})
}

// site writes the NodeManager's yarn-site.xml, with names that follow yarn.nodemanager.resource-plugins.
func (n *deviceNode) site(name, value string) string {
	return n.write(n.dir+"/etc/hadoop/yarn-site.xml", fmt.Sprintf(
		"<configuration><property><name>yarn.nodemanager.resource-plugins%s</name><value>%s</value></property></configuration>", name, value), yarn)
}

func TestTheFirstJobOnADrainedDeviceFails(t *testing.T) {
	onEachCgroupVersion(t, 2, 0, func(t *testing.T, n *deviceNode) {
		n.host.Accelgate(t, "drain", "gpu=1").Must(t)
		for name, value := range map[string]string{
			".gpu.allowed-gpu-devices": "0:0,1:1", ".gpu.path-to-discovery-executables": "/usr/lib/accelgate/yarn/nvidia-smi",
		} {
			n.site(name, value)
			wantExit(t, n.call("--checksetup"), 0)
			wantExit(t, n.deviceJob("true").without("gpu", "0").run(), 27, "drained")
		}
		if log := testrig.ReadFile(t, n.host.StateDir+"/audit.log"); strings.Count(log, `"refusal"`) != 2 {
			t.Errorf("want two refusals in the audit log:\n%s", log)
		}
	})
}

func TestAJobsEndBetweenAnothersModuleCalls(t *testing.T) {
	onEachCgroupVersion(t, 2, 1, func(t *testing.T, n *deviceNode) {
		ending := n.deviceJob(untilReleased).without("gpu", "0").without("fpga", "2")
		running := ending.start()
		n.site("", "yarn.io/gpu,yarn.io/fpga")
		j := n.deviceJob(n.probe()).without("gpu", "1")
		wantGone(t, n.cgroupOf(j))
		ending.release()
		wantExit(t, running.Wait(), 0)
		n.mkdir(n.cgroupOf(j), yarn, 0o755)
		n.wantOpen(j.without("fpga", "2").run().Must(t), "gpu0")
	})
}

func TestALockOnAJobsCgroupHoldsNothingUp(t *testing.T) {
	onEachCgroupVersion(t, 2, 0, func(t *testing.T, n *deviceNode) {
		j := n.deviceJob(n.probe())
		dir, err := os.Open(n.cgroupOf(j))
		testrig.Check(t, err)
		defer dir.Close()
		testrig.Check(t, unix.Flock(int(dir.Fd()), unix.LOCK_EX))
		n.wantOpen(j.without("gpu", "1").run().Must(t), "gpu0")
	})
}

func (j *job) wantWarning(phrase string) {
	j.n.t.Helper()
	if log := testrig.ReadFile(j.n.t, j.n.logs[0]+"/"+j.app+"/"+j.id+"/accelgate.err"); !strings.Contains(log, phrase) {
		j.n.t.Errorf("want %q in the job's log:\n%s", phrase, log)
	}
}

func TestAJobWithNoModuleCallOpensNothing(t *testing.T) {
	onEachCgroupVersion(t, 2, 1, func(t *testing.T, n *deviceNode) {
		n.wantOpen(n.deviceJob(n.probe()).run().Must(t))
		n.wantOpen(n.deviceJob(n.probe()).without("gpu", "1").run().Must(t), "gpu0")

		n.site("", "yarn.io/gpu")
		skipped := n.deviceJob(n.probe())
		n.wantOpen(skipped.run().Must(t), "fpga0") // YARN does not schedule FPGAs here
		skipped.wantWarning("did not call --module-gpu")
		wantExit(t, n.job("echo ran").run(), 27, "yarn-hierarchy")

		n.configure("[devices]\ndevices.denied-numbers=" + n.host.Devices[2].Number())
		n.wantOpen(n.deviceJob(n.probe()).without("gpu", "1").run().Must(t), "gpu0")
	})
}

// With nothing to exclude, the module call succeeds even where the policy does not lead to the cgroup.
func TestAMisplacedHierarchyStillIsolates(t *testing.T) {
	onEachCgroupVersion(t, 2, 0, func(t *testing.T, n *deviceNode) {
		n.cgroups = ""
		n.configure("[gpu]\ngpu.allowed-device-minor-numbers=0")
		j := n.deviceJob(n.probe()+untilReleased).without("gpu", "")
		n.wantOpen(j.start().Output(), "gpu0")
		wantText(t, "the status", n.held(), j.id+" gpu0")
		wantExit(t, n.job("echo ran").without("gpu", "").run(), 27, "[cgroups]")
	})
}

// On v1, SIGKILL has no effect on a frozen process, as on one that is stuck in a driver.
func TestASurvivorKeepsItsDeviceFromTheNextJob(t *testing.T) {
	testrig.Isolated(t, testrig.V1, func(t *testing.T) {
		n := newDeviceNode(t, 2, 0)
		freezer := n.mkdir("/sys/fs/cgroup/freezer"+testrig.Cgroup(t), 0, 0o755)
		set := func(path, value string) { testrig.Check(t, os.WriteFile(path, []byte(value), 0)) }
		j := n.deviceJob(`setsid sh -c 'echo $$ > stray; exec sleep 1000' >/dev/null 2>&1 & until [ -s stray ]; do sleep 0.01; done` + untilReleased)
		executor := j.without("gpu", "1").start()
		set(freezer+"/cgroup.procs", testrig.ReadFile(t, j.work+"/stray"))
		set(freezer+"/freezer.state", "FROZEN")
		defer set(freezer+"/freezer.state", "THAWED")
		testrig.Eventually(t, "the freeze", func() bool { return testrig.ReadFile(t, freezer+"/freezer.state") == "FROZEN\n" })
		j.release()
		wantExit(t, executor.Wait(), 0, "survived SIGKILL")

		n.wantOpen(testrig.Run(t, "sh", "-c", `echo $$ > "$0/cgroup.procs"; `+n.probe(), n.cgroupOf(j)).Must(t))
		n.wantOpen(n.deviceJob(n.probe()).without("gpu", "0").run().Must(t), "gpu1")
		wantExit(t, n.deviceJob("echo ran").without("gpu", "1").run(), 27, "gpu0", "survived SIGKILL")
		set(freezer+"/freezer.state", "THAWED")
		testrig.Eventually(t, "the survivor to end", func() bool { return testrig.ReadFile(t, n.cgroupOf(j)+"/cgroup.procs") == "" })
		n.wantOpen(n.deviceJob(n.probe()).without("gpu", "1").run().Must(t), "gpu0")
		n.host.CheckNoLeases(t)
		wantGone(t, n.host.StateDir+"/yarn/"+j.id)
	})
}

func TestAPluginMayNameAnyNodeOfADevice(t *testing.T) {
	onEachCgroupVersion(t, 0, 0, func(t *testing.T, n *deviceNode) {
		dev, major := n.twoNodeGPUs()
		allocate := func(j *job) *job {
			wantExit(t, n.call(append(j.moduleArgs("devices", fmt.Sprintf("c-%d:2-rwm", major)), "--allowed_devices", fmt.Sprint(major, ":3"))...), 0)
			return j
		}
		j := allocate(n.deviceJob(n.probe(dev+"/*") + untilReleased))
		testrig.CheckVerdicts(t, j.start().Output(), secondGPUOnly(dev))
		wantText(t, "the status", n.held(), j.id+" gpu1")
		n.host.Accelgate(t, "drain", "gpu=1").Must(t)
		wantExit(t, allocate(n.deviceJob("")).run(), 27, "drained")
	})
}

// twoNodeGPUs adds two GPUs, each with a card node and a render node. They share a control node.
func (n *deviceNode) twoNodeGPUs() (dev string, major uint32) {
	dev, major = n.host.NodeDir, testrig.FreeMajor(n.t)
	for i, name := range []string{"card0", "card1", "render0", "render1", "control"} {
		testrig.Mknod(n.t, dev+"/"+name, major, uint32(i))
	}
	for i := range 2 {
		n.host.Tables += fmt.Sprintf("[[device]]\nkind='gpu'\nindex=%d\nid='g%[1]d'\nnodes=['%[2]s/card%[1]d','%[2]s/render%[1]d','%[2]s/control']\n", i, dev)
	}
	n.host.Save(n.t)
	return dev, major
}

func secondGPUOnly(dev string) map[string]string {
	return map[string]string{
		dev + "/card0": "refused", dev + "/render0": "refused", dev + "/card1": "open", dev + "/render1": "open", dev + "/control": "open",
	}
}

// Hadoop's default major for FPGAs is a guess, and a rule with it would deny nothing.
func TestAGuessedMajorIsNoIsolation(t *testing.T) {
	onEachCgroupVersion(t, 0, 2, func(t *testing.T, n *deviceNode) {
		testrig.Check(t, os.Remove(n.host.Config))
		testrig.Check(t, os.Remove(n.dir+"/bin/accelgate"))
		wantExit(t, n.call(n.deviceJob("").moduleArgs("fpga", "1")...), 255, "cannot be denied", "fpga.major-device-number")
		n.configure("[fpga]\nfpga.major-device-number=246")
		wantExit(t, n.call(n.deviceJob("").moduleArgs("fpga", "1")...), 0)
	})
}

func TestAnUnreadableSiteFileGrantsNoUnmanagedDevice(t *testing.T) {
	onEachCgroupVersion(t, 3, 0, func(t *testing.T, n *deviceNode) {
		n.site(".gpu.allowed-gpu-devices", "0:0,1:1<")
		wantExit(t, n.deviceJob(n.probe()).without("gpu", "1").run(), 27, "yarn-site.xml:1", "malformed XML")
		n.configure("[gpu]\ngpu.allowed-device-minor-numbers=0,1")
		j := n.deviceJob(n.probe()).without("gpu", "1")
		n.wantOpen(j.run().Must(t), "gpu0")
		j.wantWarning("malformed XML")
	})
}

func TestXMLIsReadOnlyAfterRootIsDroppedForGood(t *testing.T) {
	testrig.Isolated(t, testrig.CurrentMode(), func(t *testing.T) {
		n := newDeviceNode(t, 3, 0)
		n.site(".gpu.allowed-gpu-devices", "0:0,1:1")
		j, trace := n.deviceJob(n.probe()).without("gpu", "1"), n.dir+"/trace"
		args := append([]string{"-f", "-qq", "-o", trace, "-e", "trace=setresuid,openat", "-u", "yarn", n.program}, j.args()...)
		n.wantOpen(testrig.Run(t, testrig.Tool(t, "strace"), args...).Must(t), "gpu0")
		before, _, opened := strings.Cut(testrig.ReadFile(t, trace), "yarn-site.xml")
		changes := regexp.MustCompile(`setresuid\((\d+, \d+, \d+)`).FindAllStringSubmatch(before, -1)
		if !opened || changes[len(changes)-1][1] != fmt.Sprintf("%d, %[1]d, %[1]d", yarn) {
			t.Errorf("opened: %v, after the uids were set to %s", opened, changes[len(changes)-1][1])
		}
	})
}

// migNode has one GPU with two MIG instances, which YARN knows by the minors 12 and 21, as on Dataproc.
func migNode(t *testing.T) (n *deviceNode, probe string, only func(minor int) map[string]string) {
	n = newDeviceNode(t, 0, 0)
	m := machine.At(t, testrig.Dir(t))
	m.InstallNVIDIA("550.54.15", "12.4")
	m.AddGPUs(1)
	m.SetMIG("0000:10:00.0", 1, 2)
	n.host.Discovery = fmt.Sprintf("root = %q\nproviders = [\"nvidia-smi\"]", m.Root)
	n.host.Save(t)
	n.configure(fmt.Sprint("[gpu]\ngpu.major-device-number=", m.Major("nvidia-caps")))
	capability := func(minor int) string { return m.Path(fmt.Sprint("/dev/nvidia-caps/nvidia-cap", minor)) }
	for _, minor := range []int{12, 13, 21, 22} {
		m.Mknod(fmt.Sprint("/dev/nvidia-caps/nvidia-cap", minor), "nvidia-caps", minor)
	}
	return n, n.probe(m.Path("/dev/nvidia0"), m.Path("/dev/nvidia-caps/*")), func(own int) map[string]string {
		want := map[string]string{m.Path("/dev/nvidia0"): "refused"}
		for _, minor := range []int{12, 21} {
			verdict := "refused"
			if minor == own {
				verdict, want[m.Path("/dev/nvidia0")] = "open", "open"
			}
			want[capability(minor)], want[capability(minor+1)] = verdict, verdict
		}
		return want
	}
}

func TestMIGInstancesByMinorAreIsolated(t *testing.T) {
	testrig.EachMode(t, func(t *testing.T) {
		n, probe, only := migNode(t)
		j := n.deviceJob(probe+untilReleased).without("gpu", "21")
		testrig.CheckVerdicts(t, j.start().Output(), only(12))
		testrig.CheckVerdicts(t, n.deviceJob(probe).without("gpu", "12").run().Must(t), only(21))
		testrig.CheckVerdicts(t, n.deviceJob(probe).without("gpu", "12,21").run().Must(t), only(0))
	})
}

// The pid of a killed executor is reused by a process that goes on running.
func TestAReusedPidKeepsNoJobAlive(t *testing.T) {
	onEachCgroupVersion(t, 0, 1, func(t *testing.T, n *deviceNode) {
		j := n.deviceJob(untilReleased).without("fpga", "")
		executor := j.start()
		executor.Stop(syscall.SIGKILL)
		j.release()
		testrig.Eventually(t, "the job to end", func() bool { return testrig.ReadFile(t, n.cgroupOf(j)+"/cgroup.procs") == "" })
		stranger, state := testrig.Start(t, exec.Command("sleep", "1000")), n.host.StateDir+"/yarn/"+j.id
		reused := strings.Replace(testrig.ReadFile(t, state), fmt.Sprint(`"Executor":`, executor.Pid()), fmt.Sprint(`"Executor":`, stranger.Pid()), 1)
		testrig.WriteFile(t, state, reused, 0o600)
		n.wantOpen(n.deviceJob(n.probe()).without("fpga", "").run().Must(t), "fpga0")
	})
}

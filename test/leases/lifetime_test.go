package leases

import (
	"os"
	"strconv"
	"strings"
	"syscall"
	"testing"

	"github.com/opencontainers/runtime-spec/specs-go"

	"accelgate/internal/testrig"
)

// withoutPoststop leaves nothing to tell the ledger of a container's end, as with --gpus.
func withoutPoststop(bundle *testrig.Bundle) {
	if bundle.Spec.Hooks != nil {
		bundle.Spec.Hooks.Poststop = nil
	}
}

func TestALeaseEndsWithItsContainer(t *testing.T) {
	testrig.EachMode(t, func(t *testing.T) {
		eachContainerWay(t, 1, func(t *testing.T, w way) {
			t.Run("exit", func(t *testing.T) {
				w.prepare(t, "gpu:1", withoutPoststop, func(b *testrig.Bundle) { b.Spec.Process.Args = []string{"true"} })().Wait().Must(t)
				w.host.CheckNoLeases(t)
			})
			t.Run("failed start", func(t *testing.T) {
				w.prepare(t, "gpu:1", withoutPoststop, func(b *testrig.Bundle) { b.Spec.Process.Args = []string{"/absent"} })().Wait().
					MustFail(t, "/absent")
				w.host.CheckNoLeases(t)
			})
			t.Run("runtime killed, then container", func(t *testing.T) {
				job := w.start(t, "gpu:1", "gpu0")
				pid := w.container.State(t, job.bundle).Pid
				job.Stop(syscall.SIGKILL)
				w.isBlockedBy(t, "gpu:1", "0 of 1 free", job.bundle.ID)
				testrig.Check(t, syscall.Kill(pid, syscall.SIGKILL))
				noLeasesSoon(t, w.host)
			})
			t.Run("a process outlives the first", func(t *testing.T) {
				bundle := w.container.Bundle(t, w.rootfs, "gpu:1", "sh", "-c", "sleep 1000 &")
				bundle.Spec.Linux.Namespaces = []specs.LinuxNamespace{{Type: specs.MountNamespace}}
				w.container.Start(t, bundle).Must(t)
				testrig.Eventually(t, "the first process to end",
					func() bool { return w.container.State(t, bundle).Status == specs.StateStopped })
				w.isBlockedBy(t, "gpu:1", "0 of 1 free", bundle.ID)
				w.container.Delete(t, bundle).Must(t)
				noLeasesSoon(t, w.host)
			})
			t.Run("a later container has the same cgroup", func(t *testing.T) {
				first := w.prepare(t, "gpu:1", withoutPoststop)()
				first.has(t, "gpu0")
				testrig.Check(t, syscall.Kill(w.container.State(t, first.bundle).Pid, syscall.SIGKILL))
				first.Wait()
				w.prepare(t, "", func(b *testrig.Bundle) { b.Spec.Linux.CgroupsPath = first.bundle.Spec.Linux.CgroupsPath })().has(t)
				w.start(t, "gpu:1", "gpu0").end(t)
			})
		})
	})
}

func TestALeaseMovesToACgroupThatOnlyTheRuntimeKnows(t *testing.T) {
	testrig.Isolated(t, testrig.V2, func(t *testing.T) {
		host := testrig.NewHost(t, 1, 0)
		// There is no systemd here, so the flag is dropped once the wrapper has seen it.
		script := "#!/bin/sh\nfor arg; do shift; test \"$arg\" = --systemd-cgroup || set -- \"$@\" \"$arg\"; done\nexec " + host.Runtime + " \"$@\"\n"
		host.Runtime = testrig.Dir(t) + "/runc"
		testrig.WriteFile(t, host.Runtime, script, 0o755)
		host.Save(t)
		w := containerWay(t, host, host.ByWrapper(t))
		bundle := w.container.Bundle(t, w.rootfs, "gpu:1", "sleep", "1000")
		bundle.Save(t)
		w.container.Call(t, "--systemd-cgroup", "create", "--bundle", bundle.Dir, bundle.ID).Must(t)
		if bundle.Saved(t).Hooks == nil {
			t.Fatal("the wrapper added no hook")
		}
		w.isBlockedBy(t, "gpu:1", "0 of 1 free", bundle.ID)
		testrig.Check(t, syscall.Kill(w.container.State(t, bundle).Pid, syscall.SIGKILL))
		noLeasesSoon(t, host)
	})
}

func TestASecondCreateDoesNotUnseatTheFirst(t *testing.T) {
	testrig.Isolated(t, testrig.V2, func(t *testing.T) {
		eachContainerWay(t, 2, func(t *testing.T, w way) {
			first := w.start(t, "gpu:1", "gpu1")
			w.container.Start(t, first.bundle).MustFail(t, "exists")
			w.start(t, "gpu:1", "gpu0")
		})
	})
}

func TestAReusedPidRevivesNothing(t *testing.T) {
	testrig.Isolated(t, testrig.V2, func(t *testing.T) {
		host := testrig.NewHost(t, 1, 0)
		// In a pid namespace of its own, the shell can choose the next pid.
		const script = `"$0" run --devices gpu:1 -- sh -c 'touch "$0"; exec sleep 1000' "$2" & old=$!
			until [ -e "$2" ]; do sleep 0.1; done
			cp "$1" "$1.kept"; kill $old; wait $old; mv "$1.kept" "$1"
			echo $((old - 1)) > /proc/sys/kernel/ns_last_pid
			sleep 1000 & echo "reused: $(($! == old))"
			"$0" plan gpu:1`
		output := testrig.Run(t, "unshare", "--pid", "--kill-child", "--mount-proc", "sh", "-c", script,
			testrig.Program(t, "accelgate"), host.StateDir+"/leases", testrig.Dir(t)+"/ready").Must(t)
		if !strings.Contains(output, "reused: 1") {
			t.Fatalf("the pid was not reused:\n%s", output)
		}
		// Pids of that namespace mean nothing here.
		host.Accelgate(t, "plan", "gpu:1").MustFail(t, "another pid namespace")
	})
}

func TestARebootEndsLeasesAndKeepsDrains(t *testing.T) {
	testrig.Isolated(t, testrig.V2, func(t *testing.T) {
		host := testrig.NewHost(t, 2, 0)
		w := containerWay(t, host, host.ByWrapper(t))
		host.Accelgate(t, "drain", "gpu=0").Must(t)
		w.start(t, "gpu:1", "gpu1")
		bootID := testrig.Dir(t) + "/boot_id"
		testrig.WriteFile(t, bootID, "00000000-0000-4000-8000-000000000000\n", 0o444)
		testrig.Check(t, syscall.Mount(bootID, "/proc/sys/kernel/random/boot_id", "", syscall.MS_BIND, "")) // in this test's namespace only
		host.CheckNoLeases(t)
		testrig.Check(t, os.RemoveAll(host.StateDir))
		w.start(t, "gpu:1", "gpu1")
	})
}

func TestDockerKilledAndRestartedLosesNoLease(t *testing.T) {
	testrig.Isolated(t, testrig.V1, func(t *testing.T) {
		host, docker := testrig.NewHost(t, 2, 0), testrig.StartConfiguredDocker(t, "--live-restore")
		docker.Import(t, "busybox", testrig.Busybox(t))
		for i := range 2 {
			docker.Call(t, "run", "--detach", "--name", "job"+strconv.Itoa(i), "--network", "none", "--stop-timeout", "0",
				"--runtime", "accelgate", "-e", "ACCELGATE_DEVICES=gpu:1", "busybox", "sleep", "1000").Must(t)
		}
		id := docker.Call(t, "inspect", "--format", "{{.Id}}", "job1").Must(t)[:12]
		docker.Stop(syscall.SIGKILL)
		wantAll(t, host.Accelgate(t, "status").Must(t), id+" ", "sleep 1000")
		docker.Start(t)
		count := docker.Run(t, "--runtime", "accelgate", "-e", "ACCELGATE_DEVICES=gpu:1", "busybox", "true")
		checkBlockedBy(t, host, count, "0 of 2 free", id)
		checkBlockedBy(t, host, docker.Run(t, "--gpus", "1", "busybox", "true"), "held exclusively", id)

		docker.Call(t, "restart", "job1").Must(t)
		host.CheckProbe(t, docker.Call(t, append([]string{"exec", "job1"}, host.Probe()...)...).Must(t), "gpu0")
		docker.Call(t, "rm", "--force", "job0", "job1").Must(t)
		host.CheckNoLeases(t)
	})
}

func TestALostLedgerGrantsNoHeldDeviceAgain(t *testing.T) {
	testrig.Isolated(t, testrig.V2, func(t *testing.T) {
		eachWay(t, 3, func(t *testing.T, w way) {
			first := w.start(t, "gpu:1", "gpu2")
			testrig.Check(t, os.RemoveAll(w.host.StateDir))
			wantAll(t, w.host.Accelgate(t, "status").Stderr, "these are from the journal")
			wantAll(t, w.host.Accelgate(t, "doctor").Stdout, "host.state")
			w.start(t, "gpu:1", "gpu1")
			testrig.WriteFile(t, w.host.StateDir+"/leases", "damaged", 0o644)
			w.start(t, "gpu:1", "gpu0")
			w.refuses(t, "gpu:1", "0 of 3 free")
			first.end(t)
			w.start(t, "gpu:1", "gpu2")
		})
	})
}

func TestAReaderThatCannotSeeTheCgroupsReportsNothingFree(t *testing.T) {
	testrig.Isolated(t, testrig.V2, func(t *testing.T) {
		host := testrig.NewHost(t, 1, 0)
		wrapper := host.ByWrapper(t)
		wrapper.Start(t, wrapper.Bundle(t, testrig.Busybox(t), "gpu:1", "sleep", "1000")).Must(t)
		result := testrig.Run(t, "unshare", "--mount", "sh", "-ec", `mount -t tmpfs none /sys/fs/cgroup; exec "$0" status`,
			testrig.Program(t, "accelgate"))
		wantAll(t, result.Must(t)+result.Stderr, "^gpu=0 exclusive", "cgroups cannot be seen from here")
	})
}

func TestADamagedLedgerWithNoJournalRefusesAndItsFixWorks(t *testing.T) {
	testrig.Isolated(t, testrig.V2, func(t *testing.T) {
		eachWay(t, 2, func(t *testing.T, w way) {
			ledger := w.host.StateDir + "/leases"
			w.start(t, "gpu=0+exclusive", "gpu0")
			testrig.Check(t, os.Remove(w.host.DataDir+"/leases.log"))
			whole := testrig.ReadFile(t, ledger)
			for _, damaged := range []string{"", whole[:len(whole)-9], `{"version":7,"leases":[]}`,
				strings.Replace(whole, "\t1\t", "\t2\t", 1)} {
				testrig.WriteFile(t, ledger, damaged, 0o644)
				w.refuses(t, "gpu:1", "drain those devices, then remove "+ledger)
			}
			w.host.Accelgate(t, "status").MustFail(t, "remove "+ledger)
			w.start(t, "none")

			w.host.Accelgate(t, "drain", "gpu=0").Must(t)
			testrig.Check(t, os.Remove(ledger))
			w.start(t, "gpu:1", "gpu1")
		})
	})
}

func TestAFullDiskRefusesTheStartAndLosesNothing(t *testing.T) {
	testrig.Isolated(t, testrig.V2, func(t *testing.T) {
		eachWay(t, 2, func(t *testing.T, w way) {
			testrig.Check(t, os.MkdirAll(w.host.StateDir, 0o755))
			testrig.Tmpfs(t, w.host.StateDir, 1<<20)
			w.start(t, "gpu:1", "gpu1")
			free := testrig.FillDisk(t, w.host.StateDir)
			w.refuses(t, "gpu:1", "no space left")
			free()
			w.start(t, "gpu:1", "gpu0")
			w.refuses(t, "gpu:1", "0 of 2 free")
		})
	})
}

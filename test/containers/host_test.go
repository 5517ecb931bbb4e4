package containers

import (
	"fmt"
	"net"
	"os"
	"os/exec"
	"slices"
	"strings"
	"testing"

	"accelgate/internal/sys/cgroup"
	"accelgate/internal/sys/safefs"
	"accelgate/internal/testrig"
	"accelgate/internal/testrig/machine"
)

func TestHookRefusesACgroupWithAnotherProcessBelowIt(t *testing.T) {
	testrig.EachMode(t, func(t *testing.T) {
		host := testrig.NewHost(t, 1, 0)
		way := host.ByHook(t, "runc")
		bundle := way.Bundle(t, testrig.Busybox(t), "gpu=0", "true")
		group, _ := cgroup.At(bundle.Spec.Linux.CgroupsPath + "/other")
		other := testrig.Start(t, exec.Command("sleep", "3600"))
		// runc refuses a cgroup that has a process already, so an earlier hook moves this one in.
		move := fmt.Sprintf("/bin/mkdir %s && echo %d > %[1]s/cgroup.procs", group.Dir, other.Pid())
		hooks := &bundle.Spec.Hooks.Prestart //nolint:staticcheck // Docker still calls prestart
		*hooks = append(*hooks, (*hooks)[0])
		(*hooks)[0].Path, (*hooks)[0].Args = "/bin/sh", []string{"sh", "-c", move}
		way.Run(t, bundle).MustFail(t, fmt.Sprint("also has pid ", other.Pid()))
	})
}

func TestAnExtraNodesPatternOpensNoGPUThatDiscoveryLacks(t *testing.T) {
	eachIntegrationOnNVIDIA(t, 2, func(t *testing.T, host *nvidiaHost, way testrig.Integration) {
		host.Devices = []testrig.FakeDevice{{Kind: "fpga", Path: host.NodeDir + "/fpga0"}}
		testrig.Mknod(t, host.Devices[0].Path, 1, 3) // the fake machine has taken the free majors
		host.Discovery += "\nproviders = ['static']"
		host.Tables = "[policy]\nextra_nodes = ['/dev/nvidia*']"
		host.Save(t)
		output := way.Run(t, way.Bundle(t, testrig.Busybox(t), "fpga=0", host.probe()...)).Must(t)
		host.checkProbe(t, output)
		testrig.CheckVerdicts(t, output, map[string]string{"/dev/nvidiactl": "open"})
	})
}

func TestAnExtraNodesPatternIsRefusedWhileDiscoveryFails(t *testing.T) {
	testrig.Isolated(t, testrig.V2, func(t *testing.T) {
		host := testrig.NewHost(t, 1, 1)
		gpu := host.Devices[:1]
		breakDiscovery(t, host) // the script would have listed the FPGA
		host.Devices, host.Discovery = gpu, strings.Replace(host.Discovery, `["script"]`, `["script", "static"]`, 1)
		host.Tables = fmt.Sprintf("[policy]\nextra_nodes = [%q]", host.NodeDir+"/*")
		host.Save(t)
		host.EachIntegration(t, func(t *testing.T, way testrig.Integration) {
			checkRefused(t, host, way, way.Bundle(t, testrig.Busybox(t), "gpu=0"), "policy.extra_nodes", "the bus is down")
		})
	})
}

func TestAnExtraMountFollowsNoLinkOfAnotherUser(t *testing.T) {
	testrig.Isolated(t, testrig.V2, func(t *testing.T) {
		host, rootfs, shared := testrig.NewHost(t, 1, 0), testrig.Busybox(t), testrig.Dir(t)
		testrig.Check(t, os.Chmod(shared, os.ModeSticky|0o777))
		testrig.Check(t, os.Symlink(testrig.Dir(t), shared+"/mps"))
		testrig.Check(t, os.Lchown(shared+"/mps", 1000, 1000))
		for _, entry := range []string{shared + "/mps", shared + "/m*"} {
			host.Tables = fmt.Sprintf("[policy]\nextra_mounts = [%q]", entry)
			host.Save(t)
			checkRefused(t, host, host.ByWrapper(t), host.ByWrapper(t).Bundle(t, rootfs, "gpu=0"), "policy.extra_mounts", "link")
		}
	})
}

func TestOnlyADaemonsOwnSocketIsMounted(t *testing.T) {
	const inside, daemon = "/run/nvidia-persistenced/socket", 1000
	eachIntegrationOnNVIDIA(t, 1, func(t *testing.T, host *nvidiaHost, way testrig.Integration) {
		dir, secret := host.machine.Path("/run/nvidia-persistenced"), testrig.Dir(t)+"/secret"
		testrig.WriteFile(t, secret, "root's secret", 0o600)
		testrig.Check(t, os.MkdirAll(dir, 0o755))
		testrig.Check(t, os.Chown(dir, daemon, daemon))
		handle, err := os.Open(dir)
		testrig.Check(t, err)
		defer handle.Close()
		socket := safefs.FDPath(handle.Fd()) + "/socket" // a socket's address must be short
		listen := func(owner int) string {
			testrig.Check(t, os.RemoveAll(socket))
			listener, err := net.Listen("unix", socket)
			testrig.Check(t, err)
			listener.(*net.UnixListener).SetUnlinkOnClose(false)
			t.Cleanup(func() { testrig.Check(t, listener.Close()) })
			testrig.Check(t, os.Chown(socket, owner, owner))
			return testrig.Run(t, "stat", "-c", "%F %i", dir+"/socket").Must(t)
		}
		newBundle := func() *testrig.Bundle {
			return way.Bundle(t, testrig.Busybox(t), "gpu=0", "sh", "-c", "stat -c '%F %i' "+inside+"; true")
		}
		check := func(what string, bundle *testrig.Bundle, want string) {
			t.Helper()
			if got := way.Run(t, bundle).Must(t); got != want {
				t.Errorf("with %s the container has %q, want %q", what, got, want)
			}
		}
		check("a socket", newBundle(), listen(daemon))
		check("a restarted daemon", newBundle(), listen(daemon))
		if conn, err := net.Dial("unix", safefs.FDPath(handle.Fd())+"/../accelgate-sockets/nvidia-persistenced"); err != nil {
			t.Errorf("the mount's source does not reach the daemon: %v", err)
		} else {
			testrig.Check(t, conn.Close())
		}
		listen(0)
		check("another user's socket", newBundle(), "")
		testrig.Check(t, os.Remove(socket))
		testrig.Check(t, os.Symlink(secret, socket))
		check("a link", newBundle(), "")

		if !way.Hooked { // the socket becomes a link after the wrapper's check, and before the runtime's mount
			runtime := testrig.Dir(t) + "/runc"
			testrig.WriteFile(t, runtime,
				fmt.Sprintf("#!/bin/sh\nln -sf %s %s/socket\nexec %s \"$@\"\n", secret, dir, host.Runtime), 0o755)
			host.Runtime = runtime
			host.Save(t)
			check("a late link", newBundle(), listen(daemon))
		}
	})
}

func TestALockInTheImageDelaysOnlyWhatItGuards(t *testing.T) {
	testrig.Isolated(t, testrig.V2, func(t *testing.T) {
		host, rootfs := newNVIDIAHost(t, 1), debianImage(t)
		way := host.ByHook(t, "runc")
		lock := func(dir string) {
			holder := testrig.Start(t, exec.Command("flock", "--no-fork", rootfs+dir, "sh", "-c", "echo locked; exec sleep 3600"))
			testrig.Eventually(t, "the lock", func() bool { return holder.Ended() || holder.Output() != "" })
		}
		// There is one lock for all of the loader's files, so no other directory's lock is waited for.
		lock("/etc/ld.so.conf.d")
		host.checkWorkload(t, way.Run(t, way.Bundle(t, rootfs, "gpu=0", host.workload()...)).Must(t), 0)
		if _, err := os.Stat(rootfs + "/etc/ld.so.conf.d/00-accelgate.conf"); err != nil {
			t.Error(err)
		}
		// After the timeout of that one lock, a copy of the cache is mounted.
		rootfs = debianImage(t)
		lock("/etc")
		host.checkWorkload(t, way.Run(t, way.Bundle(t, rootfs, "gpu=0", host.workload()...)).Must(t), 0)
	})
}

func TestARefreshWithAnotherViewOfTheHostStoresNothing(t *testing.T) {
	testrig.Isolated(t, testrig.V2, func(t *testing.T) {
		host := newNVIDIAHost(t, 2)
		stored := func() string {
			return testrig.Run(t, "find", host.StateDir, host.DataDir, "-type", "f", "-printf", "%p %i\n").Must(t)
		}
		host.Accelgate(t, "refresh").Must(t) // this test has a mount namespace of its own too
		before := stored()
		if !strings.Contains(before, "inventory.json") || !strings.Contains(before, "roster.json") {
			t.Fatalf("the host's refresh stored only:\n%s", before)
		}
		host.machine.AddNVIDIA(machine.NVIDIA{Address: "0000:12:00.0", Minor: 2})
		host.machine.InstallNVIDIA(newerVersion, "12.6")
		const refresh = `exec "$0" --config "$1" refresh`
		for name, script := range map[string]string{
			"another /dev": "mount -t tmpfs tmpfs /dev; mknod /dev/null c 1 3; " + refresh,
			// The new root has the host's directories bound into it, as a container with host paths has.
			"another root": `mount -t tmpfs -o mode=755 tmpfs "$2"; cd "$2"; mkdir old
				for dir in bin dev etc lib lib64 proc run sys usr var; do
					if test -L /$dir; then cp -P /$dir .; elif test -d /$dir; then mkdir $dir; mount --rbind /$dir $dir; fi
				done
				pivot_root . old; ` + refresh,
		} {
			output := testrig.Run(t, "unshare", "--mount", "sh", "-ec", script, testrig.Program(t, "accelgate"), host.Config,
				testrig.Dir(t))
			if !strings.Contains(output.Must(t), "0000:12:00.0") {
				t.Errorf("with %s: %s", name, output)
			}
			after := strings.Split(stored(), "\n")
			for line := range strings.Lines(before) {
				if !slices.Contains(after, strings.TrimSpace(line)) {
					t.Errorf("a refresh with %s replaced %s", name, line)
				}
			}
			if strings.Contains(stored(), ".retired") {
				t.Errorf("a refresh with %s retired the host's driver snapshot", name)
			}
		}
	})
}

func TestRootUsesNoConfigOrProgramThatOthersCanChange(t *testing.T) {
	testrig.Isolated(t, testrig.V2, func(t *testing.T) {
		host, rootfs := testrig.NewHost(t, 1, 0), testrig.Busybox(t)
		runtime := testrig.Dir(t) + "/runc"
		testrig.CopyFile(t, host.Runtime, runtime)
		host.Runtime = runtime
		host.Save(t)
		host.Accelgate(t, "refresh").Must(t)
		for _, path := range []string{host.Config, host.StateDir, runtime} {
			testrig.Check(t, os.Chown(path, 1000, 0))
			host.EachIntegration(t, func(t *testing.T, way testrig.Integration) {
				if path != runtime || !way.Hooked {
					way.Run(t, way.Bundle(t, rootfs, "gpu=0", "true")).MustFail(t, path, "root")
				}
				if path == host.StateDir || way.Hooked {
					way.Run(t, way.Bundle(t, rootfs, "", "true")).Must(t)
				}
			})
			testrig.Check(t, os.Chown(path, 0, 0))
		}
	})
}

// A tenant can stop the refresh that their own `sudo accelgate run` started, while it has its locks.
func TestAStoppedRefreshBlocksNoOther(t *testing.T) {
	testrig.Isolated(t, testrig.V2, func(t *testing.T) {
		host := newNVIDIAHost(t, 1)
		host.Discovery += "\ntimeout = '3s'"
		host.Save(t)
		testrig.Check(t, safefs.MkdirAll(host.DataDir+"/drivers"))
		testrig.Check(t, safefs.MkdirAll(host.StateDir))
		for _, path := range []string{host.StateDir + "/inventory.lock", host.DataDir + "/drivers/.lock"} {
			lock, err := safefs.LockPath(path, 0)
			testrig.Check(t, err)
			defer lock.Close()
		}
		way := host.ByWrapper(t)
		host.checkWorkload(t, way.Run(t, way.Bundle(t, debianImage(t), "gpu=0", host.workload()...)).Must(t), 0)
	})
}

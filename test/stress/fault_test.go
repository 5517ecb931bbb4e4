package stress

import (
	"fmt"
	"os"
	"strings"
	"syscall"
	"testing"

	"golang.org/x/sys/unix"

	"accelgate/internal/testrig"
)

func TestStateDirTakesNoWrite(t *testing.T) {
	eachSite(t, func(t *testing.T, s site) {
		defer s.hold(t)()
		check := func(cause string) {
			t.Helper()
			// A write into space that a file already has may succeed, and then the grant must be right.
			for request, granted := range map[string][]string{"gpu:2": {"gpu1", "gpu2"}, "gpu=1": {"gpu1"}} {
				if result := s.way.Run(t, s.probing(t, request)); result.Code == 0 {
					s.CheckProbe(t, result.Stdout, granted...)
				} else if result.MustFail(t, cause); result.Stdout != "" {
					t.Errorf("the container ran: %s", result)
				}
			}
			s.way.Run(t, s.probing(t, "gpu=0")).MustFail(t)
			s.CheckProbe(t, s.way.Run(t, s.probing(t, "")).Must(t))
		}
		free := testrig.FillDisk(t, s.StateDir)
		check("no space left on device")
		free()

		testrig.Check(t, unix.Mount("", s.StateDir, "", unix.MS_REMOUNT|unix.MS_RDONLY, ""))
		check("read-only file system")
		testrig.Check(t, unix.Mount("", s.StateDir, "", unix.MS_REMOUNT, ""))
	})
}

func TestDeviceVanishes(t *testing.T) {
	eachSite(t, func(t *testing.T, s site) {
		gone, other := s.Devices[1], s.Devices[2]
		planned := s.way.Bundle(t, s.rootfs, "gpu=1", "sleep", "600")
		planned.Save(t)
		s.way.Call(t, "create", "--bundle", planned.Dir, planned.ID).Must(t)

		// Between the plan and the start, its path comes to name another device.
		testrig.Check(t, os.Remove(gone.Path))
		s.way.Run(t, s.probing(t, "gpu=1")).MustFail(t, "gpu=1", "missing")
		testrig.Mknod(t, gone.Path, other.Major, other.Minor)
		s.way.Call(t, "start", planned.ID).Must(t)
		s.CheckProbe(t, s.way.Exec(t, planned, s.Probe()...).Must(t), "gpu1")
		s.way.Delete(t, planned).Must(t)

		testrig.Check(t, os.Remove(gone.Path))
		testrig.Mknod(t, gone.Path, gone.Major, gone.Minor)
	})
}

func TestHungToolCostsOnlyItsOwnDevices(t *testing.T) {
	eachSite(t, func(t *testing.T, s site) {
		dir := testrig.Dir(t)
		testrig.WriteFile(t, dir+"/discover", "#!/bin/sh\ntrap '' TERM\nsleep 7200 &\necho $! >>"+dir+"/children\nwait\n", 0o755)
		s.Discovery = fmt.Sprintf("providers = ['static', 'script']\nscript = %q\ntimeout = '2s'", dir+"/discover")
		s.Save(t)
		s.CheckProbe(t, s.way.Run(t, s.probing(t, "gpu=1")).Must(t), "gpu1")
		s.way.Run(t, s.probing(t, "fpga=0")).MustFail(t, dir+"/discover")
		children, _ := os.ReadFile(dir + "/children") // a busy machine may not have got so far in time
		for pid := range strings.FieldsSeq(string(children)) {
			testrig.Eventually(t, "the tool's child to end", func() bool {
				stat, err := os.ReadFile("/proc/" + pid + "/stat")
				return err != nil || strings.Contains(string(stat), ") Z ")
			})
		}
	})
}

func TestEngineRestartKeepsGrantsAndLeases(t *testing.T) {
	testrig.Isolated(t, testrig.V2, func(t *testing.T) {
		host, docker := testrig.NewHost(t, 2, 0), testrig.StartConfiguredDocker(t, "--live-restore")
		docker.Import(t, "busybox", testrig.Busybox(t))
		asking := func(request string, command ...string) []string {
			return append([]string{"--runtime", "accelgate", "-e", "ACCELGATE_DEVICES=" + request, "busybox"}, command...)
		}
		detached := []string{"run", "--detach", "--name", "job", "--network", "none"}
		docker.Call(t, append(detached, asking("gpu:1+among=0", "sleep", "7200")...)...).Must(t)
		for _, signal := range []syscall.Signal{syscall.SIGTERM, syscall.SIGKILL} {
			docker.Stop(signal)
			docker.Start(t)
			host.CheckProbe(t, docker.Call(t, append([]string{"exec", "job"}, host.Probe()...)...).Must(t), "gpu0")
			host.CheckProbe(t, docker.Run(t, asking("gpu:1", host.Probe()...)...).Must(t), "gpu1")
			docker.Run(t, asking("gpu=0", "true")...).MustFail(t, "held")
		}
		docker.Call(t, "rm", "--force", "job").Must(t)
		host.CheckNoLeases(t)
	})
}

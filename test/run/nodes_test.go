package run_test

import (
	"fmt"
	"os"
	"os/exec"
	"strings"
	"syscall"
	"testing"

	"golang.org/x/sys/unix"

	"accelgate/internal/testrig"
)

func TestOnlyTheCallersRealTerminalIsAllowed(t *testing.T) {
	testrig.EachMode(t, func(t *testing.T) {
		h := newHost(t)
		// In this test's mount namespace only, a pseudo-terminal plays a console outside /dev/pts.
		const console = "/dev/kmsg"
		term := startOnTerminal(t, exec.Command("sleep", "1000"))
		testrig.Check(t, unix.Mount(term.path, console, "", unix.MS_BIND, ""))
		input, err := os.OpenFile(console, os.O_RDWR|unix.O_NOCTTY, 0)
		testrig.Check(t, err)
		defer input.Close()
		try := func() string {
			command := h.script(t, "none", h.probe(t)+"; test -c "+console+" && echo console: present; true")
			command.Stdin = input
			output := testrig.Finish(t, command).Must(t)
			h.CheckProbe(t, output)
			return testrig.Verdicts(output)["console"]
		}
		equal(t, "the caller's console", try(), "present")
		testrig.Check(t, unix.Mount(h.Devices[1].Path, console, "", unix.MS_BIND, ""))
		equal(t, "another node at its path", try(), "")
	})
}

func TestASandboxsNodesEndWithItsLease(t *testing.T) {
	onV2(t, func(t *testing.T, h host) {
		for _, signal := range []syscall.Signal{syscall.SIGTERM, syscall.SIGKILL} {
			testrig.Mknod(t, "/dev/shm/"+unix.SignalName(signal), 1, 3)
			process := h.hold(t, "gpu=0+exclusive", "echo $$")
			pid, _, _ := strings.Cut(process.Output(), "\n")
			var handles []*os.File
			for _, path := range []string{"/dev", "/dev/gpu0"} {
				handle, err := os.OpenFile("/proc/"+pid+"/root"+path, unix.O_PATH, 0)
				testrig.Check(t, err)
				defer handle.Close()
				handles = append(handles, handle)
			}
			// A user's process outside the sandbox holds its /dev, and the node itself without having opened it.
			opens := func() string {
				command := exec.Command(testrig.Probe(t), "/proc/self/fd/3/gpu0", "/proc/self/fd/4")
				command.Dir, command.ExtraFiles = "/", handles
				command.SysProcAttr = &syscall.SysProcAttr{Credential: &syscall.Credential{Uid: 65534, Gid: 65534}}
				verdicts := testrig.Verdicts(testrig.Finish(t, command).Must(t))
				return fmt.Sprint(verdicts["/proc/self/fd/3/gpu0"] == "open", verdicts["/proc/self/fd/4"] == "open")
			}
			equal(t, "they open during the lease", opens(), "true true")
			process.Stop(signal)
			testrig.Eventually(t, "the lease to end", func() bool { return len(h.Leases(t)) == 0 })
			equal(t, "they open after "+unix.SignalName(signal), opens(), "false false")
			testrig.Check(t, unix.Access("/dev/shm/"+unix.SignalName(signal), unix.F_OK)) // the host's own are untouched
		}
	})
}

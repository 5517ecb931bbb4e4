package testrig

import (
	"flag"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"runtime"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"

	"golang.org/x/sys/unix"
)

// These environment variables name the directory and the cgroup that an isolated test may use.
// The process that started it removes both.
const (
	scratchEnv = "ACCELGATE_TEST_SCRATCH"
	cgroupEnv  = "ACCELGATE_TEST_CGROUP"
)

func isolated() bool { return os.Getenv(scratchEnv) != "" }

func needIsolation(t testing.TB) {
	t.Helper()
	if !isolated() {
		t.Fatal("this would change the host; call it inside rig.Isolated")
	}
}

// EachMode runs body as an Isolated subtest under each cgroup mode.
func EachMode(t *testing.T, body func(t *testing.T)) {
	t.Helper()
	for _, mode := range []Mode{V1, V2, Hybrid} {
		t.Run(string(mode), func(t *testing.T) { Isolated(t, mode, body) })
	}
}

// Isolated runs body in a new process with mount and network namespaces of its own: only
// loopback, the given cgroup mode, an empty /run and /dev/shm, and an /etc, /opt and /var/lib
// whose changes are thrown away. The fetched tools come first on PATH.
//
// That process runs the same test again from its top, so call Isolated first and once per
// test or subtest, and make everything inside body. Body may have subtests.
func Isolated(t *testing.T, mode Mode, body func(t *testing.T)) {
	t.Helper()
	if isolated() {
		setUpNamespaces(t, mode)
		t.Cleanup(func() { killStrays(t) })
		body(t)
		return
	}
	// Build now: the new network namespace cannot download modules.
	Probe(t)
	Program(t, "accelgate")

	self, err := os.Executable()
	Check(t, err)
	// A suite started by nohup, or in a script's background, would pass on its ignored signals.
	command := exec.Command("env", append([]string{"--default-signal", self}, flagsToRunAgain(t)...)...)
	command.Env = append(os.Environ(), scratchEnv+"="+Dir(t), cgroupEnv+"="+Cgroup(t),
		"PATH="+toolDirs+":"+os.Getenv("PATH")+":/usr/sbin:/sbin")
	// Go makes every mount private when it unshares the mount namespace.
	command.SysProcAttr = &syscall.SysProcAttr{
		Unshareflags: syscall.CLONE_NEWNS | syscall.CLONE_NEWNET,
		Pdeathsig:    syscall.SIGKILL,
	}
	runtime.LockOSThread() // Pdeathsig follows the thread
	defer runtime.UnlockOSThread()
	output, err := command.CombinedOutput()
	report(t, string(output), err)
}

func flagsToRunAgain(t *testing.T) []string {
	flags := []string{"-test.v", "-test.run=" + narrowPattern(flag.Lookup("test.run").Value.String(), t.Name())}
	if deadline, ok := t.Deadline(); ok { // time out first, so that this process can still clean up
		flags = append(flags, fmt.Sprint("-test.timeout=", time.Until(deadline)*9/10))
	}
	flag.Visit(func(f *flag.Flag) {
		if !strings.HasPrefix(f.Name, "test.") || slices.Contains([]string{"test.short", "test.parallel", "test.skip"}, f.Name) {
			flags = append(flags, "-"+f.Name+"="+f.Value.String())
		}
	})
	return flags
}

// report gives the isolated test's outcome and log to the same test in this, the parent process.
func report(t *testing.T, output string, err error) {
	t.Helper()
	log := regexp.MustCompile(`(?m)^(=== .*| *--- PASS.*|PASS)\n`).ReplaceAllString(output, "")
	switch {
	case err != nil:
		t.Fatalf("%v\n%s", err, log)
	case strings.Contains(output, "--- SKIP"):
		t.Skip(log)
	case !strings.Contains(output, "--- PASS: "+t.Name()+" "):
		t.Fatalf("the isolated process did not run this test:\n%s", output)
	case log != "":
		fmt.Fprint(t.Output(), log)
	}
}

func setUpNamespaces(t *testing.T, mode Mode) {
	t.Helper()
	Check(t, unix.Mount("tmpfs", "/run", "tmpfs", 0, "mode=755"))
	Check(t, unix.Mount("tmpfs", "/dev/shm", "tmpfs", unix.MS_NOSUID|unix.MS_NODEV, "mode=1777"))
	for _, dir := range []string{"/etc", "/opt", "/var/lib"} {
		Overlay(t, dir)
	}
	mountCgroups(t, mode)
	bringUpLoopback(t)
}

// Overlay makes changes under a host directory, such as /usr, last only for this Isolated test.
func Overlay(t testing.TB, dir string) {
	t.Helper()
	needIsolation(t)
	layers := Dir(t)
	upper, work := filepath.Join(layers, "upper"), filepath.Join(layers, "work")
	Check(t, os.Mkdir(upper, 0o755))
	Check(t, os.Mkdir(work, 0o755))
	Check(t, unix.Mount("overlay", dir, "overlay", 0, fmt.Sprintf("lowerdir=%s,upperdir=%s,workdir=%s", dir, upper, work)))
}

// PrivateDev makes new files in /dev last only for this Isolated test.
func PrivateDev(t testing.TB) {
	t.Helper()
	dev := Dir(t)
	Tmpfs(t, dev, 1<<20)
	for _, name := range []string{"null", "zero", "full", "random", "urandom", "tty", "ptmx", "fd", "stdin", "stdout", "stderr"} {
		Run(t, "cp", "-a", "/dev/"+name, dev).Must(t)
	}
	for _, name := range []string{"/pts", "/shm"} {
		Check(t, os.Mkdir(dev+name, 0o755))
		Check(t, unix.Mount("/dev"+name, dev+name, "", unix.MS_BIND, ""))
	}
	Check(t, unix.Mount(dev, "/dev", "", unix.MS_MOVE, ""))
}

// Tmpfs mounts a tmpfs of that many bytes on dir, in an Isolated test.
func Tmpfs(t testing.TB, dir string, size int) {
	t.Helper()
	needIsolation(t)
	Check(t, os.MkdirAll(dir, 0o755))
	Check(t, unix.Mount("tmpfs", dir, "tmpfs", 0, fmt.Sprint("mode=755,size=", size)))
}

func bringUpLoopback(t testing.TB) {
	socket, err := unix.Socket(unix.AF_INET, unix.SOCK_DGRAM|unix.SOCK_CLOEXEC, 0)
	Check(t, err)
	defer unix.Close(socket)
	request, err := unix.NewIfreq("lo")
	Check(t, err)
	request.SetUint16(unix.IFF_UP)
	Check(t, unix.IoctlIfreq(socket, unix.SIOCSIFFLAGS, request))
}

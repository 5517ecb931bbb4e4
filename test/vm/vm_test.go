//go:build vm

// Package vm boots a stock Debian with systemd and cgroup v2, and runs the tests of ./guest in it.
package vm

import (
	"bytes"
	"cmp"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"strings"
	"syscall"
	"testing"

	"accelgate/internal/testrig"
	"accelgate/test/install/manual"
)

// root is the Debian that the machine is made of. DEBIAN_SUITE=forky gives it current engines.
func root() string {
	return strings.TrimSuffix(testrig.Cache+"/debian-root-"+os.Getenv("DEBIAN_SUITE"), "-")
}

func TestInAVirtualMachine(t *testing.T) {
	work := testrig.Dir(t)
	disk, payload := work+"/disk.img", work+"/payload"
	testrig.Run(t, "cp", "--sparse=always", root()+".img", disk).Must(t)

	testrig.CopyFile(t, newest(t, testrig.Root(t)+"/dist/accelgate_*_amd64.deb"), payload+"/dist/accelgate_0_amd64.deb")
	testrig.CopyFile(t, testrig.Probe(t), payload+"/probe")
	testrig.Run(t, "tar", "-C", testrig.Busybox(t), "-cf", payload+"/image.tar", ".").Must(t)
	testrig.WriteFile(t, payload+"/install.sh", manual.Script(t, "install.md", "From packages"), 0o644)
	testrig.WriteFile(t, payload+"/share.sh", manual.Script(t, "install.md", "A shared machine"), 0o644)
	build := exec.Command("go", "test", "-c", "-buildvcs=false", "-tags", "vm", "-o", payload+"/guest.test", "./guest")
	build.Env = append(os.Environ(), "CGO_ENABLED=0")
	testrig.Finish(t, build).Must(t)

	// Two boots, because what the package sets up has to work from a cold start.
	for _, tests := range []string{"^TestInstall$", "^TestBooted"} {
		testrig.WriteFile(t, payload+"/run", "cd /mnt && exec ./guest.test -test.v -test.timeout 40m -test.run '"+tests+"'\n", 0o644)
		testrig.Run(t, "mkfs.ext4", "-q", "-F", "-d", payload, work+"/payload.img", "256M").Must(t)
		if output := boot(t, disk, work+"/payload.img", work+"/console"); !strings.Contains(output, "--- PASS") || !strings.Contains(output, "\nPASS") {
			console := testrig.ReadFile(t, work+"/console")
			t.Fatalf("%s did not pass; the console ends:\n%s", tests, console[max(0, len(console)-2000):])
		}
	}
}

// boot runs the machine until it powers off, and returns the guest tests' output. It has no network.
func boot(t *testing.T, disk, payload, console string) string {
	t.Helper()
	qemu := exec.Command("qemu-system-x86_64", "-accel", cmp.Or(os.Getenv("QEMU_ACCEL"), "tcg"), "-smp", "1", "-m", "2048",
		"-nodefaults", "-display", "none", "-no-reboot", "-serial", "file:"+console, "-serial", "stdio", "-device", "virtio-rng-pci",
		"-drive", "if=virtio,format=raw,cache=unsafe,file="+disk, "-drive", "if=virtio,format=raw,readonly=on,file="+payload,
		"-kernel", newest(t, root()+"/boot/vmlinuz-*"), "-initrd", newest(t, root()+"/boot/initrd.img-*"),
		"-append", "root=/dev/vda rw console=ttyS0 quiet mitigations=off panic=-1 systemd.unit=guest-tests.service systemd.default_timeout_start_sec=600 accelgate.test-vm")
	var output bytes.Buffer
	qemu.Stdout = io.MultiWriter(&output, t.Output())
	qemu.Stderr = qemu.Stdout
	qemu.SysProcAttr = &syscall.SysProcAttr{Pdeathsig: syscall.SIGKILL}
	runtime.LockOSThread() // Pdeathsig follows the thread
	defer runtime.UnlockOSThread()
	testrig.Check(t, qemu.Run())
	return output.String()
}

func newest(t *testing.T, pattern string) string {
	t.Helper()
	paths, err := filepath.Glob(pattern)
	if err != nil || len(paths) == 0 {
		t.Fatalf("nothing matches %s; run sudo make test-vm", pattern)
	}
	first, _, _ := strings.Cut(testrig.Run(t, "ls", append([]string{"-t", "--"}, paths...)...).Must(t), "\n")
	return first
}

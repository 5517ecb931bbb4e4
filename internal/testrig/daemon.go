package testrig

import (
	"os/exec"
	"syscall"
	"testing"
)

// Daemon is an engine's server process.
type Daemon struct {
	command, ping []string
	process       *Process
}

// StartDaemon returns once the ping command succeeds. A failed test shows the end of the daemon's log.
func StartDaemon(t testing.TB, command, ping []string) *Daemon {
	t.Helper()
	needIsolation(t)
	d := &Daemon{command: command, ping: ping}
	d.Start(t)
	return d
}

// Start starts the daemon again after Stop.
func (d *Daemon) Start(t testing.TB) {
	t.Helper()
	command := exec.Command(d.command[0], d.command[1:]...)
	command.SysProcAttr = &syscall.SysProcAttr{Pdeathsig: syscall.SIGTERM}
	process := Start(t, command)
	d.process = process
	t.Cleanup(func() {
		if log := process.Stop(syscall.SIGTERM).Stderr; t.Failed() {
			t.Logf("the log of %s ends:\n%s", d.command[0], log[max(0, len(log)-2000):])
		}
	})
	Eventually(t, d.command[0]+" to answer", func() bool {
		if process.Ended() {
			t.Fatal(process.Wait())
		}
		return Run(t, d.ping[0], d.ping[1:]...).Code == 0
	})
}

// Stop signals the daemon and waits for its end.
func (d *Daemon) Stop(signal syscall.Signal) { d.process.Stop(signal) }

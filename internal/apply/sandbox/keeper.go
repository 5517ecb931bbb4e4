package sandbox

import (
	"io"
	"os"
	"os/signal"

	"github.com/opencontainers/runc/libcontainer"
	"golang.org/x/sys/unix"
)

// keep waits for its input to close. That only happens when Run's process was killed.
func keep(record string) error {
	signal.Ignore(unix.SIGHUP, unix.SIGINT, unix.SIGTERM)
	if _, err := io.Copy(io.Discard, os.Stdin); err != nil {
		return err
	}
	return remove(record)
}

// keeper is Run's hold on the sandbox's first process.
type keeper struct {
	process  *libcontainer.Process
	pid      int
	lifeline *os.File
}

func (k keeper) dismiss() {
	if k.process != nil {
		_ = k.process.Signal(unix.SIGKILL) // mostly it went with its cgroup
		_, _ = k.process.Wait()
	}
	if k.lifeline != nil {
		_ = k.lifeline.Close()
	}
}

package sandbox

import (
	"io"
	"os"
	"os/signal"

	"github.com/opencontainers/runc/libcontainer"
	"golang.org/x/sys/unix"
)

// runPause is the pause process. It waits for the liveness pipe on its stdin to close, which
// happens only if Run's process was killed, and then removes the sandbox.
func runPause(stateFile string) error {
	signal.Ignore(unix.SIGHUP, unix.SIGINT, unix.SIGTERM)
	if _, err := io.Copy(io.Discard, os.Stdin); err != nil {
		return err
	}
	return remove(stateFile)
}

// pauseProcess is Run's handle on the sandbox's first process.
type pauseProcess struct {
	process  *libcontainer.Process
	pid      int
	liveness *os.File
}

func (p pauseProcess) stop() {
	if p.process != nil {
		_ = p.process.Signal(unix.SIGKILL) // usually it was killed with its cgroup
		_, _ = p.process.Wait()
	}
	if p.liveness != nil {
		_ = p.liveness.Close()
	}
}

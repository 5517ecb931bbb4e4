package sandbox

import (
	"errors"
	"fmt"
	"io"
	"os"
	"os/signal"
	"strconv"
	"time"

	"github.com/opencontainers/runc/libcontainer"
	"golang.org/x/sys/unix"

	"accelgate/internal/sys/safefs"
)

// runPause is the pause process. It waits for the liveness pipe on its stdin to close, which
// happens only if Run's process was killed, and then removes the sandbox.
// After the state file, it is told the cgroup and the time limit, unless an older release has started it.
func runPause(stateFile string, details []string) (err error) {
	var group string
	if len(details) == 2 {
		limit, _ := time.ParseDuration(details[1]) // Duration.String wrote it
		group = details[0]
		backUpTimeLimit(limit)
	} else if group, err = cgroupOf(stateFile); err != nil {
		return err
	}
	signal.Ignore(unix.SIGHUP, unix.SIGINT, unix.SIGTERM)
	sent, err := io.ReadAll(os.Stdin)
	if err != nil {
		return err
	}
	var revoked error
	if filesystem, err := strconv.ParseUint(string(sent), 10, 64); err == nil { // else no command has started
		revoked = revokeNodes("/dev", filesystem)
	}
	return errors.Join(revoked, remove(stateFile, group))
}

// pauseProcess is Run's handle on the sandbox's first process.
type pauseProcess struct {
	process  *libcontainer.Process
	pid      int
	liveness *os.File

	dev        *os.File // the sandbox's /dev, or nil
	filesystem uint64   // the number of the tmpfs that holds it
}

// openDev prepares this process and the pause process to revoke the sandbox's nodes,
// whichever of them outlives the other. Call it before the command starts.
func (p *pauseProcess) openDev() (err error) {
	if p.dev, err = os.Open(fmt.Sprintf("/proc/%d/root/dev", p.pid)); err != nil {
		return err
	}
	var info unix.Stat_t
	if err := unix.Fstat(int(p.dev.Fd()), &info); err != nil {
		return os.NewSyscallError("fstat", err)
	}
	p.filesystem = info.Dev
	_, err = fmt.Fprint(p.liveness, p.filesystem)
	return err
}

func (p *pauseProcess) revokeNodes() error {
	if p.dev == nil {
		return nil
	}
	defer p.dev.Close()
	return revokeNodes(safefs.FDPath(int(p.dev.Fd())), p.filesystem)
}

func (p *pauseProcess) stop() {
	if p.process != nil {
		_ = p.process.Signal(unix.SIGKILL) // usually it was killed with its cgroup
		_, _ = p.process.Wait()
	}
	if p.liveness != nil {
		_ = p.liveness.Close()
	}
}

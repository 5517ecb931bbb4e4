// Package terminal gives an interactive shell a pseudo-terminal, relayed to the NodeManager's pipes.
package terminal

import (
	"errors"
	"io"
	"os"
	"strconv"

	"golang.org/x/sys/unix"

	"accelgate/executor/internal/exit"
)

// Open returns both ends of a new terminal. Close inner once the shell has it.
func Open() (outer, inner *os.File, err error) {
	outer, err = os.OpenFile("/dev/ptmx", os.O_RDWR|unix.O_NOCTTY, 0)
	if err != nil {
		return nil, nil, exit.Terminal.Wrap(err)
	}
	if inner, err = openInner(outer); err != nil {
		return nil, nil, exit.Terminal.Wrap(errors.Join(err, outer.Close()))
	}
	return outer, inner, nil
}

func openInner(outer *os.File) (*os.File, error) {
	fd := int(outer.Fd())
	if err := unix.IoctlSetPointerInt(fd, unix.TIOCSPTLCK, 0); err != nil {
		return nil, os.NewSyscallError("unlock the terminal", err)
	}
	number, err := unix.IoctlGetUint32(fd, unix.TIOCGPTN)
	if err != nil {
		return nil, os.NewSyscallError("name the terminal", err)
	}
	return os.OpenFile("/dev/pts/"+strconv.Itoa(int(number)), os.O_RDWR|unix.O_NOCTTY, 0)
}

// Relay copies standard input to the terminal and the terminal to standard output, until the shell closes it.
func Relay(outer *os.File) {
	go func() {
		const endOfInput = 4 // Ctrl-D, so that a shell does not outlive its viewer
		_, _ = io.Copy(outer, os.Stdin)
		_, _ = outer.Write([]byte{endOfInput})
	}()
	_, _ = io.Copy(os.Stdout, outer) // ends with EIO
}

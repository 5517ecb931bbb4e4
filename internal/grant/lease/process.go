package lease

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"strconv"
	"strings"

	"golang.org/x/sys/unix"
)

// process is what /proc/PID/stat says; proc(5) numbers the fields.
type process struct {
	state                   byte
	parent                  int
	flags, threads, started uint64
}

const flagExiting = 0x4 // PF_EXITING

func readProcess(pid int) (process, error) {
	text, err := readSmall("/proc/" + strconv.Itoa(pid) + "/stat")
	if err != nil {
		return process{}, err
	}
	return parseProcess(text)
}

func parseProcess(text string) (process, error) {
	// The name, in brackets, may itself hold brackets and spaces.
	fields := strings.Fields(text[strings.LastIndexByte(text, ')')+1:])
	const first = 3
	if len(fields) <= 22-first {
		return process{}, fmt.Errorf("%.80q is not a process's status", text)
	}
	parent, parentErr := strconv.Atoi(fields[4-first])
	flags, flagsErr := strconv.ParseUint(fields[9-first], 10, 64)
	threads, threadsErr := strconv.ParseUint(fields[20-first], 10, 64)
	started, startedErr := strconv.ParseUint(fields[22-first], 10, 64)
	return process{fields[0][0], parent, flags, threads, started}, errors.Join(parentErr, flagsErr, threadsErr, startedErr)
}

// ended is true of a zombie, unless only its first thread has left.
func (p process) ended() bool {
	return (p.state == 'Z' || p.state == 'X') && p.threads <= 1
}

// doomed reports whether a process is gone, is exiting, or has a signal to stop
// waiting for it. A signal that it has already caught leaves no trace.
func doomed(pid int) bool {
	process, err := readProcess(pid)
	if err != nil {
		return errors.Is(unix.Kill(pid, 0), unix.ESRCH)
	}
	if process.flags&flagExiting != 0 {
		return true
	}
	status, _ := os.ReadFile("/proc/" + strconv.Itoa(pid) + "/status")
	for line := range strings.Lines(string(status)) {
		if name, value, _ := strings.Cut(line, ":"); name == "SigPnd" || name == "ShdPnd" {
			pending, _ := strconv.ParseUint(strings.TrimSpace(value), 16, 64)
			if pending&(1<<(unix.SIGKILL-1)|1<<(unix.SIGTERM-1)) != 0 {
				return true
			}
		}
	}
	return false
}

// readSmall reads the start of a kernel file in three system calls, where
// os.ReadFile makes nine.
func readSmall(path string) (string, error) {
	fd, err := unix.Open(path, unix.O_RDONLY|unix.O_CLOEXEC, 0)
	if err != nil {
		return "", &fs.PathError{Op: "open", Path: path, Err: err}
	}
	defer unix.Close(fd)
	var buffer [1024]byte
	size, err := unix.Read(fd, buffer[:])
	if err != nil {
		return "", &fs.PathError{Op: "read", Path: path, Err: err}
	}
	return string(buffer[:size]), nil
}

// Package proc identifies processes, and tells the host's root from the root of a rootless engine.
package proc

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"strconv"
	"strings"

	"golang.org/x/sys/unix"
)

// ID identifies a process within one boot. A pid alone does not, because the kernel reuses pids.
type ID struct {
	Pid int
	// Started is the start time, in clock ticks since boot.
	Started uint64
}

// Identify returns the identity of the process that has the pid now.
func Identify(pid int) (ID, error) {
	stat, err := ReadStat(pid)
	return ID{pid, stat.Started}, err
}

// Alive reports whether the process still runs. When that cannot be determined, the answer is yes.
func (id ID) Alive() bool {
	if id.Pid <= 0 {
		return false
	}
	stat, err := ReadStat(id.Pid)
	if errors.Is(err, fs.ErrNotExist) {
		return errors.Is(unix.Kill(id.Pid, 0), unix.EPERM) // hidepid hides other users' processes
	}
	if err != nil {
		return !errors.Is(err, unix.ESRCH)
	}
	return stat.Started == id.Started && !stat.Ended()
}

// Stat holds fields of /proc/PID/stat, which proc(5) describes.
type Stat struct {
	State          byte
	Parent         int
	flags, threads uint64
	Started        uint64
}

const (
	flagExiting = 0x4      // PF_EXITING
	flagKernel  = 0x200000 // PF_KTHREAD
)

// ReadStat reads /proc/PID/stat.
func ReadStat(pid int) (Stat, error) {
	text, err := readSmall("/proc/" + strconv.Itoa(pid) + "/stat")
	if err != nil {
		return Stat{}, err
	}
	return parseStat(text)
}

func parseStat(text string) (Stat, error) {
	// The name, in parentheses, may itself contain parentheses and spaces.
	fields := strings.Fields(text[strings.LastIndexByte(text, ')')+1:])
	const first = 3
	if len(fields) <= 22-first {
		return Stat{}, fmt.Errorf("%.80q is not a process's status", text)
	}
	parent, parentErr := strconv.Atoi(fields[4-first])
	flags, flagsErr := strconv.ParseUint(fields[9-first], 10, 64)
	threads, threadsErr := strconv.ParseUint(fields[20-first], 10, 64)
	started, startedErr := strconv.ParseUint(fields[22-first], 10, 64)
	return Stat{fields[0][0], parent, flags, threads, started}, errors.Join(parentErr, flagsErr, threadsErr, startedErr)
}

// InKernel is true of a kernel thread.
func (s Stat) InKernel() bool { return s.flags&flagKernel != 0 }

// Ended is true of a zombie, unless only its main thread has exited.
func (s Stat) Ended() bool {
	return (s.State == 'Z' || s.State == 'X') && s.threads <= 1
}

// Exiting reports whether a process is gone, is exiting, or has SIGKILL or SIGTERM pending.
// A signal that it has already caught leaves no trace.
func Exiting(pid int) bool {
	stat, err := ReadStat(pid)
	if err != nil {
		return errors.Is(unix.Kill(pid, 0), unix.ESRCH)
	}
	if stat.flags&flagExiting != 0 {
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

// BootID changes at each boot, and with it the meaning of every ID.
func BootID() (string, error) {
	text, err := readSmall("/proc/sys/kernel/random/boot_id")
	return strings.TrimSpace(text), err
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

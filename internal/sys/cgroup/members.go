package cgroup

import (
	"errors"
	"io/fs"
	"os"
	"slices"
	"strconv"
	"strings"
	"time"

	"golang.org/x/sys/unix"
)

// Members lists the processes in a cgroup's directory, and not those below it. One that is gone has none.
func Members(dir string) ([]int, error) {
	text, err := os.ReadFile(dir + "/cgroup.procs")
	var pids []int
	for field := range strings.FieldsSeq(string(text)) {
		if pid, _ := strconv.Atoi(field); pid > 0 { // 0 stands for one in another pid namespace
			pids = append(pids, pid)
		}
	}
	return pids, unlessGone(err)
}

// unlessGone drops the error of a cgroup that has been removed. One that was open meanwhile answers ENODEV.
func unlessGone(err error) error {
	if errors.Is(err, fs.ErrNotExist) || errors.Is(err, unix.ENODEV) {
		return nil
	}
	return err
}

// killMembers sends SIGKILL to the members. One may fork meanwhile, so look again afterwards.
func killMembers(dir string) {
	// cgroup.kill is atomic with respect to forks, but v1 and kernels before 5.14 lack it.
	if writeControl(dir, "cgroup.kill", "1") != nil {
		killByPid(dir)
	}
}

func killByPid(dir string) {
	// A frozen process cannot fork, and on v2 it still dies of SIGKILL. The v1 devices hierarchy has no freezer.
	if writeControl(dir, "cgroup.freeze", "1") == nil {
		defer func() { _ = writeControl(dir, "cgroup.freeze", "0") }() // the cgroup may be gone
		for range 100 {                                                // a process that is stuck in a driver never freezes
			if events, err := os.ReadFile(dir + "/cgroup.events"); err != nil || strings.Contains(string(events), "frozen 1") {
				break
			}
			time.Sleep(time.Millisecond)
		}
	}
	const handlesAtOnce = 256
	pids, _ := Members(dir)
	for batch := range slices.Chunk(pids, handlesAtOnce) {
		// Open a pidfd for each, and then check that it is still a member: its pid may have been reused.
		var handles []*os.Process
		for _, pid := range batch {
			if process, err := os.FindProcess(pid); err == nil {
				handles = append(handles, process)
			}
		}
		still, _ := Members(dir)
		for _, process := range handles {
			if slices.Contains(still, process.Pid) {
				_ = process.Kill() // it may have just ended
			}
			_ = process.Release()
		}
	}
}

// Join moves a process, with all its threads, into the cgroup at a path.
func Join(dir string, pid int) error { return writeControl(dir, "cgroup.procs", strconv.Itoa(pid)) }

func writeControl(dir, name, value string) error {
	file, err := os.OpenFile(dir+"/"+name, os.O_WRONLY|unix.O_NOFOLLOW, 0)
	if err != nil {
		return err
	}
	_, err = file.WriteString(value)
	return errors.Join(err, file.Close())
}

package cgroup

import (
	"errors"
	"io/fs"
	"os"
	"slices"
	"strconv"
	"strings"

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
	// cgroup.kill outruns any fork, but v1 and kernels before 5.14 lack it.
	if file, err := os.OpenFile(dir+"/cgroup.kill", os.O_WRONLY, 0); err == nil {
		defer file.Close()
		if _, err := file.WriteString("1"); err == nil {
			return
		}
	}
	const handlesAtOnce = 256
	pids, _ := Members(dir)
	for batch := range slices.Chunk(pids, handlesAtOnce) {
		// Each is held before the second look, lest its pid have gone to a stranger.
		var held []*os.Process
		for _, pid := range batch {
			if process, err := os.FindProcess(pid); err == nil {
				held = append(held, process)
			}
		}
		still, _ := Members(dir)
		for _, process := range held {
			if slices.Contains(still, process.Pid) {
				_ = process.Kill() // it may have just ended
			}
			_ = process.Release()
		}
	}
}

// Join moves a process, with all its threads, into the cgroup at a path.
func Join(dir string, pid int) error {
	file, err := os.OpenFile(dir+"/cgroup.procs", os.O_WRONLY|unix.O_NOFOLLOW, 0)
	if err != nil {
		return err
	}
	_, err = file.WriteString(strconv.Itoa(pid))
	return errors.Join(err, file.Close())
}

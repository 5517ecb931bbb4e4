// Probe opens devices and prints the kernel's answer, one line "ARGUMENT: VERDICT" each.
//
// An argument is a path, or MAJOR:MINOR to make that node first. The verdict is
// "open", "refused" (by the device cgroup), "absent", or the text of another error.
package main

import (
	"errors"
	"fmt"
	"os"

	"golang.org/x/sys/unix"
)

func main() {
	for _, argument := range os.Args[1:] {
		fmt.Printf("%s: %s\n", argument, probe(argument))
	}
}

func probe(argument string) string {
	var major, minor uint32
	if _, err := fmt.Sscanf(argument, "%d:%d", &major, &minor); err != nil {
		return openBothWays(argument)
	}
	path := fmt.Sprintf("/dev/.probe-%d", os.Getpid())
	if err := unix.Mknod(path, unix.S_IFCHR|0o600, int(unix.Mkdev(major, minor))); err != nil {
		return "mknod: " + err.Error()
	}
	verdict := openBothWays(path)
	if err := os.Remove(path); err != nil {
		return err.Error()
	}
	return verdict
}

// openBothWays tries reading and writing apart, or a rule that leaked one of them would pass as a refusal.
func openBothWays(path string) string {
	reading, writing := open(path, unix.O_RDONLY), open(path, unix.O_WRONLY)
	if reading != writing {
		return fmt.Sprintf("reading %s, writing %s", reading, writing)
	}
	return reading
}

func open(path string, mode int) string {
	fd, err := unix.Open(path, mode|unix.O_NONBLOCK|unix.O_NOCTTY, 0)
	switch {
	case err == nil:
		unix.Close(fd)
		return "open"
	case errors.Is(err, unix.ENXIO): // let through to a driver that does not exist
		return "open"
	case errors.Is(err, unix.EPERM):
		return "refused"
	case errors.Is(err, unix.ENOENT):
		return "absent"
	}
	return err.Error()
}

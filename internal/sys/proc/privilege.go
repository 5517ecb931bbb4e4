package proc

import (
	"os"
	"syscall"
)

// The kernel gives its first user namespace this inode number, on every host.
const hostUserNamespace = 0xeffffffd

// HostRoot reports whether this process is root, outside any user namespace.
// No other process can create a device node or set a device rule.
func HostRoot() bool {
	var namespace syscall.Stat_t
	// A kernel without user namespaces has no such file.
	return os.Geteuid() == 0 && (syscall.Stat("/proc/self/ns/user", &namespace) != nil || namespace.Ino == hostUserNamespace)
}

package proc

import (
	"os"
	"sync"
	"syscall"
)

// The kernel gives its first user namespace this inode number, on every host.
const hostUserNamespace = 0xeffffffd

// HostRoot reports whether this process is root, outside any user namespace.
// No other process can create a device node or set a device rule.
func HostRoot() bool { return os.Geteuid() == 0 && inHostUserNamespace() }

// A process with several threads cannot change its user namespace.
var inHostUserNamespace = sync.OnceValue(func() bool {
	var namespace syscall.Stat_t
	// A kernel without user namespaces has no such file.
	return syscall.Stat("/proc/self/ns/user", &namespace) != nil || namespace.Ino == hostUserNamespace
})

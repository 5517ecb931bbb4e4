// Package shortcut lets the wrapper pass on a call that needs neither the config nor the ledger, such as start,
// or the create of a container that asks for nothing.
//
// Most of such a call's cost was the initialization of packages that it does not use. Go initializes a package as
// soon as its imports are ready, so this one imports only syscall and slices. Even strings would come too late.
package shortcut

import (
	"slices"
	"syscall"
)

// File holds the Route that the wrapper last worked out in full.
const File = "/run/accelgate-runtime/shortcut"

// A longer command line, spec or ledger takes the full path.
const maxBytes = 1 << 20

// Route is where calls go, for as long as the config and the runtime stay as they were.
type Route struct {
	// Variable is the value of ACCELGATE_CONFIG, and Config the file that it stands for.
	Variable, Config string
	Runtime, Ledger  string
	// OwnVariables is policy.swarm_resource, which lets a variable of any name hold a request.
	OwnVariables string
	// Stamps is the Stamp of Config, taken before it was read, and then that of Runtime.
	Stamps string
}

// Text is the content of File.
func (r Route) Text() string {
	return r.Variable + "\x00" + r.Config + "\x00" + r.Runtime + "\x00" + r.Ledger + "\x00" + r.OwnVariables + "\x00" + r.Stamps + "\x00"
}

// Stamp changes with a file's content, owner and mode.
func Stamp(path string) string {
	var stat syscall.Stat_t
	if err := syscall.Stat(path, &stat); err != nil {
		return err.Error()
	}
	var text []byte
	for _, number := range []uint64{stat.Ino, uint64(stat.Size), uint64(stat.Ctim.Nano())} { //nolint:gosec // only the bits matter
		for ; number > 0; number >>= 4 {
			text = append(text, 'a'+byte(number&0xf))
		}
		text = append(text, ' ')
	}
	return string(text)
}

// Take becomes the real runtime if this call needs nothing else. In any doubt it returns.
func Take() {
	args, _ := read("/proc/self/cmdline") // os.Args is not set yet
	saved, _ := read(File)
	call, fields := split(args), split(saved)
	if len(call) < 2 || len(fields) != 6 || syscall.Geteuid() != 0 {
		return
	}
	route := Route{fields[0], fields[1], fields[2], fields[3], fields[4], fields[5]}
	if variable, _ := syscall.Getenv("ACCELGATE_CONFIG"); variable != route.Variable || route.needsWrapper(call[1:]) {
		return
	}
	if Stamp(route.Config)+Stamp(route.Runtime) == route.Stamps {
		call[0] = route.Runtime
		_ = syscall.Exec(route.Runtime, call, syscall.Environ()) // the full path tries again, and reports why it fails
	}
}

// split returns the strings that end in a zero byte.
func split(text string) (parts []string) {
	start := 0
	for at := range len(text) {
		if text[at] == 0 {
			parts, start = append(parts, text[start:at]), at+1
		}
	}
	return parts
}

func read(path string) (string, error) {
	fd, err := syscall.Open(path, syscall.O_RDONLY|syscall.O_CLOEXEC|syscall.O_NONBLOCK, 0)
	if err != nil {
		return "", err
	}
	defer syscall.Close(fd) //nolint:errcheck // it was only read
	for text := make([]byte, 0, 512); len(text) < maxBytes; text = slices.Grow(text, len(text)) {
		size, err := syscall.Read(fd, text[len(text):cap(text)])
		if err != nil {
			return "", err
		} else if size == 0 {
			return string(text), nil
		}
		text = text[:len(text)+size]
	}
	return "", syscall.EFBIG
}

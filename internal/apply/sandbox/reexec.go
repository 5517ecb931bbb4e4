package sandbox

import (
	"fmt"
	"os"

	"github.com/opencontainers/runc/libcontainer"
	_ "github.com/opencontainers/runc/libcontainer/nsenter" // makes the namespaces before Go starts

	"accelgate/internal/text/printable"
)

// The first arguments with which this package starts the program again.
const (
	pauseVerb = "sandbox-keeper" // a running older release may start the upgraded program with this
	probeVerb = "sandbox-probe"
	openVerb  = "sandbox-open"
)

// Reexec does the work of a child that this package started, and reports whether this process is one.
// The program's main calls it first.
func Reexec(args []string) (code int, is bool) {
	var err error
	switch {
	case len(args) == 2 && args[1] == "init" && os.Getenv("_LIBCONTAINER_INITPIPE") != "":
		libcontainer.Init() // becomes the pause process, or exits
	case len(args) >= 3 && args[1] == pauseVerb:
		err = runPause(args[2], args[3:])
	case len(args) > 3 && args[1] == probeVerb:
		code, err = probe(args[2], args[3:])
	case len(args) > 2 && args[1] == openVerb:
		err = checkRefused(args[2:])
	default:
		return 0, false
	}
	if err != nil {
		fmt.Fprintln(os.Stderr, printable.Text(err.Error()))
		return 1, true
	}
	return code, true
}

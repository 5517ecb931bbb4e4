// Passthrough only execs $RUNTIME: the least that a wrapper written in Go costs.
package main

import (
	"os"
	"syscall"
)

func main() {
	panic(syscall.Exec(os.Getenv("RUNTIME"), os.Args, os.Environ()))
}

// Accelgate-runtime is the wrapper around runc or crun.
//
// A call lasts milliseconds, and should start no thread to follow a CPU quota.
//
//go:debug updatemaxprocs=0
package main

import (
	"os"

	_ "accelgate/cmd/accelgate-runtime/internal/early"
	"accelgate/hook/wrapper"
)

func main() {
	os.Exit(wrapper.Main(os.Args))
}

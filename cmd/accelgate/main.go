// Accelgate is the command for operators and users.
package main

import (
	"os"

	"accelgate/internal/apply/sandbox"
	"accelgate/internal/cli"
)

func main() {
	if code, is := sandbox.Reexec(os.Args); is {
		os.Exit(code)
	}
	os.Exit(cli.Main(os.Args))
}

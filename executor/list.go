package executor

import (
	"bufio"
	"errors"
	"fmt"
	"os"
	"slices"
	"strings"

	"golang.org/x/sys/unix"

	"accelgate/executor/internal/account"
	"accelgate/executor/internal/exit"
	"accelgate/executor/internal/job"
	"accelgate/internal/sys/safefs"
)

// listFiles prints a directory's names, or a file's own path, with the rights of the user.
func listFiles(_ *job.Node, runAs account.User, _ string, args []string) error {
	if len(args) != 1 {
		return exit.Arguments.Errorf("list takes one directory; got %d arguments", len(args))
	}
	if err := runAs.Become(); err != nil {
		return err
	}
	names, err := namesIn(args[0])
	if err != nil {
		return err
	}
	slices.Sort(names)
	out := bufio.NewWriter(os.Stdout)
	for _, name := range names {
		// The NodeManager would take each of its lines for a name.
		if strings.Contains(name, "\n") {
			fmt.Fprintf(os.Stderr, "container-executor: warning: %q has a line break in its name, and is not listed\n", name)
			continue
		}
		fmt.Fprintln(out, name)
	}
	return out.Flush()
}

func namesIn(unsafePath string) ([]string, error) {
	dir, err := safefs.OpenDir(unsafePath)
	if errors.Is(err, unix.ENOTDIR) {
		_, err := os.Lstat(unsafePath)
		return []string{unsafePath}, err
	}
	if err != nil {
		return nil, err
	}
	defer dir.Close()
	return dir.Names()
}

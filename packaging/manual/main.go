// Manual writes what is derived from accelgate's command definitions.
//
//	manual share DIR      man pages and shell completions, laid out as under /usr/share
//	manual markdown FILE  the command reference
package main

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"

	"accelgate/internal/cli"
)

func main() {
	if err := write(os.Args[1:]); err != nil {
		fmt.Fprintln(os.Stderr, "manual:", err)
		os.Exit(1)
	}
}

func write(args []string) error {
	pages := pagesOf(cli.App())
	files := map[string]string{}
	switch {
	case len(args) == 2 && args[0] == "markdown":
		files[args[1]] = markdown(pages)
	case len(args) == 2 && args[0] == "share":
		files[filepath.Join(args[1], "bash-completion/completions/accelgate")] = bashCompletion(pages)
		files[filepath.Join(args[1], "zsh/site-functions/_accelgate")] = zshCompletion(pages)
		for _, p := range pages {
			files[filepath.Join(args[1], "man/man1", strings.Join(p.path, "-")+".1")] = manPage(p)
		}
	default:
		return errors.New("usage: manual share DIR | manual markdown FILE")
	}
	for path, text := range files {
		if err := os.MkdirAll(filepath.Dir(path), 0o755); err != nil {
			return err
		}
		if err := os.WriteFile(path, []byte(text), 0o644); err != nil {
			return err
		}
	}
	return nil
}
